"""A redaction is all or nothing, in the database and in the files."""

from functools import partial

import pytest

from agentkernel_server.core.redaction import NOTE
from agentkernel_server.testing import Call, Reply
from tests.harness.forks import FORKS
from tests.store.folders import files_with
from tests.system.durability import wrapper
from tests.system.durability.checks import check_files

pytestmark = [pytest.mark.edits_history, pytest.mark.single_node]

MARK = "private4111"
POSITIONS = {"input": 0, "reply with a call": 1, "tool result": 2, "answer": 3}


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=() if "call" in kind else pytest.mark.long) for kind in POSITIONS]
)
async def test_a_killed_redaction_changes_nothing_or_leaves_no_trace(new_kernel, connect, model, kind, committed):
    countdown, position = FORKS.RawValue("i", 0), POSITIONS[kind]
    kernel = await new_kernel(fault=partial(wrapper.die_at_commit, countdown, committed=committed))
    # The marker is as long as the note, so the sizes of the files do not show that they are out of date.
    texts = [MARK.ljust(len(NOTE), "x") if each == position else "Harmless" for each in range(4)]
    model.script(Reply(texts[1], calls=[Call("t", {"text": texts[1]})]), texts[3], "Later")
    session = (await connect(kernel)).session("s")
    await session.register("t")
    run_id = await session.begin(texts[0])
    await session.answer(texts[2])
    await session.end_of(run_id)
    await kernel.stop()  # The files are then synced, so only the redaction can mark them for repair.
    await kernel.start()
    session = (await connect(kernel)).session("s")
    before = await session.messages(), await session.log()
    message_id = before[0][position]["message_id"]

    countdown.value = 1
    await session.start("session.message.redact", message_id=message_id)
    assert await kernel.exit_code() == -9
    await kernel.start()

    traces = list(files_with(kernel.data_dir, MARK))  # Before any command loads the session.
    session = (await connect(kernel)).session("s")
    await check_files(kernel, session)
    if committed:
        assert traces == []
    else:
        assert traces
        assert (await session.messages(), await session.log()) == before
        await session.call("session.message.redact", message_id=message_id)
    assert [NOTE in each["text"] for each in await session.messages()] == [each == position for each in range(4)]
    assert (await session.send("Go on"))["content"] == "Later"
    await check_files(kernel, session)
    assert list(files_with(kernel.data_dir, MARK)) == []
    assert MARK.encode() not in model.requests[-1].raw
