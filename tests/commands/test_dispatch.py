"""Commands run through `dispatch` alone, with no socket."""

from agentkernel_server.testing import Call, Reply


async def test_a_send_runs_a_tool_and_completes(join, model):
    model.respond_with(lambda request: Reply(calls=[Call("lookup")]) if request.turns[-1].text == "Hi" else "Done")
    session = join().session()
    await session.register("lookup")
    sending = await session.start("session.send", message="Hi")
    await session.answer("42")
    assert (await session.client.result(sending))["content"] == "Done"
    assert (await session.transcript())[-1] == ("assistant", "Done")
    assert session.client.socket.unanswered == 0


async def test_a_command_that_names_a_run_is_routed_to_its_session(join):
    run_id = await join().session("s").begin("Hi")
    run = await join().call("run.get", run_id=run_id, wait=True)
    assert (run["session_id"], run["status"]) == ("s", "completed")
    assert (await join("other").refused("run.get", run_id=run_id))["code"] == "not_found"


async def test_a_subscription_replays_stored_events(join):
    writer, reader = join().session("s"), join(role="observer")
    await writer.insert("user", "Hi")
    await reader.call("events.subscribe", cursors={"s": 0})
    assert reader.events() == await writer.log()


async def test_the_role_and_the_session_id_are_checked(join):
    assert (await join(role="observer").refused("session.send", "s", message="Hi"))["code"] == "forbidden"
    assert (await join().refused("session.send", message="Hi"))["code"] == "invalid_request"
    assert (await join().call("session.list"))["sessions"] == []
