"""Accepting input: a new run, a place in the queue, an interruption or a steer."""

from collections.abc import Callable
from dataclasses import dataclass

from agentkernel_protocol.base import MAX_INTEGER, Json
from agentkernel_protocol.runs import ForcedTool, Limits, Retry, Send
from agentkernel_server.context.rules import Range, Rules
from agentkernel_server.context.seeds import SUMMARY, tells_of
from agentkernel_server.context.window import Window
from agentkernel_server.conversation import Block, Message
from agentkernel_server.errors import KernelError
from agentkernel_server.ids import new_id
from agentkernel_server.runtime import edits, endings, family, inbox, media
from agentkernel_server.runtime.change import Change
from agentkernel_server.runtime.history import History
from agentkernel_server.runtime.runs import Run, new_trace_id
from agentkernel_server.runtime.session import Session

_DEFAULT_MAX_REPEATS = 10


@dataclass(frozen=True, slots=True)
class _Rewind:
    """What `from_message_id` leaves in view."""

    first_hidden: Message
    window: Window
    rules: Rules
    """Before the exclusion is added."""
    drops_summary: bool


async def accept(session: Session, given: Send | Retry, accepted: Callable[[Change, Run, bool], None]) -> None:
    """Within a turn. `accepted` adds to the same change, and is told whether the input steers an existing run."""
    state = session.state
    provider = await session.learn_provider()
    content = media.user_content(given, provider) if isinstance(given, Send) else None
    busy = given.if_busy if state.runs else None
    _check_room(session, given, busy)
    if busy != "steer" and (lack := provider.lacks()):
        raise KernelError("provider_not_configured", lack, source="provider")
    rewind = await _rewind(session, given.from_message_id) if given.from_message_id else None
    if isinstance(given, Retry):
        given, rewind = await _continued(session, given, rewind)
    if busy != "steer":
        await _check_options(session, given)
    if busy == "interrupt":
        await family.cancel_children(session, "interrupted by new input")
        await session.halt_model()
    async with session.change() as change:
        if busy == "interrupt" and state.active is not None:
            endings.cancel(change, state.active, "interrupted by new input")
        if rewind is not None:
            _hide_from(change, rewind)
        if state.row.status == "closed":
            state.row.status = "active"
        run = state.runs[0] if busy == "steer" else _enqueue(change, given, first=busy == "interrupt")
        accepted(change, run, busy == "steer")
        _add_input(change, run, content, queued=busy == "queue")


def limits_of(given: Limits | None) -> dict[str, int]:
    return given.model_dump(include=set(Limits.model_fields), exclude_none=True) if given else {}


def _check_room(session: Session, given: Send | Retry, busy: str | None) -> None:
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
    tools = session.outlook.tools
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


async def _rewind(session: Session, message_id: str) -> _Rewind:
    history = History(session)
    first = await history.find(message_id)
    rules = session.state.rules
    # The summary would go on telling of what is now to be hidden.
    drops_summary = any(tells_of(seed, first.position, rules.floor) for seed in session.state.seeds)
    if drops_summary:
        rules = rules.uncut()
    window = await history.window(rules.excluding(Range(first.group, MAX_INTEGER, "", "")))
    return _Rewind(first, window, rules, drops_summary)


def _hide_from(change: Change, rewind: _Rewind) -> None:
    row, first = change.state.row, rewind.first_hidden
    hidden = Range(first.group, row.message_count, first.message_id, row.figures["last_message_id"])
    if rewind.drops_summary:
        edits.clear_seeds(change, SUMMARY)
    edits.set_window(change, Window(rewind.rules.excluding(hidden), rewind.window.messages), "exclude")


async def _continued(session: Session, given: Retry, rewind: _Rewind | None) -> tuple[Retry, _Rewind | None]:
    """Checks that there is something to run again, and fills in the options of the run that was left there."""
    state = session.state
    shown = (rewind.window if rewind else state.window).messages
    last = shown[-1] if shown else None
    if last is None and state.rules.floor > 1:
        # All that is left is behind a trim, and perhaps in a summary.
        last = await History(session).at(rewind.first_hidden.group - 1 if rewind else state.row.message_count)
    if last is None:
        raise KernelError("conflict", "There is no input to run again; use session.send.")
    run_id = (rewind.first_hidden if rewind else last).run_id
    stored = await session.services.queries.run(state.row.session_key, run_id) if run_id else None
    earlier = Run(**stored) if stored else None
    if last.role == "assistant" and not last.call_ids and not last.metadata.get("interrupted"):
        if rewind or earlier is None or (earlier.failure or {}).get("code") != "output_invalid":
            mend = "use session.send, or give from_message_id to regenerate the answer"
            raise KernelError("conflict", f"History ends in a final answer; {mend}.")
        rewind = await _rewind(session, last.message_id)
    if earlier is None:
        return given, rewind
    options: Json = {"metadata": earlier.metadata, "priority": earlier.priority, "output_schema": earlier.output_schema}
    all_hidden = rewind is not None and last.role == "user" and not last.result_ids
    all_hidden = all_hidden and not any(each.role == "assistant" and each.run_id == run_id for each in shown)
    if earlier.tool_choice == "none" or earlier.step == 0 or all_hidden:
        options["tool_choice"] = ForcedTool(name=earlier.forced_tool) if earlier.forced_tool else earlier.tool_choice
    return given.model_copy(update={name: options[name] for name in options.keys() - given.model_fields_set}), rewind


def _enqueue(change: Change, given: Send | Retry, *, first: bool) -> Run:
    state = change.state
    run = Run(new_id("run"), change.now, new_trace_id(), retried=isinstance(given, Retry))
    run.join_trace(given.traceparent)
    run.max_repeats = given.max_repeated_tool_calls or _DEFAULT_MAX_REPEATS
    run.limits = state.settings.limits | limits_of(given.limits)
    run.output_schema, run.priority, run.metadata = given.output_schema, given.priority, given.metadata
    if isinstance(given.tool_choice, ForcedTool):
        run.tool_choice, run.forced_tool = "required", given.tool_choice.name
    else:
        run.tool_choice = given.tool_choice
    if state.queue:
        run.place = state.queue[0].place - 1 if first else state.queue[-1].place + 1
    state.queue.insert(0 if first else len(state.queue), run)
    change.save_run(run)
    return run


def _add_input(change: Change, run: Run, content: list[Block] | None, *, queued: bool) -> None:
    if content is not None:
        inbox.send(change, run, content)
    if queued:
        change.emit("run.queued", {"position": len(change.state.queue)}, run)
