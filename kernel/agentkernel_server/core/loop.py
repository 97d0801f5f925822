"""The life of a run.

    queued -> ready -> model -> waiting (for tools) -> ready -> ... -> completed, cancelled or failed
                |  ^
                v  |
               paused (the context is full; the application or a summary makes room)

Each input changes the state and is followed by `advance`, in the same change. `advance` looks only at stored state, so
recovery after a crash is the same loop, started again. In a step with many calls, reports share one later `advance`.
"""

from typing import Literal

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_server.core import admission, inbox, model_step
from agentkernel_server.core.billing import limits
from agentkernel_server.core.builtin_specs import RESULT_READ
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import RunBuiltins, RunFinished, StartModelCall, WakeParent
from agentkernel_server.core.model_step import MAX_REPAIRS, Step
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.core.steps import attempts
from agentkernel_server.core.tools import approvals, delivery, large_results, tool_calls
from agentkernel_server.core.view import context_limits, summaries
from agentkernel_server.errors import KernelError

MAX_INTERRUPTIONS = 5
_MANY_CALLS = 32
_DELAY_MS_PER_CALL = 0.05


def advance(change: Change) -> None:
    """Takes the session as far as it can go without waiting for the model, a tool or the clock."""
    state = change.state
    context_limits.rearm_pause(change)
    while True:
        run = state.active
        if run is None:
            if not state.queue or change.env.draining:
                return
            _start(change, state.queue.pop(0))
        elif run.deadline_ms and run.is_overdue(change.now):
            if delivery.wait_for_delayed_results(change, run.deadline_ms):
                return
            fail(change, run, limits.over_limit("max_duration_ms", run.limits["max_duration_ms"]))
        elif run.phase == "model":
            return
        elif run.phase == "waiting":
            delivery.dispatch_calls(change)
            if state.open_calls:
                return
            tool_calls.record_results(change, run)
        elif summaries.is_due(state):
            if run.interruptions < MAX_INTERRUPTIONS:
                return
            fail(change, run, _interrupted_error(run))
        elif run.phase == "paused":
            if change.now < run.pause_deadline_ms:
                return
            resume(change, run, "timeout")
        elif change.env.draining:
            return
        else:
            _call_model(change, run)


def advance_delay_ms(change: Change, reported: Call) -> float:
    """How long `advance` may wait after an executor has reported on a call. The step's last result never waits.

    `advance` looks at every call of the step, so running it for each claim and result would take quadratic time.
    """
    calls = change.state.calls.values()
    if len(calls) <= _MANY_CALLS or all(call.state == "settled" for call in reversed(calls)):
        return 0
    if reported.state != "settled" and delivery.is_out_of_time(change, reported):
        return 0  # `advance` abandons the call, so that a claim after the deadline is refused.
    return len(calls) * _DELAY_MS_PER_CALL


def _start(change: Change, run: Run) -> None:
    change.state.active = run
    run.status, run.started_ms = "running", change.now
    run.trace_flags = change.env.observer.trace_flags(run)
    change.save_run(run)
    if agent := run.definition or change.state.linked_agent:
        run.use_agent(agent)
        if not run.parent_run_id:  # A child agent's run has the limits of its whole tree.
            run.limits = agent.limits | run.limits
    provider = change.model_input.provider
    started: events.RunStarted = {"provider": provider.protocol, "model": provider.model}
    if run.account:
        started["account"] = run.account
    if agent:
        started["agent"], started["agent_version"] = agent.name, agent.version
    change.emit(events.RUN_STARTED(started), run)
    inbox.read(change, run)
    if error := admission.missing_agent(change.state):
        fail(change, run, error)


def _call_model(change: Change, run: Run) -> None:
    """Starts the next model call, unless a limit or the size of the view forbids it."""
    change.save_run(run)
    inbox.read(change, run)
    size = large_results.fit_to_window(change)
    if error := _limit_error(change, run):
        fail(change, run, error)
    elif not context_limits.pause_if_full(change, run, size):
        model_input = change.model_input
        view = model_input.view()
        if run.step == 0 or view.repaired:
            change.emit(events.TOOL_CHAIN_DIAGNOSED({"report": view.report()}), run)
        run.phase, run.waits_for_budget = "model", False
        request = model_input.request(view, size)
        # Withdrawing a tool would invalidate the provider's cache, and notes in history name this one.
        change.state.row.stats.offers_result_read |= RESULT_READ.spec in request.tools
        provider = model_input.provider
        attempts.open_step(change, run, provider, request)
        estimate, output_hooks = size.plain_estimate, hooks.of_run("output", change.state, run)
        change.effects.append(StartModelCall(change.origin(run), provider, request, estimate, output_hooks))


