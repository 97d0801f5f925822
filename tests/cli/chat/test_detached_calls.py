from agentkernel_server.testing import Call, Reply


async def test_a_detached_call_is_shown_as_waiting_and_outlives_the_chat(chat, session, model):
    await session.register("ask", external=True)
    model.script(Reply(calls=[Call("ask")]), "Thanks.")
    async with chat(session) as user:
        await user.say("Hello")
        await user.sees("ask  waiting", "ask waits until a client sends the result")
    async with chat(session) as user:
        await user.sees("ask  waiting", "ask waits until a client sends the result")
        (call,) = (await session.call("tool.call.list"))["calls"]
        await session.client.call("tool.execute.result", call_id=call["call_id"], result="Yes")
        await user.sees("ask  done", "Thanks.")
