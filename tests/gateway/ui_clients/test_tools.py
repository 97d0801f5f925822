"""The page's own tools, and approvals."""

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.ui_clients.transcripts import Step, Tool

pytestmark = pytest.mark.single_node

EXACT, OSLO, ORDER = {"exact": True}, {"city": "Oslo"}, {"order": 7}
LOCATE, REFUND = Call("locate", EXACT), Call("refund", ORDER)
LOCATING = Tool("locate", EXACT, state="input-available", by_page=True)
LOCATED = Tool("locate", EXACT, OSLO, ends_first=True)
ASKING = Tool("refund", ORDER, state="approval-requested")
REFUNDED = Tool("refund", ORDER, "Refunded.", approved=True)
DENIED = Tool("refund", ORDER, "The call was denied.", "output-denied", approved=False)


def results(model):
    return [turn.text for turn in model.requests[-1].turns if turn.role == "tool"]


@pytest.fixture
async def session(session):
    await session.register("refund", approval="blocking")
    await session.call("events.subscribe", session_ids=[session.id])
    return session


@pytest.mark.parametrize("viewer", [{"show": []}, {"as_backend": True}], ids=["user", "backend"])
async def test_the_page_runs_each_call_of_its_tool_once(open_page, model, viewer):
    model.script(Reply("Where?", calls=[LOCATE, LOCATE]), Reply(calls=[LOCATE]), "In Oslo.")
    page = await open_page(**viewer)
    await page.send("Hi")

    state = await page.holds("Hi", [Step("Where?", tools=[LOCATED] * 2), Step(tools=[LOCATED]), Step("In Oslo.")])
    assert (state.ran, state.posts, results(model)) == ([EXACT] * 3, 3, ['{"city":"Oslo"}'] * 3)


async def test_after_a_reload_the_page_runs_only_the_idempotent_call_that_has_no_result(open_page, model):
    second = {"exact": False}
    model.script(Reply(calls=[LOCATE]), Reply(calls=[Call("locate", second)]), "In Oslo.")
    page = await open_page(holds_calls=True, idempotent=True)
    await page.send("Hi")
    await page.holds("Hi", [Step(tools=[LOCATING])])
    await page.do("release")
    waiting = "Hi", [Step(tools=[LOCATED]), Step(tools=[Tool("locate", second, state="input-available", by_page=True)])]
    await page.holds(*waiting)

    page = await open_page()
    await page.holds(*waiting)
    await page.resume()

    state = await page.holds(
        "Hi", [Step(tools=[LOCATED]), Step(tools=[Tool("locate", second, OSLO)]), Step("In Oslo.")]
    )
    assert state.ran == [second]


async def test_a_resume_does_not_run_an_answered_call_again(open_page, model):
    model.script(Reply(calls=[LOCATE]), Reply(["In ", gate := Gate(), "Oslo."]))
    page = await open_page()
    await page.send("Hi")
    await page.shows("Hi", [Step(tools=[LOCATED]), Step("In ", is_streaming=True)])
    await page.do("disconnect")
    await page.idle()

    await page.resume()
    gate.open()

    assert (await page.holds("Hi", [Step(tools=[LOCATED]), Step("In Oslo.")])).ran == [EXACT]


@pytest.mark.parametrize("reloads", [False, True], ids=["same page", "reloaded"])
async def test_an_approved_call_runs(open_page, session, model, reloads):
    model.script(Reply("May I?", calls=[REFUND]), "Done.")
    page = await open_page()
    await page.send("Hi")
    await page.holds("Hi", [Step("May I?", tools=[ASKING])])
    if reloads:
        page = await open_page()
        await page.resume()
        await page.holds("Hi", [Step("May I?", tools=[ASKING])])
    assert session.events("tool.call.request") == []

    await page.decide(True)
    await session.answer("Refunded.")

    chat = "Hi", [Step("May I?", tools=[REFUNDED]), Step("Done.")]
    await page.holds(*chat)
    await (await open_page()).holds(*chat)


async def test_a_denied_call_does_not_run_and_a_replay_shows_the_denial(open_page, session, model):
    model.script(Reply(calls=[REFUND]), Reply(["As you ", gate := Gate(), "wish."]))
    page = await open_page(show=[])
    await page.send("Hi")
    await page.holds("Hi", [Step(tools=[ASKING])])

    await page.decide(False, "Wrong order")

    await gate.reached()
    assert "Wrong order" in results(model)[0]
    page = await open_page(show=[])
    await page.resume()
    await page.shows("Hi", [Step(tools=[DENIED]), Step("As you ", is_streaming=True)])
    gate.open()
    await page.holds("Hi", [Step(tools=[DENIED]), Step("As you wish.")])
    await (await open_page(show=[])).holds("Hi", [Step(tools=[DENIED]), Step("As you wish.")])
    assert session.events("tool.call.request") == []


async def test_two_approvals_and_a_server_tool_in_one_step(open_page, session, model):
    await session.register("orders")
    model.script(Reply(calls=[REFUND, REFUND, Call("orders", {})]), "Done.")
    page, orders = await open_page(show=[]), Tool("orders", ends_first=True)
    await page.send("Hi")
    await session.answer("A kettle")
    await page.holds("Hi", [Step(tools=[ASKING, ASKING, orders])])

    await page.decide(False)
    await page.decide(True)
    await session.answer("Refunded.")

    state = await page.holds("Hi", [Step(tools=[DENIED, Tool("refund", ORDER, approved=True), orders]), Step("Done.")])
    assert state.posts == 2


