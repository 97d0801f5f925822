"""A summary equals a plain sum of the records, however many of them have been totalled."""

import random
from collections import defaultdict
from datetime import UTC, datetime

from agentkernel_server.model.usage import COUNTS
from agentkernel_server.store.open import opened_store
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.store.usage import totals
from tests.store.usage_records import Record, store_records

HOUR, DAY = 3_600_000, 86_400_000
MONTH_STARTS = [
    int(datetime(*month, 1, tzinfo=UTC).timestamp()) * 1000 for month in ((2023, 12), (2024, 1), (2024, 2), (2024, 3))
]
NAMES = ["", "*", "a", "a:b", "ab", "B", "z", "é", "😀"]


def random_time(draw):
    """Most times are on or beside the start of an hour, a day or a month, where a record could count twice."""
    offset = draw.choice([0, 0, -1, 1, 14]) * DAY + draw.choice([0, 0, -1, 1, 12]) * HOUR
    return draw.choice(MONTH_STARTS) + offset + draw.choice([0, 0, -1, 1, draw.randrange(HOUR)])


def random_record(draw):
    names = draw.choice(NAMES), draw.choice(NAMES[:4]), draw.choice(NAMES[4:])
    cost = None if draw.random() < 0.03 else draw.randrange(10**10)
    return Record(random_time(draw), *names, *draw.sample(range(10**6), 5), int(draw.random() < 0.03), cost)


def random_summary(draw, tenant):
    since, until = sorted([random_time(draw), random_time(draw)])
    return totals.Summary(
        tenant,
        draw.choice(["account", "agent", "model", "day"]),
        draw.choice([None, None, draw.choice([*NAMES, "unknown"])]),
        draw.choice([0, since, since]),
        draw.choice([totals.END_OF_TIME, until, until]),
    )


def plain_sum(records, summary):
    groups = defaultdict(list)
    for record in records:
        if summary.since <= record.time_ms < summary.until and summary.account in (None, record.account):
            day = datetime.fromtimestamp(record.time_ms // 1000, UTC).date().isoformat()
            groups[day if summary.group_by == "day" else getattr(record, summary.group_by)].append(record)
    return [group_of(key, groups[key]) for key in sorted(groups)]


def group_of(key, records):
    known = sum(record.cost or 0 for record in records) / 10**9
    usage = {name: sum(getattr(record, name) for record in records) for name in COUNTS}
    usage["estimated"] = any(record.estimated for record in records)
    usage["cost_usd"] = None if any(record.cost is None for record in records) else known
    return {"key": key, "usage": usage, "requests": len(records), "known_cost_usd": known}


async def all_pages(database, summary, limit):
    groups, after = await summary.page(database, None, limit)
    while after is not None:
        page, following = await summary.page(database, after, limit)
        assert following is None or following > after
        groups, after = groups + page, following
    return groups


async def add_to_totals(database, tenant, through):
    transaction = Transaction(tenant)
    for sql, values in totals.batch_statements(tenant, through):
        transaction.add(sql, *values, flag="tenant_lock")
    await database.commit(transaction)


async def check_summaries_equal_plain_sums(database):
    draw = random.Random(1)
    for tenant in ("first", "second"):
        records = [random_record(draw) for _ in range(300)]
        await store_records(database, tenant, records)
        # 5 after 150 is a slow node's batch, which another node has already added.
        for through in (None, 4, 150, 5, 297, 300):
            if through is not None:
                await add_to_totals(database, tenant, through)
            for _ in range(40):
                summary, limit = random_summary(draw, tenant), draw.choice([1, 2, 3, 7, 100])
                assert await all_pages(database, summary, limit) == plain_sum(records, summary), (summary, limit)


async def test_a_summary_equals_a_plain_sum(tmp_path):
    async with opened_store(tmp_path, None, session_files=False) as database:
        await check_summaries_equal_plain_sums(database)
