"""The check of the bill must notice each kind of wrong record."""

from types import SimpleNamespace

import pytest

from agentkernel_server.testing import Turn, Usage
from tests.system.durability import bill

PRICES = {"m": {"input": 2, "output": 10, "cache_read": 0.5, "cache_write": 3}}


def request(outcome, usage=None):
    return SimpleNamespace(turns=[Turn("user", "Hi")], model="m", outcome=outcome, usage=usage)


def record(outcome, given=0, output=0, **fields):
    tokens = {"input_tokens": given, "output_tokens": output, "cache_read_tokens": 0, "cache_creation_tokens": 0}
    usage = tokens | {"reasoning_tokens": 0, "estimated": False, "cost_usd": 0} | fields
    return {"session_id": "s", "purpose": "step", "model": "m", "outcome": outcome, "usage": usage}


REQUESTS = [request("answered", Usage(50, 7)), request("failed"), request("cut"), request("answered"), request("left")]
RECORDS = EXACT, ERROR, CUT, SILENT, STOPPED = [
    record("completed", 50, 7),
    record("failed"),
    record("failed", 48, 3, estimated=True),
    record("completed", 48, 6, estimated=True),
    record("interrupted", 48, 0, estimated=True),
]
MISSING, UNMATCHED = {"requests with no record": 1}, {"records that match no request": 1}


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        (RECORDS, {}),
        ([*RECORDS, STOPPED], {}),
        ([*RECORDS, STOPPED, STOPPED], {"records stopped by no fault": 1}),
        *(([each for each in RECORDS if each is not lost], MISSING) for lost in RECORDS),
        *(([*RECORDS, repeated], UNMATCHED) for repeated in (EXACT, ERROR, CUT, SILENT)),
        *(
            ([wrong, *RECORDS[1:]], MISSING | UNMATCHED)
            for wrong in (record("completed", 50, 8), SILENT, EXACT | {"model": "n"}, EXACT | {"purpose": "summary"})
        ),
    ],
)
def test_each_request_needs_one_record_of_its_own(records, expected):
    assert bill.violations(bill.match(REQUESTS, records, max_stopped=2)) == expected


@pytest.mark.parametrize(("cost", "is_right"), [(0.000144, True), (0.000144001, False), (None, False)])
def test_a_cost_must_be_tokens_times_price(cost, is_right):
    priced = record("completed", 50, 7, cache_read_tokens=20, cache_creation_tokens=4, cost_usd=cost)
    assert bill.is_priced_right(priced, PRICES) == is_right


@pytest.mark.parametrize("change", [{}, {"output_tokens": 9}, {"estimated": False}, {"cost_usd": 1e-9}])
def test_a_total_must_be_the_sum_of_its_records(change):
    total = record("completed", 98, 10, estimated=True)["usage"] | change
    assert bill.is_total(total, [EXACT, CUT]) == (not change)


@pytest.mark.parametrize("seen", [[EXACT], [EXACT, CUT, CUT], [EXACT, SILENT]])
def test_a_biller_must_see_each_record_once_and_unchanged(seen):
    final = [EXACT | {"session_id": None}, CUT]
    assert (bill.seen_wrongly([EXACT, CUT], final), bill.seen_wrongly(seen, final)) == (0, 1)
