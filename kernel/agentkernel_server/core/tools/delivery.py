"""Delivers tool calls to executors, and times them out. `_may_deliver` and `_candidates` let no call run twice."""

from collections.abc import Iterator

from agentkernel_protocol import typed_events as events
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import DeliverCall, Executor, ReleaseCall, WaitForExecutor
from agentkernel_server.core.environment import ExecutorTable
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import Delivery
from agentkernel_server.core.state.tool_call import NO_CLAIMS, Call, PoolKey
from agentkernel_server.core.tools import tool_calls

_MAX_CLAIM_DOUBLINGS = 6


def dispatch_calls(change: Change) -> None:
    """Delivers each open call that may be delivered, and abandons each call whose time is up."""
    unheld_since, grace_ms = change.state.unheld_since, _grace_ms(change)
    for call in _calls_for_executors(change):
        if call.external and call.state == "pending" and not is_out_of_time(change, call):
            emit_request(change, call, None)
            tool_calls.detach(change, call, None, call.timeout_ms)
        if call.timeout_ms and _has_missed(change, call, _timeout_deadline(change, call)):
            tool_calls.abandon(change, call, f"it timed out after {call.timeout_ms} ms")
            continue
        if call.state == "detached":
            continue
        has_executor = _may_deliver(change, call) and not is_out_of_time(change, call) and _deliver(change, call)
        if has_executor or change.env.executors.holder(call.call_id):
            unheld_since.pop(call.call_id, None)
        elif not call.timeout_ms and _has_missed(
            change, call, unheld_since.setdefault(call.call_id, change.now) + grace_ms
        ):
            who = "its executor was disconnected" if call.may_have_run else "no executor was connected"
            tool_calls.abandon(change, call, f"{who} for {grace_ms / 1000:g} s")


def _may_deliver(change: Change, call: Call) -> bool:
    """A plain call is delivered once, an `ack` call until it is claimed, and an `idempotent` call until it is settled.

    `call.state` is committed before the request is sent, so this rule also holds across a crash.
    """
    if call.state == "pending":
        return True
    has_no_holder = change.env.executors.holder(call.call_id) is None
    if call.delivery == "ack":
        return call.state == "delivered" and (has_no_holder or change.now >= call.delivered_ms + _claim_ms(change))
    return call.delivery == "idempotent" and has_no_holder


def _candidates(change: Change, call: Call) -> tuple[list[Executor], Delivery]:
    """A call that may have run, even if it is pending again, goes only to executors that all say it is idempotent."""
    candidates, delivery = change.env.executors.candidates(change.address, call)
    return [] if call.may_have_run and delivery != "idempotent" else candidates, delivery


def _deliver(change: Change, call: Call) -> bool:
    """Returns whether the call has an executor. The call stays pending if that executor has too much to read."""
    executors = change.env.executors
    candidates, delivery = _candidates(change, call)
    if change.env.draining or not candidates:
        change.assign(ReleaseCall(call.call_id))
        if call.attempt == 0:
            emit_request(change, call, None)
        elif call.state != "pending":
            call.state = "pending"
            change.save_call(call)
        return False
    recipients = executors.recipients(call.call_id)
    if executors.holder(call.call_id) and delivery == call.delivery:
        candidates = [each for each in candidates if each not in recipients or _may_send_again(change, call, each)]
    executor = executors.choose(candidates, call.call_id)
    if executor is None:
        change.assign(WaitForExecutor(candidates))
        return True
    # If an earlier delivery asked for a claim and this one does not, that claim must never be granted.
    call.claim_id = NO_CLAIMS if call.attempt and call.delivery == "ack" and delivery != "ack" else None
    call.state, call.delivery, call.delivered_ms = "delivered", delivery, change.now
    call.may_have_run = delivery != "ack"
    size = emit_request(change, call, executor)
    change.assign(DeliverCall(executor, call.call_id, call.may_have_run, executor in recipients, size))
    return True


def _may_send_again(change: Change, call: Call, executor: Executor) -> bool:
    """A busy executor keeps a request until it has a free slot. An idle one that has not claimed it has lost it."""
    wait_ms = _claim_ms(change) << min(call.attempt - 1, _MAX_CLAIM_DOUBLINGS)
    return change.now >= call.delivered_ms + wait_ms and change.env.executors.is_idle(executor, _claim_ms(change))


