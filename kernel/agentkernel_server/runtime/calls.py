"""Tool calls as durable jobs: who is given one, when it may be given again, and how it ends."""

from collections.abc import Iterator
from functools import partial

from agentkernel_protocol.approvals import ApprovalMode
from agentkernel_protocol.tools import CallCode
from agentkernel_server.conversation import Block
from agentkernel_server.ids import new_ordered_id
from agentkernel_server.runtime.approvals import MOST_OPEN, Approval
from agentkernel_server.runtime.change import Change
from agentkernel_server.runtime.executors import PoolKey
from agentkernel_server.runtime.hub import Peer
from agentkernel_server.runtime.runs import Run
from agentkernel_server.runtime.tools import Call, Tool, unknown_outcome_words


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
        call.take_terms_of(tool)
        if approval != "never":
            _await_approval(change, run, call, approval)
        elif call.builtin:
            change.calls_builtins = True
            _request(change, call, None)


def _await_approval(change: Change, run: Run, call: Call, mode: ApprovalMode) -> None:
    if len(change.state.approvals) >= MOST_OPEN:
        words = f"The tool was not run, because {MOST_OPEN} approvals are open already; cancel some."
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


def tend(change: Change) -> None:
    """Applies the clock and the present executors to each open call."""
    executors, grace_ms = change.services.executors, change.services.settings.tool_grace * 1000
    for call in _for_executors(change):
        if call.timeout_ms and change.now >= call.active_ms + call.timeout_ms:
            give_up(change, call, f"it timed out after {call.timeout_ms} ms")
            continue
        if _may_hand_over(change, call):
            _hand_over(change, call)
        if executors.holder(call.call_id):
            _unheld_since(change).pop(call.call_id, None)
        elif (
            not call.timeout_ms and change.now >= _unheld_since(change).setdefault(call.call_id, change.now) + grace_ms
        ):
            give_up(change, call, f"no executor was connected for {grace_ms / 1000:g} s")


def has_missed_an_executor(change: Change) -> bool:
    """After a commit, during which one may have come that nobody could yet know was wanted."""
    services = change.services
    return not services.draining and any(
        call.state == "pending" and services.executors.choose(change.address, call) for call in _for_executors(change)
    )


def deadlines(change: Change) -> Iterator[int]:
    for call in _for_executors(change):
        if call.timeout_ms:
            yield call.active_ms + call.timeout_ms
        if call.call_id in _unheld_since(change):
            yield _unheld_since(change)[call.call_id] + round(change.services.settings.tool_grace * 1000)
        if call.state == "delivered" and call.delivery == "ack":
            yield _claim_deadline(change, call)


def _unheld_since(change: Change) -> dict[str, int]:
    """Not stored: after a restart, executors get a whole grace period to come back."""
    since: dict[str, int] = change.state.derived.setdefault("unheld_since", {})
    return since


def _claim_deadline(change: Change, call: Call) -> int:
    return call.delivered_ms + round(change.services.settings.claim_seconds * 1000)


def _may_hand_over(change: Change, call: Call) -> bool:
    """The rule behind "no tool runs twice"."""
    if call.state == "pending":
        return True
    abandoned = change.services.executors.holder(call.call_id) is None
    if call.delivery == "ack":
        return call.state == "delivered" and (abandoned or change.now >= _claim_deadline(change, call))
    return call.delivery == "idempotent" and abandoned


def _hand_over(change: Change, call: Call) -> None:
    executors = change.services.executors
    choice = None if change.services.draining else executors.choose(change.address, call)
    if choice is None:
        executors.release(call.call_id)
        if call.attempt == 0:
            _request(change, call, None)
        elif call.state != "pending":
            call.state = "pending"
            change.save_call(call)
        return
    executor, delivery = choice
    # If an earlier delivery asked for a claim and this one does not, that claim must never be granted.
    call.claim_id = "" if call.attempt and call.delivery == "ack" != delivery else None
    call.state, call.delivery, call.delivered_ms = "delivered", delivery, change.now
    call.may_have_run = delivery != "ack"
    # At once, so that the step's other calls, and other sessions', see how busy the executor is.
    executors.hold(executor, change.address, call.call_id, has_request=False)
    change.undo.append(partial(executors.release, call.call_id))
    _request(change, call, executor)


def _request(change: Change, call: Call, executor: Peer | None) -> None:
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
    change.emit_for_executor("tool.call.request", payload, executor)


def claim(change: Change, call: Call, peer: Peer, claim_id: str) -> bool:
    if call.claim_id not in (None, claim_id):
        return False
    call.state, call.claim_id = "claimed", claim_id
    _taken_up(change, call, peer)
    return True


def progress(change: Change, call: Call, peer: Peer, value: object) -> None:
    if call.delivery == "ack" and call.claim_id is None:
        # Someone is running it without having claimed it, so nobody else may.
        call.state, call.claim_id = "claimed", ""
    elif call.state == "pending":
        call.state = "delivered"
    call.active_ms = change.now
    _taken_up(change, call, peer)
    payload = {"call_id": call.call_id, "tool_name": call.tool_name, "progress": value}
    change.emit("tool.call.progress", payload, change.state.active)


def _taken_up(change: Change, call: Call, peer: Peer) -> None:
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
    change.then(partial(change.services.executors.release, call.call_id))
    payload = {"tool_name": call.tool_name, "call_id": call.call_id} | call.outcome()
    change.emit("tool.call.result", payload, change.state.active, call)


def give_up(change: Change, call: Call, why: str) -> None:
    """Settles a call that has no result, and tells the model whether it may have had its effect."""
    if call.state == "awaiting_approval":
        change.set_approval(change.state.approvals[call.approval_id], "cancelled")
    if call.attempt:
        holder = change.services.executors.holder(call.call_id)
        change.emit_for_executor("tool.call.cancelled", {"call_id": call.call_id}, holder)
    if call.may_have_run:
        settle(change, call, unknown_outcome_words(why), is_error=True, code="outcome_unknown")
    else:
        settle(change, call, f"The tool was not run, because {why}.", is_error=True, code="not_run")


def record_results(change: Change, run: Run) -> None:
    state = change.state
    change.append("user", [call.result_block() for call in state.calls.values()], run)
    state.calls = {}
    run.phase, run.call_ids = "ready", []
    change.save_run(run)
