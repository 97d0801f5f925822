from agentkernel_server.testing import Gate, Reply


async def test_answers_that_do_not_fit_the_schema_leave_the_screen_and_stay_off_it(chat, session, model):
    model.script(Reply(["Wrong one", gate := Gate()]), "Wrong two", "Wrong three")
    async with chat(session) as user:
        await session.begin("Count", output_schema={"type": "object"})
        await user.sees("Wrong one")
        gate.open()
        await user.sees("Ctrl+R", but_not="Wrong")
    async with chat(session) as user:
        await user.sees("An answer did not fit the output schema.", but_not="Wrong")
