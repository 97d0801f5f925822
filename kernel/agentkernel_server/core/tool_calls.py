"""Tool calls as durable jobs: who is given one, when it may be given again, and how it ends."""

from collections.abc import Iterator
from functools import partial

from agentkernel_protocol.approvals import ApprovalMode
from agentkernel_protocol.tools import CallCode
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.approval import MAX_OPEN_APPROVALS, Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.state.tool_call import Call, PoolKey, unknown_outcome_words
from agentkernel_server.model.messages import Block
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.util.clock import wall_ms
from agentkernel_server.util.ids import new_ordered_id

_MAX_CLAIM_DOUBLINGS = 6


def open_step(
    change: Change,
    run: Run,
    tool_uses: list[Block],
    refused: dict[str, str],
    admitted: dict[str, tuple[Tool, ApprovalMode]],
) -> None:
    run.phase = "waiting"
    run.call_ids = [use["id"] for use in tool_uses]
    run.tool_calls_made += len(tool_uses)
    for use in tool_uses:
        call = Call(use["id"], run.run_id, use["name"], use["input"], created_ms=change.now, active_ms=change.now)
        change.state.calls[call.call_id] = call
        change.save_call(call)
        if call.call_id in refused:
            settle(change, call, refused[call.call_id], is_error=True, code="not_run")
            continue
        tool, approval = admitted[call.call_id]
        call.bind_tool(tool)
        if approval != "never":
            _await_approval(change, run, call, approval)
        elif call.builtin:
            change.calls_builtins = True
            _request(change, call, None)


def _await_approval(change: Change, run: Run, call: Call, mode: ApprovalMode) -> None:
    if len(change.state.approvals) >= MAX_OPEN_APPROVALS:
        words = f"The tool was not run, because {MAX_OPEN_APPROVALS} approvals are open already; cancel some."
        settle(change, call, words, is_error=True, code="not_run")
        return
    call.state, call.approval_id = "awaiting_approval", new_ordered_id("apr")
    approval = Approval(
        call.approval_id, call.call_id, mode, "pending", call.tool_name, call.input, run.metadata, change.now
    )
    change.set_approval(approval, "committed" if mode == "blocking" else "pending")
    if mode == "deferred":
        words = (
            f"The tool has not run: it needs approval. The approval's id is {call.approval_id}. "
            "Ask for a decision with approval_commit, and once it is granted make the call with approval_redeem."
        )
        settle(change, call, words, is_error=False, code="not_run")


def _for_executors(change: Change) -> list[Call]:
    """Waiting for a decision, or for a child agent, uses up no timeout."""
    return [call for call in change.state.calls.values() if call.is_for_an_executor]


def dispatch_calls(change: Change) -> None:
    """Applies the clock and the present executors to each open call."""
    executors, grace_ms = change.services.executors, change.services.settings.tool_grace * 1000
    for call in _for_executors(change):
        if call.timeout_ms and change.now >= _timeout_deadline(change, call):
            abandon(change, call, f"it timed out after {call.timeout_ms} ms")
            continue
        has_executor = _may_deliver(change, call) and not _is_out_of_time(change, call) and _deliver(change, call)
        if has_executor or executors.holder(call.call_id):
            _unheld_since(change).pop(call.call_id, None)
        elif (
            not call.timeout_ms and change.now >= _unheld_since(change).setdefault(call.call_id, change.now) + grace_ms
        ):
            abandon(change, call, f"no executor was connected for {grace_ms / 1000:g} s")


def has_missed_an_executor(change: Change) -> bool:
    """After a commit, during which one may have come that nobody could yet know was wanted."""
    executors = change.services.executors
    if change.services.draining:
        return False
    for call in _for_executors(change):
        if call.state == "pending" and not _is_out_of_time(change, call):
            candidates, _ = executors.candidates(change.address, call)
            if not all(executors.pacing.is_waiting(peer, change.address) for peer in candidates):
                return True
    return False


