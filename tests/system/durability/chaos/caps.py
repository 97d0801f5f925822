"""Accounts that spend until their caps refuse them."""

import asyncio
import itertools
from collections import Counter
from decimal import Decimal

from tests.system.durability.chaos.users import Customer, start_run
from tests.system.durability.checks import pages

VIOLATIONS = ("caps passed by more than a request", "runs refused under their cap")
# More than any reply to these accounts has, so a reservation covers its request.
_MAX_TOKENS = 400
# Each allows a few requests, and two at once.
_ALLOWANCES = {"max_tokens": 1000, "max_cost_usd": Decimal("0.01")}


class Spender(Customer):
    """Two sessions of an account send until both are refused. The cap is then doubled, and both retry and go on."""

    def __init__(self, backend, rng):
        super().__init__(rng)
        self._backend = backend
        self._refused = set()
        self.counts = Counter()

    async def talk(self):
        for number in itertools.count():
            account, unit = f"c{number}", self.rng.choice(list(_ALLOWANCES))
            sessions = [self._backend.session(f"{account}-{letter}") for letter in "ab"]
            for session in sessions:
                await self.join_account(session, account, max_tokens=_MAX_TOKENS)
            for stage in (1, 2):
                cap = stage * _ALLOWANCES[unit]
                limit = {unit: cap if unit == "max_tokens" else float(cap)}
                await self._backend.call("budget.set", account=account, **limit)
                await asyncio.gather(*(self._spend(session, account, unit, cap, stage) for session in sessions))
                await self._check_overrun(account, unit, cap)
                if self.is_leaving:
                    return

    async def _spend(self, session, account, unit, cap, stage):
        # Far more than the cap allows, so that a cap that never refuses is counted rather than waited for.
        for number in range(20):
            key = f"{stage}-{number}"
            if session.id in self._refused:
                self._refused.remove(session.id)
                run_id = await start_run(session, "session.retry", idempotency_key=key)
                self.counts["runs retried under a raised cap"] += 1
            else:
                run_id = await start_run(session, message="Spend", idempotency_key=key)
            if (await session.end_of(run_id)).get("code") == "budget_exceeded":
                self._refused.add(session.id)
                self.counts["runs refused at a cap"] += 1
                self.counts["runs refused under their cap"] += sum(await self._amounts(account, unit)) < cap
                return
            await self.wait_a_moment()

    async def _check_overrun(self, account, unit, cap):
        # A request that a crash stopped is billed even if it had no reservation yet, and so was never sent.
        amounts = await self._amounts(account, unit, without=("interrupted", "cancelled"))
        self.counts["caps passed by more than a request"] += sum(amounts) - max(amounts, default=0) >= cap

    async def _amounts(self, account, unit, without=()):
        records = await pages(self._backend, "usage.list", "records", "cursor", None, account=account)
        usages = [record["usage"] for record in records if record["outcome"] not in without]
        if unit == "max_tokens":
            return [usage["input_tokens"] + usage["output_tokens"] for usage in usages]
        return [Decimal(str(usage["cost_usd"])) for usage in usages]
