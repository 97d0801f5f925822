"""One way to write a chat, and the messages that each client must hold for it.

A transcript is a sequence of a user's messages, each a `str` or a `Question`, and replies, each a list of `Step`s.
"""

import json
from dataclasses import dataclass, field
from unittest.mock import ANY


@dataclass
class Question:
    text: str
    files: list[dict]


@dataclass
class Tool:
    name: str
    input: dict = field(default_factory=dict)
    output: object = None
    state: str = "output-available"
    """The AI SDK's name for the state. With `output-error` and `output-denied`, `output` is the error's text."""
    approved: bool | None = None
    by_page: bool = False
    """Whether the page has been asked to run the call, and the kernel has no result yet."""
    ends_first: bool = False
    """AG-UI lists a step's results in the order of their arrival."""


@dataclass
class Step:
    text: str = ""
    thinking: str = ""
    tools: list[Tool] = field(default_factory=list)
    is_streaming: bool = False


def ai_sdk(transcript):
    return [
        {"id": ANY, "role": "assistant", "parts": [part for step in turn for part in _step_parts(step)]}
        if isinstance(turn, list)
        else {"id": ANY, "role": "user", "parts": _question_parts(turn)}
        for turn in transcript
    ]


def _question_parts(question):
    if isinstance(question, str):
        return [{"type": "text", "text": question}]
    files = [
        {"type": "file", "mediaType": file["type"], "url": f"data:{file['type']};base64,{file['data']}"}
        | ({"filename": file["name"]} if "name" in file else {})
        for file in question.files
    ]
    return [*files, {"type": "text", "text": question.text}]


def _step_parts(step):
    yield {"type": "step-start"}
    state = "streaming" if step.is_streaming else "done"
    if step.thinking:
        yield {"type": "reasoning", "id": ANY, "text": step.thinking, "state": "done" if step.text else state}
    if step.text:
        yield {"type": "text", "text": step.text, "state": state}
    for tool in step.tools:
        part = {"type": f"tool-{tool.name}", "toolCallId": ANY, "state": tool.state, "input": tool.input}
        part["providerExecuted"] = not tool.by_page
        if tool.state == "output-available":
            part["output"] = tool.output
        elif tool.state == "output-error":
            part["errorText"] = tool.output
        elif tool.state == "approval-requested":
            part["approval"] = {"id": ANY}
        if tool.approved is not None:
            part["approval"] = {"id": ANY, "approved": tool.approved}
        yield part


def ag_ui(transcript):
    messages = []
    for turn in transcript:
        if isinstance(turn, list):
            messages += [message for step in turn for message in _step_messages(step)]
        else:
            messages.append({"id": ANY, "role": "user", "content": _question_content(turn)})
    return messages


def _question_content(question):
    if isinstance(question, str):
        return question
    files = [
        {
            "type": "image" if file["type"].startswith("image/") else "document",
            "source": {"type": "data", "value": file["data"], "mimeType": file["type"]},
        }
        | ({"metadata": {"filename": file["name"]}} if "name" in file else {})
        for file in question.files
    ]
    return [{"type": "text", "text": question.text}, *files]


def _step_messages(step):
    if step.thinking:
        yield {"id": ANY, "role": "reasoning", "content": step.thinking}
    calls = [
        {"id": ANY, "type": "function", "function": {"name": tool.name, "arguments": _as_text(tool.input)}}
        for tool in step.tools
    ]
    if fields := {name: value for name, value in {"content": step.text, "toolCalls": calls}.items() if value}:
        yield {"id": ANY, "role": "assistant"} | fields
    for tool in sorted(step.tools, key=lambda tool: not tool.ends_first):
        if tool.state.startswith("output-"):
            yield {"id": ANY, "role": "tool", "toolCallId": ANY, "content": _as_text(tool.output)}


def _as_text(value):
    return json.dumps(value, separators=(",", ":")) if isinstance(value, dict) else value or ""


FORMATS = {"ai-sdk": ai_sdk, "ag-ui": ag_ui}
