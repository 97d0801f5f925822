import pytest

from agentkernel_server.testing import Call, Gate, Reply


async def test_approvals_that_were_waiting_are_asked_in_turn_and_a_denial_takes_the_draft(chat, session, model):
    await session.register("look")
    await session.register("pay", approval="blocking")
    calls = [Call("look"), Call("pay", {"to": "first"}), Call("pay", {"note": "line\n" * 12 + "the end"})]
    model.script(Reply(calls=calls), "Done.")
    await session.begin("Pay")
    await session.answer("Seen already")
    async with chat(session) as user:
        await user.sees("(1 of 2)", "pay  needs approval", "look  done", "Seen already", but_not="more input")
        await user.press("y", "backspace")
        await user.decide("ctrl+y")
        assert (await session.answer("Paid"))["input"] == {"to": "first"}
        await user.sees("There is more input", "Deny", "Waiting for your decision", but_not="the end")
        await user.press("pagedown")
        await user.sees("↳ the end")
        user.type("Too long")
        await user.decide("ctrl+n")
        await user.sees("pay  not run", "Done.", but_not="Approval needed")
    assert model.requests[-1].turns[-1].text.endswith("The reason given: Too long")


async def test_a_key_that_comes_with_the_question_does_not_answer_it(chat, session, model, monkeypatch):
    monkeypatch.setattr("agentkernel_cli.clients.chat.prompts._READING_SECONDS", 600)
    await session.register("pay", approval="blocking")
    model.script(Reply(calls=[Call("pay")]), "Done.")
    async with chat(session) as user:
        await user.say("Pay")
        await user.sees("Approval needed")
        await user.press("ctrl+y")
        await user.app.workers.wait_for_complete()
        [approval] = (await session.call("approval.list"))["approvals"]
        assert (await session.call("approval.decide", approval_id=approval["approval_id"], approve=False))["accepted"]
        await user.sees("Done.", but_not="Approval needed")


@pytest.mark.edits_history
async def test_a_childs_waiting_approval_and_a_later_grandchilds_are_asked_too(chat, session, model):
    await session.call("session.update", toolsets=["agents"])
    await session.register("pay", approval="blocking")

    def delegate(task):
        return Reply(calls=[Call("agent_spawn", {"task": task}), Call("agent_wait")])

    parts = {
        "lead": [delegate("middle"), "All done."],
        "middle": [Reply(calls=[Call("pay", {"amount": 1})]), delegate("last"), "ok"],
        "last": [Reply(calls=[Call("pay", {"amount": 2})]), Reply(["", Gate()])],
    }
    model.respond_with(lambda it: parts[it.turns[0].text][sum(turn.role == "assistant" for turn in it.turns)])
    await session.begin("lead")
    child = session.client.session((await session.event("agent.updated"))["payload"]["agent_id"])
    await child.call("events.subscribe", mode="add", cursors={child.id: 0}, observe=True)
    await child.event("approval.updated")
    async with chat(session) as user:
        await user.sees("The child agent “middle” wants to call pay", "amount: 1")
        await user.decide("ctrl+n")
        await user.sees("The child agent “last” wants to call pay", "amount: 2")
        await user.decide("ctrl+n")
        await user.sees("The call of pay was denied.", "2 child agents at work")
        await user.press("escape")
        await user.sees("Stopped.", "Ready")


async def test_a_deferred_approval_is_asked_with_its_reason_and_a_click_grants_it(chat, session, model):
    await session.register("pay", approval="deferred")
    model.script(Reply(calls=[Call("pay", {"amount": 5})]), "Noted.")
    await session.send("Pay")
    given = {"id": (await session.event("approval.updated"))["payload"]["approval_id"]}
    model.script(
        Reply(calls=[Call("approval_commit", given | {"reason": "It is due"})]),
        "Asked.",
        Reply(calls=[Call("approval_redeem", given)]),
        "Paid.",
    )
    async with chat(session) as user:
        await user.say("Ask")
        await user.sees("Its reason: It is due", "Asked.")
        await user.until(lambda: not user.app.query_one("#approve").disabled)
        await user.pilot.click("#approve")
        await session.answer("Receipt", tool_name="pay")
        await user.sees("pay  done  amount: 5", "Paid.", but_not="Approval needed")