async def test_an_approval_and_a_call_of_the_page_in_one_step(open_page, session, model):
    model.script(Reply(calls=[REFUND, LOCATE]), "Done.")
    page = await open_page()
    await page.send("Hi")
    await page.holds("Hi", [Step(tools=[ASKING, LOCATED])])

    await page.decide(True)
    await session.answer("Refunded.")

    state = await page.holds("Hi", [Step(tools=[REFUNDED, LOCATED]), Step("Done.")])
    assert (state.ran, results(model)) == ([EXACT], ["Refunded.", '{"city":"Oslo"}'])


@pytest.mark.parametrize("approved", [True, False])
async def test_the_page_runs_an_external_tool_only_after_its_approval(open_page, session, model, approved):
    await session.register("locate", external=True, approval="blocking")
    model.script(Reply(calls=[LOCATE]), "Done.")
    page = await open_page(show=[])
    await page.send("Hi")
    assert (await page.holds("Hi", [Step(tools=[Tool("locate", EXACT, state="approval-requested")])])).ran == []

    await page.decide(approved)

    outcome = (OSLO, "output-available") if approved else (DENIED.output, DENIED.state)
    state = await page.holds("Hi", [Step(tools=[Tool("locate", EXACT, *outcome, approved)]), Step("Done.")])
    assert state.ran == [EXACT] * approved


async def test_a_page_that_may_not_approve_waits_for_the_backend(open_page, session, model):
    model.script(Reply(calls=[REFUND]), "Done.")
    page = await open_page(show=[], can_approve=False)
    await page.send("Hi")
    await page.shows("Hi", [Step(tools=[Tool("refund", state="input-available")])])

    approval = (await session.event("approval.updated"))["payload"]
    await session.call("approval.decide", approval_id=approval["approval_id"], approve=False, reason="A private note")

    chat = "Hi", [Step(tools=[Tool("refund", {}, DENIED.output, DENIED.state, False)]), Step("Done.")]
    assert (await page.holds(*chat)).posts == 1
    await (await open_page(show=[], can_approve=False)).holds(*chat)


async def test_the_answer_to_a_cancelled_run_is_sent_only_once(open_page, session, model):
    model.script(Reply(calls=[LOCATE]), "Hello.")
    page = await open_page(holds_calls=True)
    await page.send("Hi")
    await page.holds("Hi", [Step(tools=[LOCATING])])
    await session.call("run.cancel")
    await session.event("run.cancelled")

    await page.do("release")

    assert (await page.holds("Hi", [Step(tools=[LOCATED])])).posts == 2
    await page.send("Again")
    await page.holds("Hi", [Step(tools=[LOCATED])], "Again", [Step("Hello.")])


async def test_the_decision_for_a_cancelled_run_is_sent_only_once(open_page, session, model):
    model.script(Reply(calls=[REFUND]))
    page = await open_page(show=[])
    await page.send("Hi")
    await page.holds("Hi", [Step(tools=[ASKING])])
    await session.call("run.cancel")
    await session.event("run.cancelled")

    await page.decide(True)

    state = await page.idle()
    assert (state.error, state.posts, "The tool failed." in str(state.messages)) == (None, 2, True)
    assert session.events("tool.call.request") == []


async def test_a_new_message_cancels_the_approval_that_waits(open_page, session, model, protocol):
    model.script(Reply(calls=[REFUND]), "No refund, then.")
    page = await open_page(show=[])
    await page.send("Hi")
    await page.holds("Hi", [Step(tools=[ASKING])])

    await page.send("Never mind")

    cancelled = Tool("refund", ORDER, "The tool failed.", "output-error")
    # The AI SDK's stream cannot change an earlier message.
    kept = ASKING if protocol == "ai-sdk" else cancelled
    await page.holds("Hi", [Step(tools=[kept])], "Never mind", [Step("No refund, then.")])
    await (await open_page(show=[])).holds("Hi", [Step(tools=[cancelled])], "Never mind", [Step("No refund, then.")])
    assert [each["status"] for each in (await session.call("approval.list"))["approvals"]] == ["cancelled"]


@pytest.mark.parametrize("protocol", ["ai-sdk"])
async def test_sending_one_result_does_not_start_the_other_call_again(open_page, model):
    model.script(Reply(calls=[LOCATE, LOCATE]), "In Oslo.")
    page = await open_page(holds_calls=True)
    await page.send("Hi")
    await page.idle()
    await page.do("release")

    await page.do("resend")

    await page.holds("Hi", [Step(tools=[LOCATED, LOCATING])])
    await page.do("release")
    assert (await page.holds("Hi", [Step(tools=[LOCATED] * 2), Step("In Oslo.")])).ran == [EXACT] * 2


async def test_a_late_result_does_not_enter_the_reply_to_another_page(open_page, model, protocol):
    model.script(Reply(calls=[LOCATE]), "Hello.")
    page, other = await open_page(holds_calls=True, show=[]), await open_page()
    await page.send("Hi")
    await page.idle()
    await other.send("Never mind")
    await other.idle()

    await page.do("release")

    if protocol == "ai-sdk":
        await page.holds("Hi", [Step(tools=[LOCATED])])
    else:  # A snapshot brings the page up to date.
        abandoned = Tool("locate", EXACT, "The tool failed.", "output-error")
        await page.holds("Hi", [Step(tools=[abandoned])], "Never mind", [Step("Hello.")])
    assert len(model.requests) == 2
