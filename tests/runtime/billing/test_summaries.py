"""`context.summarize`, and the standing order `on_pause`."""

import pytest

from agentkernel_server.context.summaries import DEFAULT_INSTRUCTIONS
from agentkernel_server.store.migrations import MIGRATIONS
from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import eventually
from tests.runtime.billing.reading import picked, records
from tests.store.folders import sql

pytestmark = pytest.mark.edits_history

WINDOW = 1000


def is_summary(request):
    return request.system in (DEFAULT_INSTRUCTIONS, "Be brief.")


def summaries(model):
    return [request for request in model.requests if is_summary(request)]


def answer(model, *first_summaries):
    """Summaries are numbered, after the given replies are used up."""
    replies = list(first_summaries)

    def reply(request):
        if not is_summary(request):
            return "Done"
        return replies.pop(0) if replies else f"Summary {len(summaries(model))}"

    model.respond_with(reply)


async def fill(session, turns=4):
    """Adds about 220 tokens a turn. Returns the ids."""
    await session.call("provider.update", context_window_tokens=WINDOW)
    texts = [(role, f"{role}-{number} " + "word " * 100) for number in range(turns) for role in ("user", "assistant")]
    return [await session.insert(role, text) for role, text in texts]


async def order(session, **options):
    await session.call("context.configure", pause_at=75, on_pause="summarize", **options)


async def test_a_summary_is_written_in_pieces_from_what_the_model_sees_and_changes_nothing(client, session, model):
    answer(model)
    ids = await fill(session, 12)
    await session.call("session.update", account="a")
    await session.call("context.compact", summary="Earlier", through_message_id=ids[1])
    await session.call("context.exclude", start_message_id=ids[4])
    await session.register("tool")
    before, log = await session.call("context.preview"), await session.log()

    result = await session.call("context.summarize")

    requests = summaries(model)
    assert (result["summary"], result["through_message_id"]) == (f"Summary {len(requests)}", ids[-1])
    assert len(requests) > 2 and not any(request.tools for request in requests)
    assert ["Earlier" in requests[0].text, "Summary 1" in requests[1].text] == [True, True]
    sent = "".join(request.text for request in requests)
    assert [number for number in range(12) if f"user-{number} " not in sent] == [0, 2]
    assert sent.count("word ") == 2100
    assert (await session.call("context.preview"), await session.log()) == (before, log)
    found = await records(client)
    assert picked(found, "purpose", "account", "run_id") == [("summary", "a", None)] * len(requests)
    assert result["usage"]["input_tokens"] == sum(picked(found, "input_tokens"))
    assert (await client.call("session.list"))["total"] == 1


async def test_what_a_summary_covers(session, model):
    answer(model)
    assert (await session.refused("context.summarize"))["code"] == "conflict"
    ids = await fill(session, 2)
    await session.insert("user", "Not answered yet")

    async def through(**options):
        return (await session.call("context.summarize", instructions="Be brief.", **options))["through_message_id"]

    assert [await through(), await through(keep=25), await through(keep=90)] == [ids[3], ids[1], None]
    assert await through(through_message_id=ids[0]) == ids[0]
    assert "assistant-0" not in model.requests[-1].text
    assert (await session.refused("context.summarize", through_message_id="x"))["code"] == "not_found"


async def test_a_piece_that_the_provider_finds_too_long_is_halved(session, model):
    too_long = Failure(400, "prompt is too long")
    model.respond_with(lambda request: too_long if len(request.text) > 1500 else "Summary")
    await fill(session)
    await session.call("context.summarize")
    assert sum(request.text.count("word ") for request in model.requests if len(request.text) <= 1500) == 800


@pytest.mark.parametrize("ending", ["delete", "crash"])
async def test_a_summary_holds_up_no_command_and_is_billed_if_it_is_cut_off(priced_kernel, connect, model, ending):
    kernel = await priced_kernel()
    session = (await connect(kernel)).session()
    answer(model, Reply([gate := Gate()]))
    await fill(session, 1)
    asked = await session.start("context.summarize")
    await gate.reached()
    assert (await session.send("Hi"))["content"] == "Done"
    if ending == "delete":
        await session.call("session.delete", permanent=True)
        assert (await session.client.response(asked))["payload"]["code"] == "not_found"
    else:
        await kernel.crash_and_restart()
    client = await connect(kernel)

    async def of_summary():
        return [each for each in await records(client) if each["purpose"] == "summary"]

    outcome = "cancelled" if ending == "delete" else "interrupted"
    assert picked(await eventually(of_summary), "outcome", "estimated") == [(outcome, True)]
    assert (await client.call("budget.get", account=""))["reserved"]["tokens"] == 0