def on_model_reply(change: Change, run: Run, step: Step) -> None:
    """The reply either calls tools, or is the answer. An answer that does not fit `output_schema` is sent back."""
    has_steer = inbox.has_steer(run)
    needs_repair = bool(step.output_problem) and not (has_steer or step.reply.refusal) and run.repairs < MAX_REPAIRS
    model_step.record(change, run, step, needs_repair=needs_repair)
    loop_error = model_step.check_repeated_calls(run, step)
    if step.tool_uses:
        _open_calls(change, run, step)
        if loop_error:
            fail(change, run, loop_error)
    elif has_steer or step.reply.stop_reason == "pause_turn":
        return  # `advance` calls the model again, with any new input.
    elif not step.output_problem:
        complete(change, run, step)
    elif needs_repair:
        model_step.ask_for_repair(change, run, step)
    else:
        fail(change, run, model_step.invalid_output_error(step))


def on_model_failure(change: Change, run: Run, error: KernelError) -> None:
    attempts.close_step(change, run)
    if error.code == "context_overflow" and large_results.fit_after_overflow(change):
        run.phase = "ready"
        model_step.announce_new_request(change, run, error)
    elif error.code != "context_overflow" or not context_limits.pause_on_overflow(change, run, error):
        fail(change, run, error)


def _open_calls(change: Change, run: Run, step: Step) -> None:
    """Stores the step's calls. `advance` then delivers those that need an executor and no approval."""
    uses = step.tool_uses
    run.phase, run.call_ids = "waiting", [use["id"] for use in uses]
    run.tool_calls_made += len(uses)
    for use in uses:
        call = Call(use["id"], run.run_id, use["name"], use["input"], created_ms=change.now, active_ms=change.now)
        change.state.calls[call.call_id] = call
        change.save_call(call)
        if call.call_id in step.refused_calls:
            tool_calls.settle(change, call, step.refused_calls[call.call_id], is_error=True, code="not_run")
            continue
        tool, approval_mode, call.input = step.accepted_calls[call.call_id]
        call.bind_tool(tool)
        if approval_mode != "never":
            approvals.request(change, run, call, approval_mode)
        elif call.builtin:
            delivery.emit_request(change, call, None)
            change.effects.append(RunBuiltins())


def resume(change: Change, run: Run, reason: Literal["requested", "timeout"]) -> None:
    if error := context_limits.end_pause(change, run, reason):
        fail(change, run, error)


def configure_context(change: Change, values: Json) -> None:
    """If pausing is turned off during the kernel's summary, the run resumes, since no client expects to resume it."""
    state, was_summarising = change.state, summaries.is_due(change.state)
    for name, value in values.items():
        state.settings.set(name, sorted(set(value)) if name == "thresholds" else value)
    change.save_settings()
    if state.active and was_summarising and not (summaries.is_due(state) or state.effective.pause_at):
        resume(change, state.active, "requested")


def on_summary(change: Change, run: Run, plan: summaries.Plan, summary: str) -> None:
    """The run stays paused if a client has changed the view meanwhile, and it is still too large."""
    if summaries.compact(change, plan, summary) or not context_limits.needs_room(change, run):
        resume(change, run, "requested")


def on_summary_failure(change: Change, run: Run, error: KernelError) -> None:
    """Nothing is hidden, and the run goes on with the view that it has, unless it may spend no more."""
    if error.code == "budget_exceeded":
        fail(change, run, error)
        return
    message, model = f"The context was not compacted. {error.message}", change.model_input.provider.model
    model_step.warn(change, run, {"code": "summary_failed", "message": message, "model": model})
    resume(change, run, "requested")


# The three ways in which a run ends. Each leaves a history that any provider accepts.


def complete(change: Change, run: Run, step: Step) -> None:
    run.content, run.output, run.citations = step.text, step.output, step.citations
    answer: events.ModelCompleted = {"content": run.content}
    if run.citations:
        answer["citations"] = run.citations
    if run.refusal:
        answer["refusal"] = run.refusal
    change.emit(events.MODEL_COMPLETED(answer), run)
    _finish_run(change, run, "completed", "the run ended")
    usage = run.usage
    payload: events.RunCompleted = {
        "status": "completed",
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "tool_calls_made": run.tool_calls_made,
        "duration_ms": run.duration_ms,
        **run.usage_fields(),
    }
    change.emit(events.RUN_COMPLETED(payload), run)
    change.effects += RunFinished(run), WakeParent()