def emit_request(change: Change, call: Call, executor: Executor | None) -> int:
    """Returns the request's size. With no executor, subscribers still observe the call."""
    run = change.state.active
    assert run is not None
    call.attempt += 1
    change.save_call(call)
    span_id = change.env.observer.parent_span_id(run, call.call_id)
    payload: events.ToolCallRequest = {
        "tool_name": call.tool_name,
        "call_id": call.call_id,
        "input": call.input,
        "timeout_ms": call.timeout_ms,
        "attempt": call.attempt,
        "run_metadata": run.metadata,
        "session_metadata": change.state.settings.metadata,
        "tool_session_id": PoolKey.of(change.address, call).session_id,
        "ack": call.delivery == "ack",
        "traceparent": f"00-{run.trace_id}-{span_id}-{run.trace_flags}",
    }
    if call.external:
        payload["external"] = True
    return change.emit_for_call(events.TOOL_CALL_REQUEST(payload), [executor] if executor else [])


def pending_calls(change: Change) -> list[Call]:
    """Returns the calls that could be delivered now."""
    return [
        call
        for call in (() if change.env.draining else _calls_for_executors(change))
        if call.state == "pending" and not is_out_of_time(change, call) and _candidates(change, call)[0]
    ]


def _calls_for_executors(change: Change) -> list[Call]:
    """Leaves out built-in calls and those that wait for approval or for a hook, which have no timeout."""
    screened = change.state.screened_calls
    return [call for call in change.state.calls.values() if call.is_for_an_executor and call.call_id not in screened]


# Deadlines


def deadlines(change: Change) -> Iterator[int]:
    for call in _calls_for_executors(change):
        if call.timeout_ms:
            yield _timeout_deadline(change, call)
        if (since := change.state.unheld_since.get(call.call_id)) is not None:
            yield since + _grace_ms(change)
        if call.state == "delivered" and call.delivery == "ack":
            # An unclaimed call is looked at again after each `claim_seconds`.
            periods = max(change.now - call.delivered_ms, 0) // _claim_ms(change) + 1
            yield call.delivered_ms + periods * _claim_ms(change)


def report_deadline(change: Change, call: Call) -> int:
    """Returns until when an executor may still report a result that an outage delayed, or 0."""
    executors, outage_ms = change.env.executors, change.outage_ms
    if executors.holder(call.call_id) is None:
        outage_ms = max(outage_ms, executors.disconnected_ms)
    if not (call.is_for_an_executor and call.may_have_run and call.created_ms <= outage_ms):
        return 0
    return outage_ms + round(change.env.settings.reconnect_seconds * 1000)


def _has_missed(change: Change, call: Call, deadline_ms: int) -> bool:
    """A report that arrived in time may still wait in a queue, so a call that may have run does not end before it."""
    if change.now < deadline_ms:
        return False
    waits = call.is_for_an_executor and call.may_have_run and change.env.settings.reconnect_seconds > 0
    if waits and change.reports_applied_ms < deadline_ms:
        change.needs_reports = True
        return False
    return True


def reporters(state: SessionState, executors: ExecutorTable) -> set[Executor]:
    """Returns the connections that are known to report on the open calls."""
    answering = {client for each in state.answering_clients if (client := each())}
    return answering.union(*(executors.recipients(call.call_id) for call in state.open_calls))


def wait_for_delayed_results(change: Change, run_deadline_ms: int) -> bool:
    """For an overdue run. If a delayed result may still arrive, abandons the other calls and returns True."""
    open_calls = change.state.open_calls
    others = [
        call for call in open_calls if _has_missed(change, call, max(run_deadline_ms, report_deadline(change, call)))
    ]
    if len(others) == len(open_calls):
        return False
    for call in others:
        tool_calls.abandon(change, call, "the run was stopped")
    return True


def _timeout_deadline(change: Change, call: Call) -> int:
    return max(call.active_ms + call.timeout_ms, report_deadline(change, call))


def is_out_of_time(change: Change, call: Call) -> bool:
    """A call that is out of time stays open only to receive a delayed result, and must not be delivered again."""
    run = change.state.active
    if run is not None and run.is_overdue(change.now):
        return True
    return bool(call.timeout_ms) and change.now >= call.active_ms + call.timeout_ms


def _grace_ms(change: Change) -> int:
    return round(change.env.settings.tool_grace * 1000)


def _claim_ms(change: Change) -> int:
    return max(round(change.env.settings.claim_seconds * 1000), 1)