async def test_the_standing_order_compacts_and_resumes_within_the_run(client, session, model):
    answer(model)
    ids = await fill(session)
    await order(session, keep=30, instructions="Be brief.")
    report = await session.send("Next", account="a")

    kinds = [event["event_type"] for event in session.events()]
    assert kinds[kinds.index("run.paused") :][:4] == [
        "run.paused",
        "context.seed.updated",
        "context.updated",
        "run.resumed",
    ]
    view = await session.call("context.preview")
    assert view["active_context"]["rules"]["compacted_through_message_id"] == ids[5]
    assert f"Summary {len(summaries(model))}" in model.requests[-1].system and "user-2" not in model.requests[-1].text
    found = await records(client)
    assert set(picked(found, "purpose", "account", "run_id")) == {
        (purpose, "a", report["run_id"]) for purpose in ("summary", "step")
    }
    assert report["usage"]["input_tokens"] == sum(picked(found, "input_tokens"))


async def test_by_default_a_paused_run_waits_until_the_order_is_given(session, model):
    answer(model)
    await fill(session)
    await session.call("context.configure", pause_at=75)
    run_id = await session.begin("Next")
    await session.event("run.paused")
    assert ((await session.call("run.get", run_id=run_id))["phase"], model.requests) == ("paused", [])
    await session.call("context.configure", on_pause="summarize")
    assert (await session.end_of(run_id))["content"] == "Done"
    assert summaries(model)


async def test_turning_pausing_off_during_the_summary_resumes_the_run(session, model):
    answer(model, Reply([gate := Gate()]))
    await fill(session)
    await order(session)
    run_id = await session.begin("Next")
    await gate.reached()
    await session.call("context.configure", on_pause="wait", pause_at=0)
    assert (await session.end_of(run_id))["content"] == "Done"
    assert "user-0" in model.requests[-1].text


@pytest.mark.parametrize("cap", ["limit", "budget"])
async def test_summaries_cannot_escape_a_limit(client, session, model, cap):
    answer(model)
    await fill(session, 30)
    await order(session)
    if cap == "budget":
        await client.call("budget.set", account="", max_tokens=1000)
    limits = {"max_total_tokens": 1000} if cap == "limit" else None
    assert (await session.refused("session.send", message="Next", limits=limits))["code"] == "budget_exceeded"
    assert len(model.requests) == 2
    assert (await session.call("context.preview"))["seeds"] == []


@pytest.mark.parametrize("failure", [Failure(401), Reply(refusal="No.")])
async def test_a_summary_that_fails_hides_nothing_and_the_run_goes_on(session, model, failure):
    answer(model, failure)
    await fill(session)
    await order(session)
    report = await session.send("Next")
    assert (report["content"], (await session.event("run.warning"))["payload"]["code"]) == ("Done", "summary_failed")
    assert "user-0" in model.requests[-1].text


async def test_a_message_that_is_hidden_during_the_summary_stays_out_of_it(session, model):
    answer(model, Reply([gate := Gate(), "It has the secret"]))
    ids = await fill(session, 3)
    await session.insert("user", "word " * 200)
    await session.insert("assistant", "Fine")
    await order(session)
    run_id = await session.begin("Next")
    await gate.reached()
    await session.call("context.exclude", start_message_id=ids[0])
    gate.open()
    await session.end_of(run_id)
    [seed] = (await session.call("context.preview"))["seeds"]
    assert seed["content"] == f"Summary {len(summaries(model))}"
    assert "secret" not in summaries(model)[-1].text and "user-0" not in summaries(model)[-1].text


