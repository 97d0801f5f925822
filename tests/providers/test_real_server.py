"""Responses and tagged calls on llama.cpp's server. tests/system/real_model has the other three APIs."""

import pytest

from tests.system.real_model.conftest import llama_cpp  # noqa: F401

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.mark.real_model
@pytest.mark.parametrize(("api", "tools_mode"), [("openai_responses", "standard"), ("openai", "text_match")])
async def test_the_real_model_calls_a_tool_and_uses_its_result(llama_cpp, client, api, tools_mode):  # noqa: F811
    session = client.session()
    await session.call("provider.update", **llama_cpp.provider(api), tools_mode=tools_mode)
    await session.register("get_weather", description="Get the weather in a city.", schema=CITY)
    sending = await session.start("session.send", message="What is the weather in Oslo?")
    call = await session.answer("It is 17 degrees.")
    assert call["input"] == {"city": "Oslo"}
    assert "17" in (await client.result(sending))["content"]
