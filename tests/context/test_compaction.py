"""A summary and the messages that it replaces: the model sees one or the other, never both and never neither."""

import pytest

from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import Compaction, Rules
from agentkernel_server.context.seeds import SUMMARY, Seed
from agentkernel_server.context.stored_rules import load_rules
from agentkernel_server.testing import Call, Reply
from tests.harness import agentkernel

pytestmark = pytest.mark.edits_history


async def view(session):
    """The summaries, and the texts in view. Both must be the same once the session has been loaded again."""
    preview = await session.call("context.preview")
    await session.call("session.close")
    assert await session.call("context.preview") == preview
    return [seed["content"] for seed in preview["seeds"]], " ".join(each["text"] for each in preview["messages"])


async def ids_of(session):
    return {message["text"]: message["message_id"] for message in await session.messages()}


@pytest.fixture
async def compacted(session):
    """The history u1 a1 u2 a2 u3 a3, compacted through a1."""
    for text in ("u1", "a1", "u2", "a2", "u3", "a3"):
        await session.insert("user" if text[0] == "u" else "assistant", text)
    ids = await ids_of(session)
    await session.call("context.compact", summary="summary", through_message_id=ids["a1"])
    return ids


@pytest.fixture
async def evicted(session, model):
    """An earlier turn, then a run that pays, looks, evicts and answers."""
    await session.call("session.update", toolsets=["context"])
    await session.register("t")
    await session.insert("user", "earlier")
    model.script(
        Reply("pay", calls=[Call("t", {"n": 1})]),
        Reply("look", calls=[Call("t", {"n": 2})]),
        Reply("evict", calls=[Call("context_evict", {"summary": "summary"})]),
        "done",
    )
    run_id = await session.begin("task")
    await session.answer("paid")
    await session.answer("seen")
    await session.end_of(run_id)
    return await ids_of(session)


async def test_a_trim_applies_on_top_of_a_compaction_and_none_leaves_it_alone(session, compacted):
    checkpoint = {"mode": "checkpoint", "trigger_max_context_messages": 50, "retain_recent_turns": 2}
    for trim, expected in [
        ({"mode": "keep_recent_messages", "keep_messages": 50}, "u2 a2 u3 a3"),
        ({"mode": "keep_recent_messages", "keep_messages": 2}, "u3 a3"),
        ({"mode": "include_after", "message_id": compacted["u1"]}, "u2 a2 u3 a3"),
        ({"mode": "include_after", "message_id": compacted["u3"]}, "a3"),
        (checkpoint, "u2 a2 u3 a3"),
        ({"mode": "none"}, "u2 a2 u3 a3"),
    ]:
        context = (await session.call("context.trim.set", **trim))["active_context"]
        assert (context["mode"], context["rules"]["trim"]) == ("compacted", trim)
        assert context["rules"]["compacted_through_message_id"] == compacted["a1"]
        assert await view(session) == (["summary"], expected)


async def test_a_compaction_leaves_the_trim_in_force(session, compacted):
    await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=2)
    await session.call("context.compact", summary="later", through_message_id=compacted["u2"])
    assert await view(session) == (["later"], "u3 a3")


@pytest.mark.parametrize("how", ["delete", "clear its kind", "clear all", "set its id"])
async def test_removing_the_summary_brings_its_messages_back(session, compacted, how):
    [seed] = (await session.call("context.preview"))["seeds"]
    command, payload = {
        "delete": ("context.seed.delete", {"seed_id": seed["seed_id"]}),
        "clear its kind": ("context.seed.clear", {"kind": SUMMARY}),
        "clear all": ("context.seed.clear", {}),
        "set its id": ("context.seed.set", {"seed_id": seed["seed_id"], "content": "other"}),
    }[how]
    await session.call(command, **payload)
    assert await view(session) == (["other"] if how == "set its id" else [], "u1 a1 u2 a2 u3 a3")


async def test_rewriting_the_summary_or_clearing_other_seeds_keeps_the_compaction(session, compacted):
    await session.call("context.seed.set", kind=SUMMARY, content="better")
    await session.call("context.seed.clear", kind="world_state")
    assert await view(session) == (["better"], "u2 a2 u3 a3")