@pytest.mark.parametrize("ending", ["run.cancel", "run.resume", "crash"])
async def test_a_run_that_is_taken_out_of_its_pause_still_pays_for_the_summary(priced_kernel, connect, model, ending):
    kernel = await priced_kernel()
    session = (await connect(kernel)).session()
    answer(model, Reply([gate := Gate()]))
    await fill(session)
    await order(session, pause_timeout_ms=1)
    run_id = await session.begin("Next")
    await gate.reached()
    await (kernel.crash_and_restart() if ending == "crash" else session.call(ending))
    session = (await connect(kernel)).session(session.id)
    report = await session.end_of(run_id)

    found = await records(session.client)
    assert (len(found), found[0]["purpose"], found[0]["usage"]["estimated"]) == (len(model.requests), "summary", True)
    assert report["status"] == ("cancelled" if ending == "run.cancel" else "completed")
    assert report["usage"]["input_tokens"] == sum(picked(found, "input_tokens"))
    assert len((await session.call("context.preview"))["seeds"]) == (ending == "crash")


async def test_a_requested_summary_that_outlives_the_run_leaves_the_runs_total_right(priced_kernel, connect, model):
    session = (await connect(await priced_kernel())).session()
    answer(model, Reply([gate := Gate(), "Late"]))
    await fill(session)
    await session.call("context.configure", pause_at=75)
    run_id = await session.begin("Next")
    await session.event("run.paused")
    summarizing = await session.client.start("context.summarize", session.id)
    await gate.reached()
    await session.call("run.resume")
    report = await session.end_of(run_id)

    gate.open()
    await session.client.result(summarizing)

    step, *late = await records(session.client)
    assert (step["run_id"], step["usage"]) == (run_id, report["usage"])
    assert {(each["run_id"], each["purpose"]) for each in late} == {(None, "summary")}


async def test_forks_and_children_inherit_the_order_but_never_a_pause_that_nobody_would_end(client, session, model):
    def reply(request):
        is_lead = request.turns[-1].text == "Delegate"
        return Reply(calls=[Call("agent_spawn", {"task": "Work"}), Call("agent_wait")]) if is_lead else "Done"

    model.respond_with(reply)
    for on_pause, expected in (("summarize", 75), ("wait", 0)):
        parent = client.session()
        await parent.call("session.update", toolsets=["agents"])
        await parent.call("context.configure", pause_at=75, on_pause=on_pause)
        await parent.send("Delegate")
        await client.call("session.fork", source_session_id=parent.id, new_session_id=on_pause)
        [child] = (await client.call("session.list", parent_session_id=parent.id))["sessions"]
        for each in (on_pause, child["session_id"]):
            assert (await client.call("context.preview", each))["settings"]["pause_at"] == expected


async def test_an_order_that_cannot_work_is_named(client, session):
    assert "lower keep" in str(await session.refused("context.configure", pause_at=50, keep=50))
    assert "lower keep" in str(await client.refused("agent.put", name="a", context={"pause_at": 50, "keep": 60}))
    assert "set pause_at" in (await session.call("context.configure", on_pause="summarize"))["warnings"][0]


async def old_fork(client, source_id, fork_id):
    """As the first release's SDKs left one behind."""
    await client.session(source_id).insert("user", "Private")
    await client.call("session.fork", source_session_id=source_id, new_session_id=fork_id)
    await client.call("session.update", fork_id, metadata={"compaction_of": source_id})


async def session_ids(client):
    return sorted(each["session_id"] for each in (await client.call("session.list"))["sessions"])


async def test_an_old_summary_fork_is_deleted_with_its_source(client):
    await old_fork(client, "s", "left")
    await client.call("session.fork", source_session_id="s", new_session_id="own fork")
    await client.call("session.update", "no fork", metadata={"compaction_of": "s"})
    await client.call("session.delete", "s", permanent=True)
    assert await session_ids(client) == ["no fork", "own fork"]


@pytest.mark.single_node
async def test_an_upgrade_deletes_the_summary_forks_of_sessions_that_are_gone(new_kernel, connect):
    kernel = await new_kernel()
    client = await connect(kernel)
    await old_fork(client, "kept", "of kept")
    await old_fork(client, "gone", "of gone")
    await kernel.stop()
    sql(kernel.data_dir, "DELETE FROM sessions WHERE session_id = 'gone'")
    sql(kernel.data_dir, MIGRATIONS[6][-1])
    client = await connect(await kernel.start())

    async def is_deleted():
        return await session_ids(client) == ["kept", "of kept"]

    await eventually(is_deleted)
