"""`agentkernel budget`. It works on the database, whether or not a kernel is running on it."""

import asyncio
import sys
from typing import Any

from cyclopts import App
from pydantic import ValidationError

from agentkernel_cli.admin.database import DATABASE_SETTINGS, check_tenant, open_database, settings_from_flags
from agentkernel_cli.flags import with_settings
from agentkernel_cli.money import Dollars, json_with_dollars
from agentkernel_cli.terminal import AsJson, encodable, exact, print_table, to_stderr
from agentkernel_protocol.payloads.usage import BudgetSet, Period
from agentkernel_server.errors import SetupError
from agentkernel_server.model.usage import to_dollars, to_nanos
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.usage import budgets
from agentkernel_server.store.usage.statements import DEFAULT_ACCOUNT, Cap
from agentkernel_server.util.clock import now_ms

app = App(name="budget", help="Cap what a tenant or an account may spend.")


@app.command(name="set")
@with_settings(DATABASE_SETTINGS)
async def set_budget(
    *,
    tenant: str = DEFAULT_TENANT,
    account: str | None = None,
    max_cost_usd: float | None = None,
    max_tokens: int | None = None,
    period: Period = "total",
    **flags: Any,
) -> None:
    """Set or replace a whole budget. It holds on a running kernel once this command has returned.

    Parameters
    ----------
    tenant
        The tenant that the budget belongs to.
    account
        The account to cap, or '*' for each account that has no budget of its own. Default: the whole tenant.
    max_cost_usd
        The maximum cost, in US dollars.
    max_tokens
        The maximum total of input and output tokens.
    period
        Spending counts from the start of the day or the month, in UTC. With `total`, all spending counts.
    """
    _check_flags(tenant, account, max_cost_usd=max_cost_usd, max_tokens=max_tokens)
    if max_cost_usd is None and max_tokens is None:
        raise SetupError("A budget needs --max-cost-usd or --max-tokens; add one, or use `agentkernel budget delete`.")
    cap = Cap(account, None if max_cost_usd is None else to_nanos(max_cost_usd), max_tokens, period)
    async with open_database(settings_from_flags(flags)) as database:
        await _warn_if_unused(database, tenant)
        await budgets.put(database, tenant, cap)
    await asyncio.sleep(budgets.CACHE_SECONDS)
    limits = [] if cap.max_cost is None else [_dollars(cap.max_cost).with_symbol()]
    limits += [] if max_tokens is None else [f"{max_tokens:,} tokens"]
    span = "in total" if period == "total" else f"a {period}"
    print(encodable(f"Capped {_subject(tenant, account)} at {' and '.join(limits)} {span}."))


@app.command(name="list")
@with_settings(DATABASE_SETTINGS)
async def list_budgets(*, tenant: str = DEFAULT_TENANT, as_json: AsJson = False, **flags: Any) -> None:
    """List a tenant's budgets, each with what has been spent and reserved in its period.

    Parameters
    ----------
    tenant
        The tenant whose budgets to list.
    as_json
        Print a JSON array.
    """
    check_tenant(tenant)
    async with open_database(settings_from_flags(flags)) as database:
        await _warn_if_unused(database, tenant)
        now = now_ms()
        entries = [await _entry(database, tenant, cap, now) for cap in await budgets.of_tenant(database, tenant)]
    if as_json:
        print(json_with_dollars(entries))
    elif entries:
        head = ["ACCOUNT", "PERIOD", "MAX COST", "SPENT", "RESERVED", "MAX TOKENS", "SPENT", "RESERVED", "RESETS"]
        print_table(head, map(_cells, entries))
    else:
        print(f"The tenant {tenant} has no budgets.", file=sys.stderr)


@app.command
@with_settings(DATABASE_SETTINGS)
async def delete(*, tenant: str = DEFAULT_TENANT, account: str | None = None, **flags: Any) -> None:
    """Delete a budget. What has been spent stays on record.

    Parameters
    ----------
    tenant
        The tenant that the budget belongs to.
    account
        The account whose budget to delete, or '*' for the default. Default: the cap of the whole tenant.
    """
    _check_flags(tenant, account)
    async with open_database(settings_from_flags(flags)) as database:
        deleted = await budgets.delete(database, tenant, account)
    if not deleted:
        fix = f"`agentkernel budget list --tenant {tenant}` shows the budgets"
        raise SetupError(f"There is no budget for {_subject(tenant, account)}; {fix}.")
    print(encodable(f"Deleted the budget for {_subject(tenant, account)}."))


def _check_flags(tenant: str, account: str | None, **limits: float | None) -> None:
    check_tenant(tenant)
    try:
        BudgetSet.model_validate({"account": account or "", **limits})
    except ValidationError as error:
        problem = error.errors()[0]
        flag, reason = str(problem["loc"][0]).replace("_", "-"), problem["msg"].replace("Input should", "it should")
        if flag == "account":
            reason = "it should be up to 256 characters of UTF-8, with no control characters"
        raise SetupError(f"--{flag} is wrong: {reason}.") from None


async def _warn_if_unused(database: Store, tenant: str) -> None:
    """Only warns, since a cap may well be set before the tenant's first token is created."""
    if tenant == DEFAULT_TENANT:
        return
    for table in ("tokens", "sessions", "usage_records"):
        if await database.fetch(f"SELECT 1 FROM {table} WHERE tenant = ? LIMIT 1", tenant):
            return
    to_stderr(f"The tenant {tenant} has no token, session or usage; check the spelling of --tenant.")


def _subject(tenant: str, account: str | None) -> str:
    if account is None:
        return f"the whole tenant {tenant}"
    if account == DEFAULT_ACCOUNT:
        return f"each account of the tenant {tenant} that has no budget of its own"
    return f'the account "{exact(account)}" of the tenant {tenant}'


def _dollars(nanos: int) -> Dollars:
    return Dollars.of(to_dollars(nanos))


async def _entry(database: Store, tenant: str, cap: Cap, now: int) -> dict[str, Any]:
    amounts = dict.fromkeys(budgets.Balance._fields)
    if cap.account != DEFAULT_ACCOUNT:  # Under the default, each account counts apart.
        balance = await budgets.balance(database, tenant, cap.account, cap.period, now)
        for name, amount in balance._asdict().items():
            amounts[name] = {"tokens": amount.tokens, "cost_usd": _dollars(amount.cost)}
    return {
        "tenant": tenant,
        "account": cap.account,
        "max_cost_usd": None if cap.max_cost is None else _dollars(cap.max_cost),
        "max_tokens": cap.max_tokens,
        "period": cap.period,
        **amounts,
        "resets_at": budgets.resets_at(cap.period, now),
    }


def _cells(entry: dict[str, Any]) -> list[str | None]:
    account, amounts = entry["account"], [entry["spent"] or {}, entry["reserved"] or {}]
    costs = [entry["max_cost_usd"], *(amount.get("cost_usd") for amount in amounts)]
    tokens = [entry["max_tokens"], *(amount.get("tokens") for amount in amounts)]
    return [
        "(whole tenant)" if account is None else exact(account) or "(none)",
        entry["period"],
        *(None if cost is None else cost.with_symbol() for cost in costs),
        *(None if count is None else f"{count:,}" for count in tokens),
        entry["resets_at"],
    ]
