"""Each due time of a schedule fires once, across kills, downtime and changes of daylight saving time."""

from datetime import datetime, timedelta
from functools import partial

import pytest

from tests.harness import eventually
from tests.harness.forks import FORKS
from tests.system.durability import wrapper
from tests.system.durability.backend import Backend
from tests.system.durability.wall_clock import set_wall_clock, shift_wall_clock

pytestmark = pytest.mark.single_node

utc = datetime.fromisoformat
DAILY = {"cron": "30 2 * * *", "timezone": "Europe/Paris"}
ONE_TURN = [("user", "Report"), ("assistant", "Done")]


@pytest.fixture
def clock():
    return FORKS.RawValue("q", 0)


@pytest.fixture
def start(new_kernel, model, clock):
    model.respond_with(lambda request: "Done")
    usual = partial(shift_wall_clock, clock), wrapper.look_for_schedules_often
    return lambda *faults: new_kernel(fault=partial(wrapper.together, *usual, *faults))


async def caught_up(backend, now):
    """Waits until the only schedule is not due and its last run has ended. Returns the schedule."""

    async def not_due():
        [schedule] = (await backend.call("schedule.list"))["schedules"]
        return (schedule["next_at"] is None or utc(schedule["next_at"]) > now) and schedule

    schedule = await eventually(not_due)
    if schedule["last_run_id"]:
        await backend.call("run.get", run_id=schedule["last_run_id"], wait=True)
    assert schedule["last_error"] is None
    return schedule


async def transcripts(backend):
    sessions = (await backend.call("session.list"))["sessions"]
    return [await backend.session(each["session_id"]).transcript() for each in sessions]


@pytest.mark.parametrize("committed", [False, True])
@pytest.mark.parametrize("target", [{"session_id": "s"}, {"agent": "a"}], ids=["session", "agent"])
@pytest.mark.parametrize(
    "timing", [{"at": "2031-01-10T01:30Z"}, pytest.param(DAILY, marks=pytest.mark.long)], ids=["at", "cron"]
)
async def test_a_schedule_fires_once_if_the_kernel_is_killed_at_the_firing_commit(
    start, clock, timing, target, committed
):
    countdown = FORKS.RawValue("i", 0)
    set_wall_clock(clock, utc("2031-01-10T00:00Z"))
    kernel = await start(partial(wrapper.die_at_commit, countdown, committed=committed))
    async with Backend(kernel) as backend:
        await backend.call("agent.put", name="a")
        await backend.call("schedule.put", name="n", message="Report", **timing, **target)
        countdown.value = 1
        set_wall_clock(clock, utc("2031-01-10T01:30Z"))
        assert await kernel.exit_code() == -9
        set_wall_clock(clock, restart := utc("2031-01-10T02:30Z"))
        await kernel.start()

        schedule = await caught_up(backend, restart)
        assert (utc(schedule["last_fired_at"]) < restart) == committed
        assert await transcripts(backend) == [ONE_TURN]
        await kernel.crash_and_restart()
        assert await caught_up(backend, restart) == schedule
        assert await transcripts(backend) == [ONE_TURN]


@pytest.mark.parametrize(
    ("first_day", "expected"),
    [
        # On 30 March, Paris has no 02:30. The schedule fires at 03:00.
        ("2031-03-29", ["2031-03-29T01:30Z", "2031-03-30T01:00Z", "2031-03-31T00:30Z"]),
        # On 26 October, Paris has 02:30 at 00:30 and again at 01:30 UTC.
        ("2031-10-25", ["2031-10-25T00:30Z", "2031-10-26T00:30Z", "2031-10-27T01:30Z"]),
    ],
    ids=["spring", "autumn"],
)
async def test_a_daily_schedule_fires_once_a_day_when_daylight_saving_time_changes(start, clock, first_day, expected):
    midnight, fired = utc(f"{first_day}T00:00Z"), []
    set_wall_clock(clock, midnight)
    kernel = await start()
    async with Backend(kernel) as backend:
        await backend.call("schedule.put", "s", name="n", message="Report", **DAILY)
        for now in (midnight + timedelta(minutes=30 * step) for step in range(3 * 48)):
            set_wall_clock(clock, now)
            if now == midnight + timedelta(hours=25):  # The clocks change at this moment.
                await kernel.crash_and_restart()
            await caught_up(backend, now)
            fired += [now] * (len(await backend.session("s").messages()) // 2 - len(fired))
        assert fired == list(map(utc, expected))
        assert await transcripts(backend) == [ONE_TURN * 3]


async def test_the_times_that_were_missed_while_the_kernel_was_down_fire_once(start, clock):
    set_wall_clock(clock, utc("2031-03-25T12:00Z"))
    kernel = await start()
    async with Backend(kernel) as backend:
        await backend.call("schedule.put", "s", name="n", message="Report", **DAILY)
        await kernel.kill()
        set_wall_clock(clock, now := utc("2031-04-04T12:00Z"))
        await kernel.start()
        next_at = utc((await caught_up(backend, now))["next_at"])
        assert (next_at, await transcripts(backend)) == (utc("2031-04-05T00:30Z"), [ONE_TURN])
        set_wall_clock(clock, next_at)
        await caught_up(backend, next_at)
        assert await transcripts(backend) == [ONE_TURN * 2]
