"""The SQL that writes usage records and reservations. This module does no I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from agentkernel_protocol.payloads.usage import Outcome, Period, Purpose
from agentkernel_server.model.usage import Usage
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.store.usage import periods

DEFAULT_ACCOUNT = "*"
NOT_TOTALLED = "tenant = ? AND record_id > coalesce((SELECT last_totalled_record FROM tenants WHERE tenant = ?), 0)"
"""The condition for the records that `usage_totals` does not include yet. Add an upper bound to it."""
# Without an upper bound on the id, Postgres expects a third of all records, and scans the whole table.
ALL_NOT_TOTALLED = f"{NOT_TOTALLED} AND record_id <= {2**63 - 1}"
# Postgres limits the size of an index's entry.
_MAX_MODEL_LENGTH = 200
# The id is assigned inside the transaction, so a reader's cursor never skips an uncommitted record.
_ADD_RECORD = f"""INSERT INTO usage_records VALUES
    (?, coalesce((SELECT max(record_id) FROM usage_records WHERE tenant = ?), 0) + 1{", ?" * 17})"""


class UsageRecord(NamedTuple):
    run_id: str
    account: str
    agent: str
    purpose: Purpose
    profile: str
    model: str
    outcome: Outcome
    usage: Usage


@dataclass(frozen=True, slots=True)
class Cap:
    """A row of `budgets`."""

    account: str | None
    """None caps the whole tenant."""
    max_cost: int | None
    max_tokens: int | None
    period: Period


def add_record(transaction: SessionTransaction, now: int, record: UsageRecord) -> None:
    row, usage = transaction.row, record.usage
    profile, model = (name[:_MAX_MODEL_LENGTH].replace("\0", "\ufffd") for name in (record.profile, record.model))
    transaction.add(
        _ADD_RECORD,
        *(row.tenant, row.tenant, now, periods.number_of("month", now), row.session_key, record.run_id),
        *(record.account, record.agent, profile, model, record.purpose, record.outcome),
        *(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_creation_tokens),
        *(usage.reasoning_tokens, int(usage.estimated), usage.cost),
        flag="tenant_lock",
    )


def reserve(
    transaction: SessionTransaction, now: int, call_id: str, account: str, amount: Usage, caps: Sequence[Cap]
) -> None:
    """Adds the reservation only if spending and the other reservations are under every cap."""
    row = transaction.row
    sql = "INSERT INTO reservations SELECT ?, ?, ?, ?, ?, ? WHERE true"
    values = [row.session_key, call_id, row.tenant, account, amount.total_tokens, amount.cost or 0]
    for cap in caps:
        parts, of_parts = spending(row.tenant, None if cap.account is None else account, cap.period, now)
        for column, limit in (("tokens", cap.max_tokens), ("cost", cap.max_cost)):
            if limit is not None:
                sql += f" AND (SELECT coalesce(sum({column}), 0) FROM {parts}) < ?"
                values += (*of_parts, limit)
    transaction.add(sql, *values, flag="tenant_lock")


def release(transaction: SessionTransaction, call_id: str) -> None:
    sql = "DELETE FROM reservations WHERE session_key = ? AND call_id = ?"
    transaction.add(sql, transaction.row.session_key, call_id, flag="tenant_lock")


def spending(tenant: str, account: str | None, period: Period, now: int) -> tuple[str, list[Any]]:
    """Returns a subquery, and its values, whose rows add up to an account's spending or else the tenant's.

    Its columns are `tokens`, `cost` and `is_reserved`.
    """
    number = periods.number_of(period, now)
    only, whose = ("", []) if account is None else (" AND account = ?", [account])
    # `+ 0` keeps the database from using the index on the time, since the records to read are the last few.
    sql = f"""(
        SELECT input_tokens + output_tokens AS tokens, cost, 0 AS is_reserved FROM usage_totals
        WHERE tenant = ? AND whole_tenant = ? AND span = ? AND account = ? AND number = ?
        UNION ALL SELECT input_tokens + output_tokens, cost, 0 FROM usage_records
        WHERE {ALL_NOT_TOTALLED} AND time_ms + 0 >= ?{only}
        UNION ALL SELECT tokens, cost, 1 FROM reservations WHERE tenant = ?{only}) AS parts"""
    of_totals = tenant, int(account is None), period, account or "", number
    return sql, [*of_totals, tenant, tenant, periods.start_of(period, number), *whose, tenant, *whose]
