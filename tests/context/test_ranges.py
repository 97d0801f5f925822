import random

import pytest

from agentkernel_server.context.ranges import Range, RangeIndex
from agentkernel_server.testing import Call, Reply


def test_the_index_covers_exactly_what_its_ranges_cover():
    for seed in range(300):
        chance = random.Random(seed)
        bounds = [sorted(chance.choices(range(1, 30), k=2)) for _ in range(chance.randrange(5))]
        index = RangeIndex(Range(first, last, "", "") for first, last in bounds)
        covered = {at for first, last in bounds for at in range(first, last + 1)}
        assert {at for at in range(32) if at in index} == covered, seed
        first, last = chance.choices(range(1, 32), k=2)
        in_gaps = [at for start, end in index.gaps(first, last) for at in range(start, end + 1)]
        assert in_gaps == [at for at in range(first, last + 1) if at not in covered], seed


@pytest.mark.edits_history
async def test_a_view_that_was_edited_range_by_range_equals_one_loaded_whole(session, client, model):
    for turn in range(5):
        model.script(Reply(calls=[Call("unknown", {"n": turn})]), "answer")
        await session.send("question")
    ids, chance = [message["message_id"] for message in await session.messages()], random.Random(1)
    for _ in range(40):
        start = chance.randrange(len(ids))
        await session.call(
            chance.choice(["context.exclude", "context.include"]),
            start_message_id=ids[start],
            end_message_id=chance.choice(ids[start : start + 4]),
            results_only=chance.random() < 0.4,
        )
        edited = await session.call("context.preview")
        await session.call("session.close")
        assert await session.call("context.preview") == edited
