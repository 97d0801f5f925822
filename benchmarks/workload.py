"""The work that every contender is given. The peers' environment imports this too, so it needs no library."""

import uuid
from collections.abc import Awaitable, Callable
from typing import Any

MODEL = "mock-model"
API_KEY = "mock-key"
SYSTEM_PROMPT = "You answer questions about orders."
MARKER = "@mock"
WAIT_TOOL = "wait_for_ever"
TOOL_RESULT = "No orders."
MAX_STEPS = 1000

Json = dict[str, Any]
Turn = Callable[[str, Callable[[str], None]], Awaitable[None]]
"""Sends a prompt, passes on each delta, and adds both sides to the conversation."""
Opener = Callable[[int, int], Awaitable[Turn]]
"""Opens a conversation, given the number of earlier messages and the number of tools."""

_SENTENCE = "The parcel left the depot on Tuesday, and the customer asked that it be held until Friday morning. "
_TOOL_DESCRIPTION = "Finds the orders of a customer that match a query, newest first."
_TOOL_SCHEMA = {
    "type": "object",
    "properties": {"customer": {"type": "string"}, "query": {"type": "string"}, "limit": {"type": "integer"}},
    "required": ["customer", "query", "limit"],
}


def new_id() -> str:
    return uuid.uuid4().hex


def prompt(deltas: int, rate: int = 0, *, in_step: bool = False, steps: int = 0, calls: int = 1) -> str:
    """Asks the mock for `steps` replies of `calls` tool calls each, and then for `deltas` deltas at `rate` a second.

    Rate 0 sends all at once. With 0 deltas, the last reply calls `WAIT_TOOL`.
    """
    return f"{MARKER} {new_id()} {deltas} {rate} {in_step:d} {steps} {calls} ."


def delta(index: int) -> str:
    """Returns five characters that encode the delta's position in the reply."""
    return f" {index % 0x10000:04x}"


def history(messages: int) -> list[Json]:
    """About 400 characters a message."""
    roles = ("user", "assistant")
    return [{"role": roles[index % 2], "content": f"{index}. {_SENTENCE * 4}"} for index in range(messages)]


def tool_definitions(count: int) -> list[Json]:
    return [
        {"name": f"find_orders_{index}", "description": _TOOL_DESCRIPTION, "parameters": _TOOL_SCHEMA}
        for index in range(count)
    ]


def tool_functions(count: int) -> list[Callable[..., Awaitable[str]]]:
    """The same tools, as the frameworks and the Python SDK take them."""

    def make(name: str) -> Callable[..., Awaitable[str]]:
        async def tool(customer: str, query: str, limit: int) -> str:
            return TOOL_RESULT

        tool.__name__ = tool.__qualname__ = name
        tool.__doc__ = _TOOL_DESCRIPTION
        return tool

    return [make(definition["name"]) for definition in tool_definitions(count)]


class BenchmarkError(Exception):
    """The work was not done as asked, so the measurement is invalid."""


def check_deltas(received: list[str], count: int) -> None:
    for index, (got, sent) in enumerate(zip(received, map(delta, range(count)), strict=False)):
        if got != sent:
            raise BenchmarkError(f"Delta {index} arrived as {got!r}, and the mock sent {sent!r}.")
    if len(received) != count:
        raise BenchmarkError(f"{len(received)} deltas arrived, and the mock sent {count}.")
