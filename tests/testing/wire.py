"""Request bodies for each API, built without the kernel's adapters."""

import base64
import json

import aiohttp

APIS = ["openai", "openai_responses", "claude", "ollama"]
PATHS = dict(zip(APIS, ["/v1/chat/completions", "/v1/responses", "/v1/messages", "/api/chat"], strict=True))
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
PDF = base64.b64encode(b"%PDF-1.7").decode()


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calls(api, *ids, name="weather"):
    """The messages of one assistant turn that calls `name` once for each id."""
    given = {"city": "Oslo"}
    as_text = {"name": name, "arguments": json.dumps(given)}
    if api == "openai_responses":
        return [{"type": "function_call", "call_id": id, **as_text} for id in ids]
    if api == "claude":
        return [assistant([{"type": "tool_use", "id": id, "name": name, "input": given} for id in ids])]
    function = as_text if api == "openai" else {"name": name, "arguments": given}
    return [{"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function} for id in ids]}]


def result(api, id, text="rain"):
    if api == "openai_responses":
        return {"type": "function_call_output", "call_id": id, "output": text}
    if api == "claude":
        return user([{"type": "tool_result", "tool_use_id": id, "content": text}])
    return {"role": "tool", "tool_call_id": id, "content": text}


def tool(api, name="weather", schema=SCHEMA):
    if api == "claude":
        return {"name": name, "input_schema": schema}
    function = {"name": name, "parameters": schema}
    return {"type": "function", **function} if api == "openai_responses" else {"type": "function", "function": function}


def image(api, text, data=PNG, kind="image/png"):
    url = f"data:{kind};base64,{data}"
    if api == "ollama":
        return {**user(text), "images": [data]}
    if api == "openai_responses":
        return user([{"type": "input_text", "text": text}, {"type": "input_image", "image_url": url}])
    if api == "openai":
        return user([{"type": "text", "text": text}, {"type": "image_url", "image_url": {"url": url}}])
    source = {"type": "base64", "media_type": kind, "data": data}
    return user([{"type": "text", "text": text}, {"type": "image", "source": source}])


def body(api, *messages, system=None, **fields):
    messages = list(messages) or [user("hi")]
    made = {"model": "m", "stream": True}
    if api == "claude":
        made["max_tokens"] = 2000
    if system and api in ("openai", "ollama"):
        messages.insert(0, {"role": "system", "content": system})
    elif system:
        made["system" if api == "claude" else "instructions"] = system
    return {**made, "input" if api == "openai_responses" else "messages": messages, **fields}


def client(url, **headers):
    return aiohttp.ClientSession(url, headers={"anthropic-version": "2023-06-01", **headers})


async def ask(http, api, *messages, **fields):
    """The status and the text of the response."""
    async with http.post(PATHS[api], json=body(api, *messages, **fields)) as response:
        return response.status, await response.text()


async def said(http, *messages, **fields):
    """Returns the assistant's message, using Ollama's API because its format is the simplest."""
    status, text = await ask(http, "ollama", *messages, stream=False, **fields)
    assert status == 200, text
    return json.loads(text)["message"]
