"""Checks the bill of a round against the scripted model's own count."""

import contextlib
from operator import itemgetter

from tests.harness import eventually
from tests.system.durability import bill
from tests.system.durability.chaos.provider import FALLBACK, PRICES, account_of


def exercised(records):
    for record in records:
        yield f"records {record['outcome']}"
        if record["model"] == FALLBACK:
            yield "records of the fallback"
        if record["purpose"] == "summary":
            yield "records of summaries"
        if record["session_id"] is None:
            yield "records of deleted sessions"


async def audit(backend, biller, requests, stops, faults, counts):
    """`stops` counts each account's cancels and deletes, and `faults` the faults that can stop a model call."""

    async def is_settled():
        budgets = [await backend.call("budget.get", account=account) for account in {*map(account_of, requests)}]
        return not any(budget["reserved"]["tokens"] for budget in budgets)

    # A summary whose client lost its connection may still be running. A reservation that stays is counted below.
    with contextlib.suppress(TimeoutError):
        await eventually(is_settled)
    counts.update(await biller.audit(backend, PRICES))
    served, billed = bill.grouped(requests, account_of), bill.grouped(biller.seen, itemgetter("account"))
    for account in {*served, *billed}:
        # An account has at most two calls at once: a run's and a requested summary, or those of two sessions.
        counts.update(bill.match(served[account], billed[account], max_stopped=stops[account] + 2 * faults))
