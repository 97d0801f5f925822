import pytest

from tests.system.real_model.round_trip import SCHEMA, check_tool_round_trip

# The first of these tests to run downloads the model.
pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]


@pytest.mark.parametrize("protocol", ["openai", "openai_responses", "claude"])
async def test_a_tool_round_trip_through_llama_cpp(llama_cpp, kernel, client, protocol):
    session = client.session()
    await session.call("provider.update", **llama_cpp.provider(protocol))
    await check_tool_round_trip(kernel, session)


async def test_a_tool_call_that_is_written_as_text(llama_cpp, client):
    session = client.session()
    await session.call("provider.update", **llama_cpp.provider("openai"), tools_mode="text_match")
    await session.register("get_weather", description="Get the weather in a city.", schema=SCHEMA)
    sending = await session.start("session.send", message="What is the weather in Oslo?")
    call = await session.answer("It is 17 degrees.")
    assert call["input"] == {"city": "Oslo"}
    assert "17" in (await client.result(sending))["content"]


async def test_a_tool_round_trip_through_ollama(ollama, kernel, client):
    session = client.session()
    await session.call("provider.update", **ollama.provider("ollama"))
    await check_tool_round_trip(kernel, session)
