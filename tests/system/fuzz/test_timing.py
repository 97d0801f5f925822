"""A schedule's timing is refused as invalid, or gives times that move forward and fit the expression."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from agentkernel_server.errors import KernelError
from agentkernel_server.model import timing
from tests.system.fuzz.fuzzing import damaged, fuzz

# Lord Howe changes by half an hour, Troll by two hours, and Santiago and Havana at midnight.
ZONES = ["UTC", "Europe/Paris", "Australia/Lord_Howe", "Antarctica/Troll", "America/Santiago", "America/Havana"]
ODD_ZONES = [
    None,
    "",
    "Europe",
    "europe/paris",
    "Europe/../UTC",
    "Europe/Paris/",
    "zone.tab",
    "\0",
    "x" * 128,
    "+01:00",
]
ATOMS = [
    "*",
    "0",
    "1",
    "2",
    "7",
    "12",
    "29",
    "31",
    "59",
    "60",
    "L",
    "LW",
    "5L",
    "MON",
    "feb",
    "?",
    "",
    "²",
    "٣",
    "9" * 30,
]

atoms = st.sampled_from(ATOMS)
fields = st.just("*") | atoms | st.tuples(atoms, st.sampled_from("-/,#"), atoms).map("".join)
crons = st.lists(st.just("*") | fields, min_size=5, max_size=6).map(" ".join) | st.text(max_size=12)
moments = st.integers(1_767_225_600_000, 1_830_297_600_000)  # 2026 and 2027.
times = damaged(
    st.sampled_from([b"2026-03-29T02:30:00+01:00", b"0001-01-01T00:00Z", b"9000-12-31 23:59:59.999", b"2026-W10-1"]),
    [b"-", b":", b"Z", b"+23:59", b"99", b"\0"],
).map(lambda data: data.decode(errors="replace"))


def first_time(*arguments):
    try:
        return timing.first_time(*arguments)
    except KernelError as error:
        assert error.code == "invalid_request"
        return None


@fuzz(100)
@given(crons, st.sampled_from(ZONES) | st.sampled_from(ODD_ZONES), moments)
def test_a_cron_is_refused_or_moves_forward(cron, zone, now):
    if (due := first_time(None, cron, zone, now)) is not None:
        assert now < due == timing.next_time(cron, zone, due - 1)
        assert due < timing.next_time(cron, zone, due)


@fuzz(60)
@given(times, st.sampled_from(ZONES + ODD_ZONES))
def test_a_time_is_refused_or_can_be_shown(at, zone):
    if (due := first_time(at, None, zone, 0)) is not None:
        assert 1970 <= datetime.fromtimestamp(due / 1000, UTC).year <= 9001


def clock_changes(zone):
    days = [datetime(2026, 1, 1, 12, tzinfo=ZoneInfo(zone)) + timedelta(days=n) for n in range(365)]
    return [(zone, day) for day in days if day.utcoffset() != (day + timedelta(days=1)).utcoffset()]


@fuzz(60)
@given(
    st.sampled_from([change for zone in ZONES for change in clock_changes(zone)]),
    st.tuples(st.sampled_from([0, 59]), st.sampled_from([0, 1, 29, 30, 59]), st.sampled_from([23, 0, 1, 2, 3])),
    st.lists(st.sampled_from([0, 1, 1_800_000, 3_600_000, 7_200_000]), min_size=4, max_size=4),
)
def test_a_daily_cron_is_due_once_a_day_when_the_clocks_change(change, time, delays):
    """`delays` says how late each time fires."""
    (zone, day), (second, minute, hour) = change, time
    now = round((day - timedelta(days=2)).timestamp() * 1000)
    wanted = (day - timedelta(days=1 + (hour > 12))).replace(hour=hour, minute=minute, second=second)
    for number, delay in enumerate(delays):
        due = timing.next_time(f"{second} {minute} {hour} * * *", zone, now)
        local = wanted + timedelta(days=number)
        # A time that the clocks skip has two readings, and is due between them.
        first, second_reading = (local.replace(fold=fold).timestamp() * 1000 for fold in (0, 1))
        assert min(first, second_reading) <= due <= first
        now = due + delay
