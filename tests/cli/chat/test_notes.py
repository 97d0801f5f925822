from tests.sdk.replies import THINKING_THEN_ANSWER, citing, claude_refusing, warn_of_temperature


async def test_warnings_and_sources_are_shown_and_sources_stay_in_the_history(chat, session, model):
    await warn_of_temperature(session, model)
    model.script(citing("Oslo.", ("[bold]Facts", "https://example.com/a")))
    async with chat(session) as user:
        await user.say("Capital?")
        await user.sees("Warning: The model", "1. [bold]Facts (https://example.com/a)")
    async with chat(session) as user:
        await user.sees("Oslo.", "1. [bold]Facts (https://example.com/a)")


async def test_a_refusal_is_shown_with_its_reason(chat, session, model):
    await session.call("provider.update", protocol="claude")
    model.script(claude_refusing())
    async with chat(session) as user:
        await user.say("Hello")
        await user.sees("The model refused: The provider's safety checks stopped the reply.")


async def test_text_that_turns_out_to_be_thinking_is_redrawn_with_no_talk_of_a_retry(chat, session, model):
    await session.call("provider.update", protocol="openai")
    model.script(THINKING_THEN_ANSWER)
    async with chat(session) as user:
        await user.say("Capital?")
        await user.sees("Thinking  They want a capital.", "Oslo.", but_not="</think>")
        assert "Trying again." not in user.screen
