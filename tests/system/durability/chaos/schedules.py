"""Schedules that come due during the faults. Each sends to a session or to an agent, and a hook screens its message."""

import asyncio
import itertools
from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.system.durability.chaos import history
from tests.system.durability.chaos.hooks import HOOKS
from tests.system.durability.chaos.provider import prompt_for
from tests.system.durability.chaos.users import Customer
from tests.system.durability.screening import MARK

VIOLATIONS = ("due times lost", "due times fired twice", "due times fired early")
_CRON_SECONDS = 2
_TARGETS = {"session": {"session_id": "planned-once"}, "agent": {"agent": "clerk"}}
_CRON_TARGETS = {"cron-session": {"session_id": "planned-often"}, "cron-agent": {"agent": "clerk"}}


class Planner(Customer):
    """Keeps two `cron` schedules, and puts one `at` schedule after another."""

    def __init__(self, backend, rng):
        super().__init__(rng)
        self._backend = backend
        self._times = {}
        """The time of each acknowledged `at` schedule."""
        self.counts = Counter()

    async def talk(self):
        await self._backend.call("agent.put", name="clerk", hooks=HOOKS, provider={"profile": "chat"})
        for session in map(self._backend.session, ("planned-once", "planned-often")):
            await session.call("session.update", agent="clerk")
            await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=4)
        for name, target in _CRON_TARGETS.items():
            await self._put(name, name, cron=f"*/{_CRON_SECONDS} * * * * *", **target)
        for number in itertools.count():
            await self._fire_once(f"once-{number}")
            await self._backend.call("schedule.delete", name=f"once-{number - 2}")  # So the list stays short.
            if self.is_leaving:
                break
        since = datetime.now(UTC) - timedelta(seconds=_CRON_SECONDS)

        def has_fired_lately(schedule):
            return schedule["last_fired_at"] and datetime.fromisoformat(schedule["last_fired_at"]) > since

        # A `cron` may skip times, but one that no longer fires is stuck.
        for name in _CRON_TARGETS:
            await self._until(name, has_fired_lately)
            await self._backend.call("schedule.delete", name=name)

    async def _fire_once(self, name):
        kind, at = self.rng.choice(list(_TARGETS)), datetime.now(UTC) + timedelta(seconds=self.rng.uniform(0, 1))
        fields = {"at": at.isoformat(timespec="milliseconds"), **_TARGETS[kind]}
        await self._put(name, f"once-{kind}", **fields)
        self._times[name] = datetime.fromisoformat(fields["at"])
        fired = await self._until(name, lambda schedule: schedule["next_at"] is None)
        self.counts["one-time schedules fired"] += 1
        # A program puts its schedules again at each start, which must fire nothing.
        await self._put(name, f"once-{kind}", **fields)
        if fired["last_run_id"]:
            await self._backend.call("run.get", run_id=fired["last_run_id"], wait=True)

    async def _put(self, name, account, **fields):
        message = f"{prompt_for(account)} {MARK} Report."
        await self._backend.call("schedule.put", name=name, message=message, account=account, **fields)

    async def _until(self, name, holds):
        while True:
            [schedule] = [
                each for each in (await self._backend.call("schedule.list"))["schedules"] if each["name"] == name
            ]
            if holds(schedule):
                return schedule
            await asyncio.sleep(0.1)

    async def audit(self, counts):
        fired = {name: [] for name in (*self._times, *_CRON_TARGETS)}
        for session_id in await self._session_ids():
            session = self._backend.session(session_id)
            for message in history.inputs_of(await history.messages_of(session)):
                run = await session.end_of(message["run_id"])
                fired.setdefault(message["metadata"]["schedule"], []).append(datetime.fromisoformat(run["created_at"]))
        for name, at in self._times.items():
            counts["due times lost"] += not fired[name]
            counts["due times fired twice"] += len(fired[name][1:])
            counts["due times fired early"] += sum(time < at for time in fired[name])
        for name in _CRON_TARGETS:
            periods = [time.timestamp() // _CRON_SECONDS for time in fired[name]]
            counts["cron times fired"] += len(periods)
            counts["due times lost"] += not periods
            counts["due times fired twice"] += len(periods) - len(set(periods))

    async def _session_ids(self):
        """Lists until two passes agree, since a run that ends meanwhile moves its session to another page."""
        found, before = set(), None
        while found != before:
            before, pages = set(found), itertools.count()
            query = {"agent": "clerk", "limit": 100}
            while sessions := (await self._backend.call("session.list", page=next(pages), **query))["sessions"]:
                found.update(each["session_id"] for each in sessions)
        return found
