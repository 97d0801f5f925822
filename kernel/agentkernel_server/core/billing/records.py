"""Writes exactly one usage record for each request to a provider.

Before a request is sent, a commit puts it in the session's `open_requests`. The commit that writes its record takes it
out. So a request that is still there when its model call is gone has been lost in a crash, and gets an estimate.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from agentkernel_protocol.payloads.usage import Outcome, Purpose
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.pricing import Pricing, pricing_of
from agentkernel_server.providers.types import Attempt
from agentkernel_server.store.usage import statements
from agentkernel_server.store.usage.statements import Cap, UsageRecord

STEP = "step"
"""The id of the model call for a run's step. A session has one at a time, and each summary has an id of its own."""


class Payer(NamedTuple):
    """What the records of one model call share."""

    run_id: str
    account: str
    agent: str
    purpose: Purpose

    @classmethod
    def of(cls, run: Run, purpose: Purpose = "step") -> "Payer":
        return cls(run.run_id, run.account, run.agent or "", purpose)


def open_request(change: Change, call_id: str, payer: Payer, config: ProviderConfig, estimate: Usage) -> None:
    """Call this again as the estimate grows. The next commit stores it."""
    change.state.row.stats.open_requests[call_id] = {
        "record": [*payer, config.profile or "", config.model],
        "pricing": list(pricing_of(config)),
        "usage": estimate.wire(),
        "time_ms": change.now,
    }


def withdraw_request(change: Change, call_id: str) -> bool:
    """For a model call that has no request in progress. Returns whether it had one on record."""
    return change.state.row.stats.open_requests.pop(call_id, None) is not None


def outcome_of(change: Change, attempt: Attempt) -> Outcome:
    assert attempt.outcome != "running"
    return "interrupted" if attempt.outcome == "cancelled" and change.env.draining else attempt.outcome


def record(change: Change, call_id: str, payer: Payer, attempt: Attempt) -> None:
    config = attempt.config
    withdraw_request(change, call_id)
    _release(change, call_id)
    _add(change, UsageRecord(*payer, config.profile or "", config.model, outcome_of(change, attempt), attempt.usage))
    change.attempts.append((change.usage[-1], attempt))


def close(change: Change, call_id: str, outcome: Outcome) -> UsageRecord | None:
    """For a model call that is over. If it leaves a request open, writes and returns an estimated record."""
    _release(change, call_id)
    if (request := change.state.row.stats.open_requests.pop(call_id, None)) is None:
        return None
    usage = Pricing(*request["pricing"]).priced(Usage.restore(request["usage"]), request["time_ms"])
    run_id, account, agent, purpose, profile, model = request["record"]
    _add(change, UsageRecord(run_id, account, agent, purpose, profile, model, outcome, usage))
    return change.usage[-1]


def close_lost_calls(change: Change, live_call_ids: Container[str]) -> None:
    """Closes the calls that an earlier process left behind, apart from the step that `loop.recover` closes."""
    stats, run = change.state.row.stats, change.state.active
    for call_id in dict.fromkeys((*stats.open_requests, *stats.reservations)):
        if call_id not in live_call_ids and not (call_id == STEP and run and run.phase == "model"):
            lost = close(change, call_id, "interrupted")
            if lost and run and run.run_id == lost.run_id:
                run.interruptions += 1


def reserve(change: Change, call_id: str, account: str, amount: Usage, caps: Sequence[Cap]) -> None:
    """The database decides. After the commit, the reservation is there only if every cap had room."""
    _release(change, call_id)
    change.state.row.stats.reservations.append(call_id)
    statements.reserve(change.transaction, change.now, call_id, account, amount, caps)


def _release(change: Change, call_id: str) -> None:
    if call_id in (reservations := change.state.row.stats.reservations):
        reservations.remove(call_id)
        statements.release(change.transaction, call_id)
        change.releases_reservation = True


def _add(change: Change, entry: UsageRecord) -> None:
    run = change.state.unfinished_run(entry.run_id)
    if run is None and entry.purpose == "summary":
        entry = entry._replace(run_id="")  # A run's total is final once it has ended, and must match its records.
    statements.add_record(change.transaction, change.now, entry)
    change.usage.append(entry)
    if not entry.usage.total_tokens:
        return
    stats, for_format_1 = change.state.row.stats, change.env.has_format_1_nodes
    stats.usage = entry.usage.added_to(stats.usage, for_format_1=for_format_1)
    if run:
        so_far = run.usage_by_model.get(entry.model, {})
        run.usage_by_model[entry.model] = entry.usage.added_to(so_far, for_format_1=for_format_1)
        change.save_run(run)
    else:
        change.transaction.outdates_summary = True
