"""Compares the kernel's usage records with the scripted model's own account of what it served."""

import dataclasses
import itertools
from collections import Counter, defaultdict
from decimal import Decimal

from agentkernel_server.testing import Reply, Usage

VIOLATIONS = (
    "requests with no record",
    "records that match no request",
    "records stopped by no fault",
    "records priced wrongly",
    "totals that differ from the records",
    "records that the biller saw wrongly",
    "reservations left",
)
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens", "reasoning_tokens")
# What the model must have done, for an estimated record of each outcome. A stopped call may have got anywhere.
_ESTIMATED = {"completed": ("answered", None), "failed": ("cut", None)}


def purpose_of(request):
    return "summary" if "The transcript ends here" in request.turns[-1].text else "step"


def with_unique_counts(responder, key=lambda request: None):
    """Gives each reply its own number of output tokens, so that an exact record can match only one request.

    Requests with different values of `key` are counted apart.
    """
    numbers = defaultdict(lambda: itertools.count(100))

    def respond(request):
        reply = responder(request)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if not isinstance(reply, Reply):
            return reply
        return dataclasses.replace(reply, output_tokens=next(numbers[key(request)]))

    return respond


def match(requests, records, *, max_stopped):
    """Pairs the requests of one conversation with its records, and returns counters.

    `max_stopped` is the number of model calls that faults and cancels can have stopped. Only the record of such a call
    may lack a request, or be an estimate although the model sent its usage.
    """
    counts = Counter({"requests": len(requests), "records": len(records)})
    unpaired = defaultdict(Counter)
    for request in requests:
        unpaired[purpose_of(request), request.model][request.usage or (request.outcome, None)] += 1
    stopped = Counter()
    for record in records:
        kind, usage = (record["purpose"], record["model"]), record["usage"]
        tokens = Usage(*(usage[name] for name in _TOKENS))
        if usage["estimated"]:
            name, served = "records estimated", _ESTIMATED.get(record["outcome"])
        elif tokens == Usage(0, 0):
            name, served = "records of errors", ("failed", None)
        else:
            name, served = "records exact", tokens
        counts[name] += 1
        if served is None:
            stopped[kind] += 1
        elif unpaired[kind][served]:
            unpaired[kind][served] -= 1
        else:
            counts["records that match no request"] += 1
    left = Counter({kind: each.total() for kind, each in unpaired.items()})
    counts["requests with no record"] = (left - stopped).total()
    counts["records extra"] = (stopped - left).total()
    counts["records stopped by no fault"] = max(stopped.total() - max_stopped, 0)
    return counts


def is_priced_right(record, prices):
    """`prices` has the `price` table of each model that has one."""
    given, output, read, written, _ = (record["usage"][name] for name in _TOKENS)
    if (price := prices.get(record["model"])) is None:
        return _cost(record["usage"]) == (None if given or output else 0)
    tokens = {"input": given - read - written, "output": output, "cache_read": read, "cache_write": written}
    return _cost(record["usage"]) == sum(count * Decimal(str(price[name])) for name, count in tokens.items()) / 10**6


def is_total(usage, records):
    parts = [record["usage"] for record in records]
    costs = [_cost(part) for part in parts]
    return (
        all(usage[name] == sum(part[name] for part in parts) for name in _TOKENS)
        and usage["estimated"] == any(part["estimated"] for part in parts)
        and _cost(usage) == (None if None in costs else sum(costs))
    )


def seen_wrongly(seen, records):
    """Counts the positions at which a biller's list differs from the final one. A delete may clear `session_id`."""
    return sum(
        not (early and late and late in (early, early | {"session_id": None}))
        for early, late in itertools.zip_longest(seen, records)
    )


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def violations(counts, names=VIOLATIONS):
    return {name: counts[name] for name in names if counts[name]}


def _cost(usage):
    return None if usage["cost_usd"] is None else Decimal(str(usage["cost_usd"]))
