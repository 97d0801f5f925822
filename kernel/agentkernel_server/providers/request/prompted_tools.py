"""Tool calling for models that have none: tools are described in the system prompt, and calls are tagged text."""

from dataclasses import replace
from typing import Any

import orjson

from agentkernel_protocol.typed_parts import Block
from agentkernel_server.model.messages import Message, ToolSpec
from agentkernel_server.providers.types import ModelRequest

CALL_OPEN, CALL_CLOSE = "<tool_call>", "</tool_call>"
# Small models are trained on tags that have lines of their own, and fail with other forms.
_INSTRUCTIONS = f"""You can call the tools below, each given with the JSON Schema of its arguments:
<tools>
%s
</tools>

To call a tool, write a JSON object with its name and arguments between {CALL_OPEN}{CALL_CLOSE} tags, like this:
{CALL_OPEN}
{{"name": <the tool's name>, "arguments": <a JSON object>}}
{CALL_CLOSE}
Then stop, and wait for the result. When you need no tool, answer in plain text."""


def rewrite_request(request: ModelRequest) -> ModelRequest:
    """Returns the request with its tools, calls and results written as text."""
    system = request.system
    if request.tools:
        instructions = _INSTRUCTIONS % "\n".join(_describe(tool) for tool in request.tools)
        system = f"{system}\n\n{instructions}" if system else instructions
    messages = []
    caller = None
    for message in request.messages:
        if message.call_ids:
            caller = message
        if message.call_ids or message.result_ids:
            if "text_match" not in message.rendered:
                message.rendered["text_match"] = _rewritten(message, caller or message)
            message = message.rendered["text_match"]
        messages.append(message)
    return replace(request, system=system, messages=messages, tools=())


def _describe(tool: ToolSpec) -> str:
    if "text_match" not in tool.rendered:
        schema = orjson.loads(orjson.dumps(tool.schema, option=orjson.OPT_SORT_KEYS))
        tool.rendered["text_match"] = _json({"name": tool.name, "description": tool.description, "parameters": schema})
    return str(tool.rendered["text_match"])


def _rewritten(message: Message, caller: Message) -> Message:
    names = {block["id"]: block["name"] for block in caller.content if block["type"] == "tool_use"}
    content: list[Block] = []
    for block in message.content:
        if block["type"] == "tool_use":
            call = _json({"name": block["name"], "arguments": block["input"]})
            content.append({"type": "text", "text": f"{CALL_OPEN}\n{call}\n{CALL_CLOSE}"})
        elif block["type"] == "tool_result":
            outcome = "error" if block.get("is_error") else "result"
            result = _json({"name": names.get(block["tool_use_id"], ""), outcome: block["content"]})
            content += [{"type": "text", "text": f"<tool_result>{result}</tool_result>"}, *(block.get("images") or ())]
        else:
            content.append(block)
    return replace(message, content=content)


def _json(value: Any) -> str:
    """Escapes the tags, so that a tool's output cannot end its own result or forge another."""
    return orjson.dumps(value).decode().replace("</", "<\\/").replace("<tool", "\\u003ctool")
