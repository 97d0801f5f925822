import pytest

from agentkernel_cli.clients.agents.reference import AgentReference


@pytest.mark.edits_history
async def test_the_agent_answers_in_new_sessions_and_an_opened_session_keeps_its_own(chat, client, session, model):
    provider = {"base_url": model.url, "model": "agents-model"}
    await client.call("agent.put", name="chatty", system_prompt="Be chatty.", provider=provider)
    await session.call("session.update", title=f"Title of {session.id}")
    model.script("First answer", "Second answer", "Third answer")
    async with chat(client.session(), agent=AgentReference("chatty")) as user:
        await user.sees("chatty", but_not="agents-model")
        await user.say("One")
        await user.sees("First answer", "chatty · agents-model")

        await user.press("ctrl+o")
        await user.sees("New session")
        await user.press("enter")
        await user.sees("New session", but_not="First answer")
        await user.say("Two")
        await user.sees("Second answer", "chatty · agents-model")

        await user.press("ctrl+o")
        user.app.screen.query_one("Input").value = session.id
        await user.sees(f"Title of {session.id}", but_not="New session")
        await user.press("enter")
        await user.sees("scripted", but_not="chatty")
        await user.say("Three")
        await user.sees("Third answer")
    assert [request.system == "Be chatty." for request in model.requests] == [True, True, False]