@pytest.mark.parametrize(
    ("step", "expected"), [("look", "earlier task pay paid again"), ("evict", "earlier task pay paid look seen again")]
)
async def test_a_retry_from_inside_a_run_that_evicted_sees_the_earlier_steps(session, model, evicted, step, expected):
    model.script("again")
    await session.call("session.retry", from_message_id=evicted[step])
    assert "paid" in model.requests[-1].text
    assert await view(session) == ([], expected)


async def test_a_retry_keeps_what_the_application_itself_excluded(session, model, evicted):
    await session.call("context.exclude", start_message_id=evicted["look"])
    model.script("again")
    await session.call("session.retry", from_message_id=evicted["evict"])
    assert await view(session) == ([], "earlier task pay paid again")


async def test_a_fork_from_inside_a_run_that_evicted_has_the_steps_and_not_the_summary(session, client, evicted):
    fork = client.session()
    await client.call(
        "session.fork", source_session_id=session.id, new_session_id=fork.id, through_message_id=evicted["paid"]
    )
    assert await view(fork) == ([], "earlier task pay paid")


async def test_evicted_steps_stay_hidden_under_a_trim_and_a_later_compaction(session, evicted):
    before = await view(session)
    await session.call("context.trim.set", mode="none")
    assert await view(session) == before
    await session.call("context.compact", summary="later", through_message_id=evicted["task"])
    assert await view(session) == (["later"], before[1].removeprefix("task "))


@pytest.mark.single_node
async def test_an_eviction_survives_an_export_and_an_import(kernel, session, evicted, new_kernel, connect, tmp_path):
    other = await new_kernel()
    assert (await agentkernel("export", tmp_path / "out", session.id, *kernel.where)).returncode == 0
    assert (await agentkernel("import", tmp_path / "out", *other.where)).returncode == 0
    imported = (await connect(other)).session(session.id)
    assert await view(imported) == await view(session)
    await imported.call("context.seed.clear")
    assert (await view(imported))[1].startswith("earlier task pay paid look seen evict")


def stored_range(first, last):
    return {"first": first, "last": last, "start_id": f"m{first}", "end_id": f"m{last}"}


def updates(*steps):
    """The `context.updated` payloads of edits that each add one range."""
    pairs = [[each["start_id"], each["end_id"]] for _, each in steps]
    return [
        {"action": action, "context": {"rules": {"exclude_ranges": pairs[:count]}}}
        for count, (action, _) in enumerate(steps, 1)
    ]


def test_a_compaction_and_an_eviction_of_format_1_are_read_apart_from_the_trim():
    own, evicted, later = stored_range(4, 5), stored_range(6, 9), stored_range(12, 12)
    trim = {"mode": "include_after", "message_id": "m2"}
    stored = {"trim": trim, "floor": 3, "excluded": [own, evicted, later], "muted": []}
    every = tuple(Range(**each) for each in (own, evicted, later))
    assert load_rules(stored, []) == Rules(trim, 3, every)
    assert load_rules(stored, [Seed("seed_1", SUMMARY, "s")]) == Rules(
        excluded=every, compaction=Compaction(2, "m2", 3, "m2")
    )
    expected = Rules(excluded=(every[0], every[2]), compaction=Compaction(10, "m9", 3, "m2", (every[1],)))
    events = updates(("exclude", own), ("evict", evicted), ("exclude", later))
    assert load_rules(stored, [Seed("reworded", SUMMARY, "s")], events) == expected
    assert load_rules(stored, [Seed("evicted:10", SUMMARY, "s")]) == expected


async def test_an_edit_drops_a_summary_that_was_set_by_hand_over_a_compaction(session, model, compacted):
    await session.call("context.seed.set", kind=SUMMARY, content="through a2")
    await session.call("context.trim.set", mode="include_after", message_id=compacted["a2"])
    model.script("answer")
    await session.send("edited", from_message_id=compacted["u2"])
    assert await view(session) == ([], "u1 a1 edited answer")
