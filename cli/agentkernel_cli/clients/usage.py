"""`agentkernel usage`."""

import csv
import io
import re
import sys
from collections.abc import Sequence
from typing import Annotated, Literal

from cyclopts import Parameter

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.money import Dollars, json_with_dollars
from agentkernel_cli.terminal import AsJson, exact, print_table, readable
from agentkernel_client.types import UsageGroup, UsageSummaryQuery

_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens", "reasoning_tokens")
# Some spreadsheets skip leading spaces, and some take the full-width forms of = + - @ too.
_FORMULA = re.compile(r"\s*[-=+@\t\r\n\uff1d\uff0b\uff0d\uff20]")


def usage(
    *,
    by: Annotated[Literal["account", "agent", "model", "day"], Parameter(alias="--group-by")] = "account",
    since: str | None = None,
    until: str | None = None,
    account: str | None = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, Parameter(name="--csv", negative=())] = False,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Show the tenant's requests, tokens and cost.

    Parameters
    ----------
    by
        What each row sums. A day is in UTC.
    since
        Count from this time on: RFC 3339, or a date, which means 00:00 UTC.
    until
        Count only what came before this time, written as --since is.
    account
        Count only this account. An empty string selects the usage with no account.
    as_json
        Print a JSON array.
    as_csv
        Print CSV in UTF-8.
    """
    if as_json and as_csv:
        sys.exit("agentkernel: --json and --csv cannot be combined; choose one.")
    groups = run_client(_all_groups(connection, {"group_by": by, "since": since, "until": until, "account": account}))
    if as_json:
        print(json_with_dollars([_json_entry(group) for group in groups]))
    elif as_csv:
        _print_csv(by, groups)
    elif groups:
        rows = [[exact(group["key"]) or "(none)", *_cells([group])] for group in groups]
        head = [by.upper(), "REQUESTS", "INPUT TOKENS", "OUTPUT TOKENS", "COST", "NOTE"]
        print_table(head, [*rows, ["TOTAL", *_cells(groups)]])
    else:
        print("No recorded usage matches.", file=sys.stderr)


async def _all_groups(connection: Connection, query: UsageSummaryQuery) -> list[UsageGroup]:
    groups: list[UsageGroup] = []
    async with connection.open() as kernel:
        while True:
            page = await kernel.usage_summary(**query)
            groups += page["groups"]
            if page["next_cursor"] is None:
                return groups
            query["cursor"] = page["next_cursor"]


def _cost(group: UsageGroup) -> Dollars | None:
    cost = group["usage"]["cost_usd"]
    return None if cost is None else Dollars.of(cost)


def _json_entry(group: UsageGroup) -> dict[str, object]:
    known = Dollars.of(group["known_cost_usd"])
    return {**group, "usage": {**group["usage"], "cost_usd": _cost(group)}, "known_cost_usd": known}


def _cells(groups: Sequence[UsageGroup]) -> list[str]:
    """Returns the table's cells for the sum of the groups."""
    usages = [group["usage"] for group in groups]
    known = Dollars.of(*(group["known_cost_usd"] for group in groups))
    cost, notes = known.with_symbol(), []
    if any(each["estimated"] for each in usages):
        notes.append("includes estimates")
    if any(each["cost_usd"] is None for each in usages):
        cost = f"{cost} + unknown" if known else "unknown"
        notes.append("a model has no price")
    counts = (
        sum(group["requests"] for group in groups),
        sum(each["input_tokens"] for each in usages),
        sum(each["output_tokens"] for each in usages),
    )
    return [*(f"{count:,}" for count in counts), cost, "; ".join(notes)]


def _print_csv(by: str, groups: Sequence[UsageGroup]) -> None:
    output = io.StringIO()
    csv.writer(output).writerow([by, "requests", *_COUNTS, "estimated", "cost_usd", "known_cost_usd"])
    # Names are always quoted, since a spreadsheet may also split cells at a semicolon or a tab.
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    for group in groups:
        key, figures = group["key"], dict(group["usage"])
        counts = [group["requests"], *(figures[name] for name in _COUNTS)]
        costs = [_cost(group), Dollars.of(group["known_cost_usd"])]
        writer.writerow([f"'{key}" if _FORMULA.match(key) else key, *counts, str(figures["estimated"]).lower(), *costs])
    text = output.getvalue()
    sys.stdout.buffer.write((readable(text) if sys.stdout.isatty() else text).encode())
