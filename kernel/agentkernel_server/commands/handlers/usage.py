"""Reading usage, and setting budgets."""

import re
from datetime import UTC, datetime

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads import usage as wire
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing, position_of
from agentkernel_server.commands.request import Request
from agentkernel_server.errors import KernelError
from agentkernel_server.model.usage import to_dollars, to_nanos
from agentkernel_server.store.usage import budgets, records, totals
from agentkernel_server.store.usage.statements import DEFAULT_ACCOUNT, Cap
from agentkernel_server.util.clock import now_ms

_MAX_RECORDS, _MAX_GROUPS = 1000, 5000


@handles("usage.list")
async def list_records(request: Request, params: wire.UsageQuery) -> Json:
    _check_one_account(params.account)
    after, limit = position_of(request, params.cursor), min(params.limit, _MAX_RECORDS)
    found = await records.page(request.services.database, request.client.tenant, after, params.account, limit + 1)
    items = Listing(request).extend(found[:limit]).items
    last = found[len(items) - 1]["record_id"] if items else after
    return {"records": items, "next_cursor": str(last), "has_more": len(found) > len(items)}


@handles("usage.summary")
async def summarise(request: Request, params: wire.UsageSummaryQuery) -> None:
    since, until = _time_ms("since", params.since, 0), _time_ms("until", params.until, totals.END_OF_TIME)
    _check_one_account(params.account)
    if since > until:
        raise KernelError("invalid_request", "since is later than until; swap them.")
    if params.cursor is not None and not params.cursor.startswith(f"{params.group_by}:"):
        raise KernelError(
            "invalid_request", "cursor is not one that this summary returned; pass next_cursor unchanged."
        )
    summary = totals.Summary(request.client.tenant, params.group_by, params.account, since, until)
    after = params.cursor and params.cursor.partition(":")[2]

    async def read() -> Json:
        groups, last = await summary.page(request.services.database, after, _MAX_GROUPS)
        listing = Listing(request).extend(groups)
        if listing.has_more:
            last = groups[len(listing.items) - 1]["key"]
        cursor = None if last is None else f"{params.group_by}:{last}"
        return {"groups": listing.items, "next_cursor": cursor, "has_more": cursor is not None}

    request.respond_later(read())  # The connection's runs must not wait for it.


def _check_one_account(account: str | None) -> None:
    if account == DEFAULT_ACCOUNT:
        raise KernelError("invalid_request", "No record has the account *; leave out account to get all accounts.")


def _time_ms(name: str, text: str | None, default: int) -> int:
    if text is None:
        return default
    try:
        at = datetime.fromisoformat(text.strip().upper())
        if at.tzinfo is None and not re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()):
            raise ValueError
        ms = round((at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp() * 1000)
    except (ValueError, OverflowError):
        fix = "write it like 2026-03-01 or 2026-03-01T09:30:00+01:00"
        raise KernelError("invalid_request", f"{name} is not a date, or a time with its zone; {fix}.") from None
    return min(max(ms, 0), totals.END_OF_TIME)


@handles("budget.set")
async def set_budget(request: Request, params: wire.BudgetSet) -> Json:
    if params.max_cost_usd is None and params.max_tokens is None:
        message = "A budget needs max_cost_usd or max_tokens; add one, or remove the budget with budget.delete."
        raise KernelError("invalid_request", message)
    max_cost = None if params.max_cost_usd is None else to_nanos(params.max_cost_usd)
    cap = Cap(params.account, max_cost, params.max_tokens, params.period)
    await request.services.caps.put(request.client.tenant, cap)
    return await get_budget(request, params)


@handles("budget.get")
async def get_budget(request: Request, params: wire.BudgetChoice) -> Json:
    database, tenant, account, now = request.services.database, request.client.tenant, params.account, now_ms()
    caps = await budgets.of_account(database, tenant, account)
    cap = next((each for each in caps if each.account is not None), Cap(None, None, None, "total"))
    is_default = account == DEFAULT_ACCOUNT
    balance = budgets.Balance() if is_default else await budgets.balance(database, tenant, account, cap.period, now)
    return {
        "account": account,
        "source": None if cap.account is None else "account" if cap.account == account else "default",
        "max_cost_usd": None if cap.max_cost is None else to_dollars(cap.max_cost),
        "max_tokens": cap.max_tokens,
        "period": cap.period,
        **{
            name: {"tokens": each.tokens, "cost_usd": to_dollars(each.cost)} for name, each in balance._asdict().items()
        },
        "resets_at": budgets.resets_at(cap.period, now),
    }


@handles("budget.delete")
async def delete_budget(request: Request, params: wire.BudgetChoice) -> Json:
    deleted = await budgets.delete(request.services.database, request.client.tenant, params.account)
    return {"account": params.account, "deleted": deleted}
