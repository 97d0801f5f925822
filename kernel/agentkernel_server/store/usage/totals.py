"""Sums of usage records, so that neither a summary nor a cap reads many records.

`usage_totals` has a row for each agent and model in each hour, day and month, and in all of time: once for each
account, and once for the whole tenant. Records are added to it in batches, which keeps a run's own commit small. So
each query also reads the last few records, in the same statement and thus from the same snapshot.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.usage import GroupBy
from agentkernel_server.model.usage import COUNTS, Usage, to_dollars
from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.store.usage import periods
from agentkernel_server.store.usage.periods import MILLISECONDS, Span
from agentkernel_server.store.usage.statements import ALL_NOT_TOTALLED, NOT_TOTALLED
from agentkernel_server.util.timestamps import timestamp

END_OF_TIME = periods.start_of("month", (9999 - 1970) * 12)
_MAX_BATCH = 1024
_SUMS = (*COUNTS, "estimated", "cost", "unpriced", "requests")
_OF_RECORD = (*COUNTS, "estimated", "coalesce(cost, 0)", "CASE WHEN cost IS NULL THEN 1 ELSE 0 END", "1")
_NUMBER = {span: f"time_ms / {ms}" for span, ms in MILLISECONDS.items()} | {"month": "month", "total": "0"}


def _add_sql(span: str, *, whole_tenant: bool) -> str:
    account = "CAST('' AS TEXT)" if whole_tenant else "account"
    keys = f"tenant, {int(whole_tenant)}, '{span}', {account}, {_NUMBER[span]}, agent, model"
    return f"""INSERT INTO usage_totals SELECT {keys}, {", ".join(f"sum({each})" for each in _OF_RECORD)}
        FROM usage_records WHERE {NOT_TOTALLED} AND record_id <= ? GROUP BY 1, 4, 5, 6, 7
        ON CONFLICT (tenant, whole_tenant, span, account, number, agent, model)
        DO UPDATE SET {", ".join(f"{name} = usage_totals.{name} + excluded.{name}" for name in _SUMS)}"""


_ADD = [_add_sql(span, whole_tenant=whole) for whole in (False, True) for span in _NUMBER]
_MARK = """INSERT INTO tenants (tenant, last_totalled_record) VALUES (?, ?) ON CONFLICT (tenant) DO UPDATE
    SET last_totalled_record = excluded.last_totalled_record
    WHERE tenants.last_totalled_record < excluded.last_totalled_record"""


def batch_statements(tenant: str, through: int) -> list[tuple[str, tuple[Any, ...]]]:
    """Returns the statements of one transaction, which adds the records up to the id `through` to the totals."""
    return [*((sql, (tenant, tenant, through)) for sql in _ADD), (_MARK, (tenant, through))]


async def add_new_records(database: Store, tenant: str, *, at_least: int) -> bool:
    """Adds one batch to the totals, and returns whether there was one. Several nodes may do this at once."""
    [(first, last)] = await database.fetch(
        f"SELECT (SELECT min(record_id) FROM usage_records WHERE {ALL_NOT_TOTALLED}), "
        "(SELECT max(record_id) FROM usage_records WHERE tenant = ?)",
        *[tenant] * 3,
    )
    if first is None or last - first + 1 < at_least:
        return False
    transaction = Transaction(tenant)
    for sql, values in batch_statements(tenant, min(last, first + _MAX_BATCH - 1)):
        transaction.add(sql, *values, flag="tenant_lock")
    await database.commit(transaction)
    return True


@dataclass(frozen=True, slots=True)
class Summary:
    tenant: str
    group_by: GroupBy
    account: str | None = None
    since: int = 0
    until: int = END_OF_TIME

    async def page(self, database: Store, after: str | None, limit: int) -> tuple[list[Json], str | None]:
        """Returns about `limit` groups or fewer, from the key that follows `after`, and the next cursor."""
        last = await self._last_account(database, after, limit) if self._lists_accounts else None
        selects, values = [], []
        for sql, of_sql in self._parts(after, last):
            selects.append(sql)
            values += of_sql
        sums = ", ".join(f"sum({name})" for name in _SUMS)
        sql = f"SELECT label, {sums} FROM ({' UNION ALL '.join(selects)}) AS parts"
        if self.group_by != "day" and after is not None:
            # Without `|| ''`, SQLite scans all totals from this key on, instead of looking up the page's accounts.
            sql, values = f"{sql} WHERE label || '' > ?", [*values, after]
        sql += " GROUP BY label ORDER BY label"
        if self.group_by in ("agent", "model"):
            sql += f" LIMIT {limit}"
        groups = list(map(self._group, await database.fetch(sql, *values, scan=True)))
        if self.group_by == "day":
            groups = [group for group in groups if group["key"] > (after or "")][:limit]
        return groups, last if self._lists_accounts or len(groups) < limit else groups[-1]["key"]

    @property
    def _lists_accounts(self) -> bool:
        return self.group_by == "account" and self.account is None

    def _accounts(self, after: str | None) -> tuple[str, list[Any]]:
        """Returns a query for the accounts that may have totals in the time range."""
        sql = "SELECT DISTINCT account FROM usage_totals WHERE tenant = ? AND whole_tenant = 0 AND span = 'total'"
        return f"{sql} AND account {'>=' if after is None else '>'} ?", [self.tenant, after or ""]

    async def _last_account(self, database: Store, after: str | None, limit: int) -> str | None:
        """Returns where the page ends, or None for the last page. A page then reads only its own accounts' totals."""
        # Each piece of the time range costs a look-up for each account, so more pieces make a shorter page.
        limit = max(limit // max(sum(span is not None for span, _, _ in self._pieces()), 1), 1)
        sql, values = self._accounts(after)
        rows = await database.fetch(f"{sql} ORDER BY account LIMIT 2 OFFSET {limit - 1}", *values, scan=True)
        return rows[0][0] if len(rows) == 2 else None

    def _parts(self, after: str | None, last: str | None) -> Iterator[tuple[str, list[Any]]]:
        """Yields queries, with their values, that together count each record in the time range once."""
        label = _NUMBER["day"] if self.group_by == "day" else self.group_by
        columns = ", ".join(f"{each} AS {name}" for each, name in zip(_OF_RECORD, _SUMS, strict=True))
        records = f"SELECT {label} AS label, {columns} FROM usage_records"
        # `|| ''` and `+ 0` keep the database from choosing an index that would read far more records.
        only, whose = "", []
        if (account := self.account) is not None:
            only, whose = " AND account || '' = ?", [account]
        elif last is not None:
            only, whose = " AND account || '' <= ?", [last]
        in_range = f"{ALL_NOT_TOTALLED} AND time_ms + 0 >= ? AND time_ms + 0 < ?"
        yield f"{records} WHERE {in_range}{only}", [self.tenant, self.tenant, self.since, self.until, *whose]
        totalled = "record_id + 0 <= (SELECT last_totalled_record FROM tenants WHERE tenant = ?)"
        for span, start, end in self._pieces():
            if span is None:
                sql = f"{records} WHERE tenant = ? AND time_ms >= ? AND time_ms < ? AND {totalled}{only}"
                yield sql, [self.tenant, start, end, self.tenant, *whose]
            else:
                yield self._totals(span, start, end, after, last)

    def _totals(self, span: Span, start: int, end: int, after: str | None, last: str | None) -> tuple[str, list[Any]]:
        label = self.group_by if self.group_by != "day" else "number" if span == "day" else "number / 24"
        accounts: str = "?"
        whose: list[Any] = [self.account or ""]
        if self._lists_accounts:
            accounts, whose = self._accounts(after)
            # Always true, but Postgres then expects few accounts, and looks each one up instead of scanning all totals.
            accounts += " AND number + 0 = 0"
            if last is not None:
                accounts, whose = f"{accounts} AND account <= ?", [*whose, last]
        sql = f"""SELECT {label}, {", ".join(f"sum({name})" for name in _SUMS)} FROM usage_totals
            WHERE tenant = ? AND whole_tenant = {int(self.account is None and not self._lists_accounts)}
            AND span = '{span}' AND account IN ({accounts}) AND number >= ? AND number < ? GROUP BY 1"""
        return sql, [self.tenant, *whose, start, end]

    def _pieces(self) -> Iterator[tuple[Span | None, int, int]]:
        if self.group_by != "day" and (self.since, self.until) == (0, END_OF_TIME):
            yield "total", 0, 1
        else:
            spans: list[Span] = ["day", "hour"] if self.group_by == "day" else ["month", "day", "hour"]
            yield from _split(self.since, self.until, spans)

    def _group(self, row: Any) -> Json:
        given, written, read, cached, reasoning, estimated, cost, unpriced, requests = map(int, row[1:])
        usage = Usage(given, written, read, cached, reasoning, estimated > 0, None if unpriced else cost)
        key = timestamp(periods.start_of("day", row[0]))[:10] if self.group_by == "day" else row[0]
        return {"key": key, "usage": usage.wire(), "requests": requests, "known_cost_usd": to_dollars(cost)}


def _split(since: int, until: int, spans: list[Span]) -> Iterator[tuple[Span | None, int, int]]:
    """Covers a time range with the longest whole spans. Yields ranges of numbers, or with None of milliseconds."""
    if since >= until:
        return
    if not spans:
        yield None, since, until
        return
    span, *shorter = spans
    first, end = periods.number_of(span, since), periods.number_of(span, until)
    first += periods.start_of(span, first) < since
    if first < end:
        yield span, first, end
        yield from _split(since, periods.start_of(span, first), shorter)
        yield from _split(periods.start_of(span, end), until, shorter)
    else:
        yield from _split(since, until, shorter)
