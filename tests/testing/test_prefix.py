import pytest

from tests.testing.wire import SCHEMA, ask, assistant, calls, image, result, tool, user

TALK = [user("hi"), assistant("one"), user("more"), assistant("two"), user("again"), assistant("three"), user("end")]
MARKER = {"type": "ephemeral"}


@pytest.fixture
def send(fake, http):
    """Sends a request, which must be served, and gives the violations that it caused."""
    fake.check_prefix = True

    async def send(api, *messages, **fields):
        known = len(fake.violations)
        status, answer = await ask(http, api, *messages, **fields)
        assert status == 200, answer
        return "\n".join(fake.violations[known:])

    return send


async def test_growth_retries_and_forks_pass(send, api):
    loop = [*TALK[:3], *calls(api, "a", "b"), result(api, "a"), result(api, "b")]
    fork = [TALK[0], assistant("uno"), user("mas")]
    for messages in (TALK[:1], TALK[:1], TALK[:3], fork, loop, loop, [*loop, user("well?")], [*fork, *TALK[3:5]]):
        assert await send(api, *messages, system="Be brief.", tools=[tool(api)]) == ""


async def test_sessions_with_one_first_turn_may_differ_in_system_prompt(send, api):
    for length in (1, 3, 5):
        assert await send(api, *TALK[:length], system="A") + await send(api, *TALK[:length], system="B") == ""


async def test_an_edit_is_caught_once_though_the_opening_is_intact(send, api):
    for length in (1, 3, 5):
        await send(api, *TALK[:length])
    edited = [*TALK[:2], user("less"), *TALK[3:]]
    violation = await send(api, *edited)
    assert violation.startswith(f"Request 4 ({api}) does not extend")
    assert all(part in violation for part in (".2 had", "more", "less"))
    assert await send(api, *edited) + await send(api, *edited, *TALK[1:3]) == ""


async def test_a_turn_dropped_from_the_middle_is_caught(send, api):
    for length in (1, 3, 5):
        await send(api, *TALK[:length])
    assert "does not extend" in await send(api, TALK[0], *TALK[3:])


async def test_changes_to_the_system_prompt_and_the_order_of_tools_and_keys_are_caught(send, api):
    tools = [tool(api, "a"), tool(api, "b")]
    rekeyed = [tool(api, "a", dict(reversed(SCHEMA.items()))), tools[1]]
    await send(api, TALK[0], system="A", tools=tools)
    assert '"B"' in await send(api, *TALK[:3], system="B", tools=tools)
    assert "tools had" in await send(api, *TALK[:3], system="A", tools=tools[::-1])
    assert "tools had" in await send(api, *TALK[:3], system="A", tools=rekeyed)


async def test_only_the_last_message_may_grow(send, api):
    await send(api, *TALK[:3])
    assert await send(api, *TALK[:2], user("more\n\nand more")) == ""
    assert await send(api, *TALK[:2], image(api, "more")) == ""
    assert "does not extend" in await send(api, TALK[0], assistant("one more"), TALK[2])


async def test_markers_may_move_but_a_property_of_that_name_is_data(send):
    def marked(text):
        return [{"type": "text", "text": text, "cache_control": MARKER}]

    def tools(kind):
        return [tool("claude", schema={"type": "object", "properties": {"cache_control": {"type": kind}}})]

    await send(
        "claude", user(marked("hi")), system=marked("A"), tools=[{**tools("string")[0], "cache_control": MARKER}]
    )
    assert await send("claude", *TALK[:2], user(marked("more")), system="A", tools=tools("string")) == ""
    assert "tools had" in await send("claude", *TALK[:5], system="A", tools=tools("number"))


async def test_another_model_or_first_turn_starts_afresh(send):
    await send("openai", TALK[0], system="A")
    assert await send("claude", *TALK[:3], system="B") == ""
    assert await send("claude", *TALK[:5], system="C", model="other") == ""
    assert await send("claude", user("hello"), *TALK[1:], system="D", model="other") == ""


async def test_turns_answered_elsewhere_do_not_hide_an_edit(send):
    await send("openai", TALK[0], system="A")
    assert "does not extend" in await send("openai", *TALK, system="B")


async def test_the_check_can_be_lifted_for_one_edit(fake, send):
    await send("openai", TALK[0], system="A")
    fake.check_prefix = False
    assert await send("openai", *TALK[:3], system="B") == ""
    fake.check_prefix = True
    assert await send("openai", *TALK[:5], system="B") == ""
    assert "does not extend" in await send("openai", *TALK, system="A")