def deadlines(change: Change) -> Iterator[int]:
    for call in _for_executors(change):
        if call.timeout_ms:
            yield _timeout_deadline(change, call)
        if call.call_id in _unheld_since(change):
            yield _unheld_since(change)[call.call_id] + round(change.services.settings.tool_grace * 1000)
        if call.state == "delivered" and call.delivery == "ack":
            yield _next_claim_check(change, call)


def report_deadline(change: Change, call: Call) -> int:
    """Until when an executor may still bring a result that an outage kept from the kernel, or 0."""
    executors, outage_ms = change.services.executors, change.outage_ms
    if executors.holder(call.call_id) is None:
        outage_ms = max(outage_ms, wall_ms(executors.cut_off_at))
    if not (call.is_for_an_executor and call.may_have_run and call.created_ms <= outage_ms):
        return 0
    return outage_ms + round(change.services.settings.reconnect_seconds * 1000)


def wait_only_for_reports(change: Change) -> bool:
    """For a run that is out of time. Returns whether a result may still come, and if so ends the other calls."""
    open_calls = change.state.open_calls
    others = [call for call in open_calls if change.now >= report_deadline(change, call)]
    if len(others) == len(open_calls):
        return False
    for call in others:
        abandon(change, call, "the run was stopped")
    return True


def _timeout_deadline(change: Change, call: Call) -> int:
    return max(call.active_ms + call.timeout_ms, report_deadline(change, call))


def _is_out_of_time(change: Change, call: Call) -> bool:
    """Such a call is open only to wait for a report, and must not start anywhere else."""
    run = change.state.active
    if run is not None and run.deadline_ms is not None and change.now >= run.deadline_ms:
        return True
    return bool(call.timeout_ms) and change.now >= call.active_ms + call.timeout_ms


def _unheld_since(change: Change) -> dict[str, int]:
    """Not stored: after a restart, executors get a whole grace period to come back."""
    since: dict[str, int] = change.state.derived.setdefault("unheld_since", {})
    return since


def _claim_ms(change: Change) -> int:
    return max(round(change.services.settings.claim_seconds * 1000), 1)


def _next_claim_check(change: Change, call: Call) -> int:
    """A call that stays with its executor is looked at again after each `claim_seconds`."""
    periods = max(change.now - call.delivered_ms, 0) // _claim_ms(change) + 1
    return call.delivered_ms + periods * _claim_ms(change)


def _may_deliver(change: Change, call: Call) -> bool:
    """The rule behind "no tool runs twice"."""
    if call.state == "pending":
        return True
    abandoned = change.services.executors.holder(call.call_id) is None
    if call.delivery == "ack":
        return call.state == "delivered" and (abandoned or change.now >= call.delivered_ms + _claim_ms(change))
    return call.delivery == "idempotent" and abandoned


def _may_send_again(change: Change, call: Call, executor: Client) -> bool:
    """To an executor that has the request already. A busy one keeps it until it has a slot; an idle one dropped it."""
    wait_ms = _claim_ms(change) << min(call.attempt - 1, _MAX_CLAIM_DOUBLINGS)
    return change.now >= call.delivered_ms + wait_ms and change.services.executors.is_idle(executor, _claim_ms(change))


def _deliver(change: Change, call: Call) -> bool:
    """Returns whether the call has an executor, which may first have to read what it was sent before."""
    executors = change.services.executors
    candidates, delivery = executors.candidates(change.address, call)
    if change.services.draining or not candidates:
        executors.release(call.call_id)
        if call.attempt == 0:
            _request(change, call, None)
        elif call.state != "pending":
            call.state = "pending"
            change.save_call(call)
        return False
    if executors.holder(call.call_id) and delivery == call.delivery:
        recipients = executors.recipients(call.call_id)
        candidates = [peer for peer in candidates if peer not in recipients or _may_send_again(change, call, peer)]
    executor = executors.choose(candidates, call.call_id)
    if executor is None:
        executors.pacing.wait(candidates, change.address)
        return True
    # If an earlier delivery asked for a claim and this one does not, that claim must never be granted.
    call.claim_id = "" if call.attempt and call.delivery == "ack" != delivery else None
    call.state, call.delivery, call.delivered_ms = "delivered", delivery, change.now
    call.may_have_run = delivery != "ack"
    is_new = executor not in executors.recipients(call.call_id)
    change.undo.append(
        partial(executors.take_back, executor, call.call_id) if is_new else partial(executors.release, call.call_id)
    )
    # At once, so that the step's other calls, and other sessions', see how busy the executor is.
    executors.hold(executor, change.address, call.call_id, has_request=False, is_running=call.may_have_run)
    _request(change, call, executor)
    return True


