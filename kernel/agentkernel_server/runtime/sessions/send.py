"""Accepting input: a new run, a place in the queue, an interruption or a steer."""

from collections.abc import Callable

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.runs import ForcedTool, Limits, Retry, Send
from agentkernel_server.core import admission, inbox, loop
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions import attachments, child_agents
from agentkernel_server.runtime.sessions.rewind import apply_rewind, prepare_retry, rewind_to
from agentkernel_server.runtime.sessions.session import Session

_DEFAULT_MAX_REPEATS = 10


async def accept(session: Session, given: Send | Retry, accepted: Callable[[Change, Run, bool], None]) -> None:
    """The caller holds the session lock. `accepted` adds to the same change, and is told if the input is a steer."""
    state = session.state
    provider = await session.resolve_provider()
    content = attachments.user_content(given, provider) if isinstance(given, Send) else None
    if isinstance(given, Send) and given.videos:
        session.services.check_all_nodes_upgraded("video")
    busy = given.if_busy if state.runs else None
    _check_busy(session, given, busy)
    with session.admit(steer=busy == "steer") as run:
        rewind = await rewind_to(session, given.from_message_id) if given.from_message_id else None
        if isinstance(given, Retry):
            given, rewind = await prepare_retry(session, given, rewind)
        if busy != "steer":
            await _check_options(session, given)
            _set_options(run, given)
        if busy == "interrupt":
            await child_agents.cancel_children(session, "interrupted by new input")
            await session.stop_model_call()
        async with session.change() as change:
            if busy == "interrupt" and state.active is not None:
                loop.cancel(change, state.active, "interrupted by new input")
            if rewind is not None:
                apply_rewind(change, rewind)
            if busy != "steer":
                admission.enqueue(change, run, first=busy == "interrupt")
            accepted(change, run, busy == "steer")
            if content is not None:
                inbox.send(change, run, content)
            if busy == "queue":
                change.emit(events.RUN_QUEUED({"position": len(state.queue)}), run)


def limits_of(given: Limits | None) -> dict[str, int]:
    return given.model_dump(include=set(Limits.model_fields), exclude_none=True) if given else {}


def _check_busy(session: Session, given: Send | Retry, busy: str | None) -> None:
    if busy == "reject":
        choices = "queue, interrupt or steer" if isinstance(given, Send) else "interrupt"
        message = f"The session has an unfinished run; wait for it, cancel it, or set if_busy to {choices}."
        raise KernelError("session_busy", message, retryable=True)
    if busy in ("queue", "steer") and given.from_message_id:
        message = "from_message_id cannot hide messages of an unfinished run; wait for it, or set if_busy to interrupt."
        raise KernelError("session_busy", message, retryable=True)
    if busy == "queue" and (queued := len(session.state.queue)) >= session.services.settings.max_queued_runs:
        message = f"The session already has {queued} queued runs; wait for some, or raise max_queued_runs."
        raise KernelError("limit_exceeded", message)


async def _check_options(session: Session, given: Send | Retry) -> None:
    tools = session.model_input.tools
    if isinstance(given.tool_choice, ForcedTool) and given.tool_choice.name not in tools:
        message = (
            f"tool_choice names {given.tool_choice.name[:80]!r}, which the session is not offered; register it first."
        )
        raise KernelError("invalid_request", message)
    if given.tool_choice == "required" and not tools:
        raise KernelError(
            "invalid_request", "tool_choice is required, but the session has no tool; register one first."
        )
    if given.output_schema is not None:
        await session.services.schemas.check(session.address.tenant, given.output_schema, "output_schema")


def _set_options(run: Run, given: Send | Retry) -> None:
    run.retried = isinstance(given, Retry)
    run.join_trace(given.traceparent)
    run.max_repeats = given.max_repeated_tool_calls or _DEFAULT_MAX_REPEATS
    run.limits |= limits_of(given.limits)
    run.output_schema, run.priority, run.metadata = given.output_schema, given.priority, given.metadata
    if isinstance(given.tool_choice, ForcedTool):
        run.tool_choice, run.forced_tool = "required", given.tool_choice.name
    else:
        run.tool_choice = given.tool_choice
