import json

import jsonschema_rs
import pytest

from tests.testing.wire import ask, calls, result, said, tool, user

TOOLS = [tool("ollama", name, {"type": "object"}) for name in ("get_time", "getTimeZone", "send-mail")]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Get current time", "get_time"),
        ("What TIME is it?", "get_time"),
        ("Which time zone?", "getTimeZone"),
        ("use send_mail", "send-mail"),
    ],
)
async def test_the_tool_that_the_user_names_is_called(http, text, name):
    [call] = (await said(http, user(text), tools=TOOLS))["tool_calls"]
    assert (call["function"]["name"], call["function"]["arguments"]) == (name, {})


@pytest.mark.parametrize("text", ["Get lost", "sometimes", "any mail?", "你好"])
async def test_other_text_is_echoed(http, text):
    assert await said(http, user(text), tools=TOOLS) == {"role": "assistant", "content": text}


async def test_tool_results_are_echoed(http):
    history = [user("time"), *calls("ollama", "a", "b"), result("ollama", "a", "time is 8"), result("ollama", "b")]
    assert await said(http, *history, tools=TOOLS) == {"role": "assistant", "content": "time is 8\nrain"}


async def test_the_input_fits_the_schema_and_takes_the_users_numbers(http):
    properties = {
        "a": {"type": "integer"},
        "b": {"anyOf": [{"type": "number"}, {"type": "null"}]},
        "unit": {"enum": ["feet", "metres"]},
        "share": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "code": {"type": ["string", "null"], "maxLength": 3},
        "days": {"type": "array", "minItems": 2, "items": {"$ref": "#/$defs/day"}},
    }
    day = {"type": "string", "format": "date"}
    schema = {"type": "object", "properties": properties, "required": list(properties), "$defs": {"day": day}}
    [call] = (await said(http, user("Add 2 and -3.5 metres"), tools=[tool("ollama", "add", schema)]))["tool_calls"]
    given = call["function"]["arguments"]
    jsonschema_rs.validate(schema, given, validate_formats=True)
    assert (given["a"], given["b"], given["unit"]) == (2, -3.5, "metres")


async def test_a_wanted_output_schema_is_followed(http):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    assert json.loads((await said(http, format=schema))["content"]) == {"ok": True}


@pytest.mark.parametrize(("text", "choice", "called"), [("weather", "none", False), ("hello", "required", True)])
async def test_the_tool_choice_is_obeyed(http, text, choice, called):
    _, answer = await ask(http, "openai", user(text), tools=[tool("openai")], tool_choice=choice)
    assert ("tool_calls" in answer) == called
