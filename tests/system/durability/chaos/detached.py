"""Answers detached calls, which it learns of only from the feed. `ask` is detached by its executor, `pick` at once."""

import asyncio
from collections import Counter, defaultdict

from tests.system.durability.checks import ENDINGS
from tests.system.durability.screening import MARK, MASK

VIOLATIONS = ("detached calls lost", "detached calls delivered again", "feed items missed or repeated")
_IN_THE_FEED = (*ENDINGS, "run.paused", "tool.call.detached")


class Answerer:
    def __init__(self, backend, rng, screened):
        self._backend, self._chance, self._screened = backend, rng, screened
        self._cursor = None
        self.items = defaultdict(list)
        """The feed's items for each session."""
        self.counts = Counter()

    async def pull(self, wait_ms=0):
        """Returns the items that are new since the last call."""
        items, page = [], {"has_more": True}
        while page["has_more"]:
            page = await self._backend.call("feed.pull", cursor=self._cursor, wait_ms=wait_ms)
            self._cursor = page["next_cursor"]
            items += page["items"]
            for item in page["items"]:
                self.items[item["session_id"]].append(item)
        return items

    async def follow(self):
        async with asyncio.TaskGroup() as answers:
            while True:
                for item in await self.pull(wait_ms=1000):
                    if item["type"] == "tool.call.detached":
                        answers.create_task(self._answer(item))

    async def _answer(self, item):
        # Some wait longer than `tool_grace`, which must not apply to them.
        await asyncio.sleep(self._chance.choice([0, 0, self._chance.uniform(0, 1)]))
        result = _answer_to(item["call_id"]) + f" {MARK}" * (item["session_id"] in self._screened)
        answer = await self._backend.call("tool.execute.result", call_id=item["call_id"], result=result)
        self.counts["detached calls answered"] += answer["accepted"]


def _answer_to(call_id):
    return f"The answer to {call_id}"


def audit(stored, items, counts):
    """A detached call ends once: with its own answer, or because its run was cancelled."""
    cancelled = {run["run_id"] for run in stored.runs if run["status"] == "cancelled"}
    runs, results = {}, defaultdict(list)
    for event in stored.log:
        kind, call_id = event["event_type"], event["payload"].get("call_id")
        if kind in ("tool.call.request", "tool.call.detached"):
            counts["detached calls delivered again"] += call_id in runs
        if kind == "tool.call.detached":
            runs[call_id] = event["run_id"]
        elif kind == "tool.call.result":
            results[call_id].append(event["payload"]["result"].removesuffix(f" {MASK}"))
    for call_id, run_id in runs.items():
        is_right = results[call_id] == [_answer_to(call_id)] or (run_id in cancelled and len(results[call_id]) == 1)
        counts["detached calls"] += 1
        counts["detached calls lost"] += not is_right

    logged = [(each["event_type"], each["run_id"]) for each in stored.log if each["event_type"] in _IN_THE_FEED]
    fed = [(item["type"], item["run_id"]) for item in items]
    counts["feed items"] += len(fed)
    counts["feed items missed or repeated"] += fed != logged
