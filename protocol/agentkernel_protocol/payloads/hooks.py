"""Payloads of the commands with which clients screen text before the kernel stores it."""

from typing import Annotated, Literal

from pydantic import Field

from agentkernel_protocol.base import Json, Result, Shape, StrictParams

Point = Literal["input", "tool_result", "output"]
HookChoice = Annotated[str, Field(max_length=128, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
HookName = Annotated[HookChoice, Field(min_length=1)]


class Hooks(StrictParams):
    """The name of the hook for each point. In a session, an empty string turns the agent's hook off."""

    input: HookChoice | None = None
    """Screens sends, steers, inserts, scheduled messages, text documents, the reasons of approvals, results
    that an end user sends, and what a parent agent tells its child."""
    tool_result: HookChoice | None = None
    """Screens the result of every tool call."""
    output: HookChoice | None = None
    """Screens the text of each step. The text is then not streamed, and thinking is dropped."""


class HookUnregister(StrictParams):
    name: HookName


class HookRegister(HookUnregister):
    timeout_ms: Annotated[int, Field(ge=1, le=300_000)] = 10_000
    """How long the kernel waits for each answer. If absent, 10 seconds."""


class HookRegistered(Result):
    registered: str


class HookUnregistered(Result):
    unregistered: str


class HookRequest(Shape):
    hook_id: str
    name: str
    point: Point
    text: str
    tool_name: str | None = None
    """Present for `tool_result`."""
    run_metadata: Json
    session_metadata: Json
    timeout_ms: int
    """The kernel waits this long for `hook.result`."""


class HookResult(StrictParams):
    hook_id: Annotated[str, Field(max_length=256)]
    action: Literal["allow", "replace", "block"]
    text: str | None = None
    """The text to use instead. It is required for `replace`, and refused for the other actions."""
    reason: Annotated[str, Field(max_length=4096)] = ""
    """For `block`: why. It is stored, and shown to the sender or the model, so it must not quote the text."""


class HookAnswered(Result):
    hook_id: str
    accepted: bool
    """False if this connection has no such request, or if the kernel is known to have stopped waiting."""