def cancel(change: Change, run: Run, reason: str) -> None:
    if run is change.state.active and run.phase == "model" and change.partial_text:
        run.content = change.partial_text
        change.append("assistant", [{"type": "text", "text": run.content}], run, metadata={"interrupted": True})
    _finish_run(change, run, "cancelled", "the run was cancelled")
    payload: events.RunCancelled = {
        "reason": reason,
        "partial_content": run.content,
        "preserved": bool(run.content),
        "duration_ms": run.duration_ms,
        **run.usage_fields(),
    }
    change.emit(events.RUN_CANCELLED(payload), run)
    change.effects += RunFinished(run), WakeParent()


def cancel_all(change: Change, reason: str) -> None:
    for run in list(change.state.runs):
        cancel(change, run, reason)


def fail(change: Change, run: Run, error: KernelError) -> None:
    _finish_run(change, run, "failed", "the run was stopped")
    change.emit(events.RUN_FAILED(run.set_failure(error)), run)
    change.effects += RunFinished(run), WakeParent()


def _finish_run(change: Change, run: Run, status: Literal["completed", "cancelled", "failed"], why: str) -> None:
    state = change.state
    if run is state.active:
        attempts.close_step(change, run)
        if run.phase == "waiting":
            for call in state.open_calls:
                tool_calls.abandon(change, call, why)
            tool_calls.record_results(change, run)
        # Unread input still enters history, so that the next run sees it.
        inbox.read(change, run)
        context_limits.check_thresholds(change, run, change.model_input.size())
        state.active = None
    else:
        state.queue = [queued for queued in state.queue if queued is not run]
        run.inbox = []
    if (budget := state.budgets.get(run.budget_run_id)) and (usage := budget.children_usage(run.run_id)).total_tokens:
        run.children_usage = usage.wire()
    run.status, run.finished_ms = status, change.now
    change.save_run(run)
    change.touch()


# Stopping and starting the kernel


def recover(change: Change, run: Run) -> None:
    """Takes over a run from an earlier process. A model call that was in progress is lost, and is made again.

    Tool calls are not changed: their stored state tells `delivery` whether they may be delivered again.
    """
    if run.phase == "paused":
        return
    change.save_run(run)
    for call in change.state.open_calls:
        change.save_call(call)  # An earlier release stored it without what `tool.call.list` needs.
    if run.phase == "model":
        attempts.close_step(change, run, after_crash=True)
        run.phase = "ready"
        run.interruptions += 1
    if run.interruptions < MAX_INTERRUPTIONS:
        change.emit(events.RUN_RESUMED({"reason": "restart"}), run)
    else:
        fail(change, run, _interrupted_error(run))


def _interrupted_error(run: Run) -> KernelError:
    message = f"The kernel stopped {run.interruptions} times in one step of this run; session.retry continues it."
    return KernelError("interrupted", message, retryable=True, stage="run")


def suspend(change: Change, run: Run) -> None:
    """Abandons the model call for an orderly stop, which does not count as an interruption."""
    attempts.close_step(change, run)
    run.phase = "ready"
    change.save_run(run)


# Limits


def next_deadline(change: Change) -> int | None:
    """Returns the next time at which `advance` has work to do even if no input arrives."""
    run = change.state.active
    if run is None:
        return None
    deadlines: list[int | None]
    if run.is_overdue(change.now):
        deadlines = [delivery.report_deadline(change, call) for call in change.state.open_calls]
    else:
        is_paused = run.phase == "paused" and not summaries.is_due(change.state)
        deadlines = [run.deadline_ms, run.pause_deadline_ms if is_paused else None, *delivery.deadlines(change)]
    # A deadline that has passed waits for `change.needs_reports`, and not for the clock.
    return min((each for each in deadlines if each and each > change.now), default=None)


def _limit_error(change: Change, run: Run) -> KernelError | None:
    """Returns why the run may not make another model call, if it may not."""
    if message := admission.provider_refusal(change.state, change.env):
        return KernelError("forbidden", message, stage="run")
    return limits.steps_error(change.state, run) or limits.spending_error(change.state, run)