def _request(change: Change, call: Call, executor: Client | None) -> None:
    run = change.state.active
    assert run is not None
    call.attempt += 1
    change.save_call(call)
    span_id = change.services.observer.parent_span_id(run, call.call_id)
    payload = {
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
    frame = change.emit_for_call("tool.call.request", payload, [executor] if executor else [])
    if executor is not None:
        end_reservation = change.services.executors.pacing.reserve(executor, len(frame))
        change.then(end_reservation)
        change.undo.append(end_reservation)


def claim(change: Change, call: Call, peer: Client, claim_id: str) -> bool:
    if call.claim_id not in (None, claim_id):
        return False
    call.state, call.claim_id = "claimed", claim_id
    _taken_up(change, call, peer)
    return True


def progress(change: Change, call: Call, peer: Client, value: object) -> None:
    if call.delivery == "ack" and call.claim_id is None:
        # Someone is running it without having claimed it, so nobody else may.
        call.state, call.claim_id = "claimed", ""
    elif call.state == "pending":
        call.state = "delivered"
    call.active_ms = change.now
    _taken_up(change, call, peer)
    payload = {"call_id": call.call_id, "tool_name": call.tool_name, "progress": value}
    change.emit("tool.call.progress", payload, change.state.active)


def _taken_up(change: Change, call: Call, peer: Client) -> None:
    call.may_have_run = True
    change.save_call(call)
    change.services.executors.hold(peer, change.address, call.call_id)


def settle(
    change: Change,
    call: Call,
    result: str,
    *,
    is_error: bool,
    images: list[Block] | None = None,
    code: CallCode | None = None,
) -> None:
    call.state, call.result, call.is_error, call.images, call.code = "settled", result, is_error, images or [], code
    change.save_call(call)
    _unheld_since(change).pop(call.call_id, None)
    change.then(partial(change.services.executors.forget, call.call_id))
    payload = {"tool_name": call.tool_name, "call_id": call.call_id} | call.outcome()
    change.emit("tool.call.result", payload, change.state.active, call)


def cancel_other_executors(change: Change, call: Call, reporter: Client) -> None:
    """For a call that the reporter's result is about to settle."""
    if others := [peer for peer in change.services.executors.recipients(call.call_id) if peer is not reporter]:
        change.emit_for_call("tool.call.cancelled", {"call_id": call.call_id}, others)


def abandon(change: Change, call: Call, why: str) -> None:
    """Settles a call that has no result, and tells the model whether it may have had its effect."""
    if call.state == "awaiting_approval":
        change.set_approval(change.state.approvals[call.approval_id], "cancelled")
    if call.attempt:
        recipients = change.services.executors.recipients(call.call_id)
        change.emit_for_call("tool.call.cancelled", {"call_id": call.call_id}, recipients)
    if call.may_have_run:
        settle(change, call, unknown_outcome_words(why), is_error=True, code="outcome_unknown")
    else:
        settle(change, call, f"The tool was not run, because {why}.", is_error=True, code="not_run")


def record_results(change: Change, run: Run) -> None:
    state = change.state
    change.append("user", [call.result_block() for call in state.calls.values()], run)
    state.calls = {}
    change.repeats.forget_inputs()
    run.phase, run.call_ids = "ready", []
    change.save_run(run)
