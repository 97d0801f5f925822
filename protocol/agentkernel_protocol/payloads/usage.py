"""Payloads of the commands that read usage and set budgets."""

from typing import Annotated, Literal

from pydantic import Field

from agentkernel_protocol.base import Account, Count, Dollars, Positive, Result, Shape, StrictParams
from agentkernel_protocol.frames import Usage

Purpose = Literal["step", "summary"]
Outcome = Literal["completed", "failed", "cancelled", "interrupted"]
GroupBy = Literal["account", "agent", "model", "day"]
Period = Literal["day", "month", "total"]
Time = Annotated[str, Field(max_length=64)]


class UsageQuery(StrictParams):
    cursor: str | None = None
    """The `next_cursor` of an earlier response. If absent, the list starts from the first record."""
    account: Account | None = None
    """If absent, lists the records of all accounts."""
    limit: Positive = 1000
    """The maximum number of records, capped at 1,000. If absent, the limit is 1,000."""


class UsageRecord(Shape):
    """One request to a provider."""

    record_id: int
    """Unique in the tenant, and rises in the order of the list."""
    time: str
    """When the record was stored: at the request's end, or at the recovery from a crash."""
    run_id: str | None
    """Null for a summary that was asked for outside a run, or that ended after its run."""
    session_id: str | None
    """Null once the session has been deleted."""
    account: str
    agent: str | None
    profile: str | None
    """Null for the default provider."""
    model: str
    purpose: Purpose
    outcome: Outcome
    """`interrupted` means that the kernel stopped. After a crash, the request may never have been sent."""
    usage: Usage


class UsageList(Result):
    records: list[UsageRecord]
    next_cursor: str
    """Always present, so that a billing job can store the cursor and continue from it later."""
    has_more: bool


class UsageSummaryQuery(StrictParams):
    group_by: GroupBy
    """A `day` is in UTC."""
    since: Time | None = None
    """Counts records from this time on: RFC 3339, or a date, which means 00:00 UTC. If absent, from the first."""
    until: Time | None = None
    """Counts records before this time, written as `since` is. If absent, up to the last."""
    account: Account | None = None
    """If absent, counts the records of all accounts."""
    cursor: Annotated[str, Field(max_length=1024)] | None = None
    """The `next_cursor` of the previous page. If absent, the list starts from the first key."""


class UsageGroup(Shape):
    key: str
    """The account, the agent, the model or the date. It is empty for records with no account or no agent."""
    usage: Usage
    requests: int
    known_cost_usd: float
    """The cost of the requests whose price is known. It equals `usage.cost_usd` unless that is null."""


class UsageSummary(Result):
    groups: list[UsageGroup]
    """Sorted by key."""
    next_cursor: str | None
    """Null on the last page. A page has up to 5,000 groups."""
    has_more: bool


class BudgetChoice(StrictParams):
    account: Account
    """`*` is the default for each account that has no budget of its own."""


class BudgetSet(BudgetChoice):
    """A whole budget. It needs `max_cost_usd`, `max_tokens` or both."""

    max_cost_usd: Dollars | None = None
    """If absent, the cost is not capped."""
    max_tokens: Count | None = None
    """The maximum total of input and output tokens. If absent, tokens are not capped."""
    period: Period = "total"
    """Spending counts from the start of the day or the month, in UTC. If absent, all spending counts."""


class Spending(Shape):
    tokens: int
    cost_usd: float
    """Leaves out requests whose price is unknown."""


class Budget(Result):
    account: str
    source: Literal["account", "default"] | None
    """Whether the account has its own budget or that of `*`. Null if it has neither."""
    max_cost_usd: float | None
    max_tokens: int | None
    period: Period
    spent: Spending
    """In the present period. It is zero for `*`, since each account counts apart."""
    reserved: Spending
    """By requests in progress."""
    resets_at: str | None
    """When the next period starts. Null for `total`."""


class BudgetDeleted(Result):
    account: str
    deleted: bool
    """False if the account had no budget of its own."""
