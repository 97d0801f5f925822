"""Stores budgets, and reads what has been spent under them."""

from typing import NamedTuple

from agentkernel_protocol.payloads.usage import Period
from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import Transaction
from agentkernel_server.store.usage import periods
from agentkernel_server.store.usage.statements import DEFAULT_ACCOUNT, Cap, spending
from agentkernel_server.util.timestamps import timestamp

CACHE_SECONDS = 0.25
"""How long a single node may go on believing that a tenant has no budget, after another process has set one."""

_SELECT = "SELECT whole_tenant, account, max_cost, max_tokens, period FROM budgets WHERE tenant = ?"
_PUT = """INSERT INTO budgets VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (tenant, whole_tenant, account)
    DO UPDATE SET max_cost = excluded.max_cost, max_tokens = excluded.max_tokens, period = excluded.period"""
_ONE = "tenant = ? AND whole_tenant = ? AND account = ?"


class Amount(NamedTuple):
    tokens: int = 0
    cost: int = 0


class Balance(NamedTuple):
    spent: Amount = Amount()
    reserved: Amount = Amount()


def _key(tenant: str, account: str | None) -> tuple[str, int, str]:
    return tenant, int(account is None), account or ""


async def put(database: Store, tenant: str, cap: Cap) -> None:
    transaction = Transaction(tenant)
    transaction.add(_PUT, *_key(tenant, cap.account), cap.max_cost, cap.max_tokens, cap.period)
    await database.commit(transaction)


async def delete(database: Store, tenant: str, account: str | None) -> bool:
    """With no `account`, deletes the tenant's cap. Returns whether there was a budget."""
    if not await database.fetch(f"SELECT 1 FROM budgets WHERE {_ONE}", *_key(tenant, account)):
        return False
    transaction = Transaction(tenant)
    transaction.add(f"DELETE FROM budgets WHERE {_ONE}", *_key(tenant, account))
    await database.commit(transaction)
    return True


async def has_any(database: Store, tenant: str) -> bool:
    return bool(await database.fetch("SELECT 1 FROM budgets WHERE tenant = ? LIMIT 1", tenant))


async def of_tenant(database: Store, tenant: str) -> list[Cap]:
    """Returns all budgets: the tenant's cap first, and then by account."""
    rows = await database.fetch(f"{_SELECT} ORDER BY whole_tenant DESC, account", tenant, scan=True)
    return [Cap(None if whole else account, *rest) for whole, account, *rest in rows]


async def of_account(database: Store, tenant: str, account: str) -> list[Cap]:
    """Returns the caps that apply: the account's own or else the default, and then the tenant's."""
    sql = f"{_SELECT} AND whole_tenant IN (0, 1) AND account IN (?, '{DEFAULT_ACCOUNT}', '')"
    rows = await database.fetch(sql, tenant, account)
    caps = {cap.account: cap for cap in (Cap(None if whole else name, *rest) for whole, name, *rest in rows)}
    return list(filter(None, (caps.get(account) or caps.get(DEFAULT_ACCOUNT), caps.get(None))))


async def balance(database: Store, tenant: str, account: str | None, period: Period, now: int) -> Balance:
    """With no `account`, returns the whole tenant's."""
    parts, values = spending(tenant, account, period, now)
    rows = await database.fetch(f"SELECT is_reserved, sum(tokens), sum(cost) FROM {parts} GROUP BY 1", *values)
    amounts = {is_reserved: Amount(int(tokens), int(cost or 0)) for is_reserved, tokens, cost in rows}
    return Balance(amounts.get(0, Amount()), amounts.get(1, Amount()))


async def is_reserved(database: Store, session_key: int, call_id: str) -> bool:
    sql = "SELECT 1 FROM reservations WHERE session_key = ? AND call_id = ?"
    return bool(await database.fetch(sql, session_key, call_id))


def resets_at(period: Period, now: int) -> str | None:
    return None if period == "total" else timestamp(periods.start_of(period, periods.number_of(period, now) + 1))
