"""A billing job that follows `usage.list`, and checks every total that the kernel reports against the records."""

import asyncio
from collections import Counter
from operator import itemgetter

from tests.system.durability import bill
from tests.system.durability.checks import pages

_GROUP_KEYS = {
    "account": itemgetter("account"),
    "agent": lambda record: record["agent"] or "",
    "model": itemgetter("model"),
    "day": lambda record: record["time"][:10],
}


class Biller:
    def __init__(self):
        self.seen = []
        self._cursor = None

    async def pull(self, client):
        """Returns the records that are new since the last call."""
        known = len(self.seen)
        while True:
            page = await client.call("usage.list", cursor=self._cursor, limit=50)
            self.seen += page["records"]
            self._cursor = page["next_cursor"]
            if not page["has_more"]:
                return self.seen[known:]

    async def follow(self, client):
        while True:
            await self.pull(client)
            await asyncio.sleep(0.05)

    async def audit(self, client, prices):
        """Returns counters. No model call may be in progress."""
        await self.pull(client)
        records = await pages(client, "usage.list", "records", "cursor", None)
        counts = Counter()
        counts["records that the biller saw wrongly"] = bill.seen_wrongly(self.seen, records)
        counts["records priced wrongly"] = sum(not bill.is_priced_right(record, prices) for record in records)

        agreements = []
        for group_by, key in _GROUP_KEYS.items():
            own, groups = bill.grouped(records, key), (await client.call("usage.summary", group_by=group_by))["groups"]
            agreements.append({each["key"]: each["requests"] for each in groups} == Counter(map(key, records)))
            agreements += [bill.is_total(each["usage"], own[each["key"]]) for each in groups]
        of_run = bill.grouped(records, itemgetter("run_id"))
        for run in await pages(client, "run.list", "runs", "cursor", None, limit=1000):
            agreements.append(bill.is_total(run["usage"], of_run[run["run_id"]]))
        for account, own in bill.grouped(records, itemgetter("account")).items():
            budget = await client.call("budget.get", account=account)
            tokens = sum(each["usage"]["input_tokens"] + each["usage"]["output_tokens"] for each in own)
            agreements.append(budget["spent"]["tokens"] == tokens)
            counts["reservations left"] += any(budget["reserved"].values())
        counts["totals that differ from the records"] = agreements.count(False)
        return counts
