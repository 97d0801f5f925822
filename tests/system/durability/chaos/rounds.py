"""One round: starts the load, injects the faults, lets the load finish, and audits what was stored."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter
from pathlib import Path

from agentkernel_server.testing import FakeModel
from tests.harness import eventually
from tests.harness.http import Http
from tests.harness.nginx import Nginx
from tests.harness.services import Postgres, Redis
from tests.system.durability import bill
from tests.system.durability.biller import Biller
from tests.system.durability.chaos import agents, billing, caps, detached, history, hooks, schedules, streams
from tests.system.durability.chaos.provider import UnreliableModel, account_of, write_profiles
from tests.system.durability.chaos.users import User, Visitor
from tests.system.durability.chaos.workers import Workers
from tests.system.durability.deployment import BalancedCluster, flags_for
from tests.system.durability.processes import ForkedKernel
from tests.system.durability.screening import Watched

VIOLATIONS = (
    "stuck clients",
    *(name for each in (history, agents, caps, hooks, schedules, detached, streams, bill) for name in each.VIOLATIONS),
)
FEATURES = (
    *("runs completed", "calls answered", "agent versions put", "hand-offs", "runs refused at a cap"),
    *("masked results", "masked answers", "one-time schedules fired", "detached calls answered"),
    *("SSE streams resumed", "inputs over HTTP", "records cancelled", "records failed"),
    *("records of summaries", "records of deleted sessions"),
)
"""The load continues after the last fault until each of these has been counted."""
# Each restart resets the grace period, so it must be short enough for lost calls to settle between two restarts.
FLAGS = ("--tool-grace", 0.5, "--claim-seconds", 1)
_SECONDS_TO_FINISH = 45


async def inject_faults(backend, faults, kills, rng, counts):
    """Spaces the faults by event count, so that slow and fast machines do the same work between two faults."""

    def events():
        return sum(map(len, backend.seen.values()))

    names = list(itertools.islice(itertools.cycle(faults), kills))
    rng.shuffle(names)
    for name in names:
        goal = events() + rng.randrange(25 * len(backend.seen))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(backend.until(lambda goal=goal: events() >= goal), 10)
        await faults[name]()
        counts[name] += 1


class _Load:
    """All the clients of a round."""

    def __init__(self, backend, http, model, rng):
        self._backend, self._http, self._model, self._rng = backend, http, model, rng
        self._replies = UnreliableModel(self._new_rng())
        model.respond_with(bill.with_unique_counts(self._replies.reply, account_of))
        self._biller = Biller()
        self._publisher = agents.Publisher(backend, self._new_rng())
        self._spender = caps.Spender(backend, self._new_rng())
        self._planner = schedules.Planner(backend, self._new_rng())
        self._answerer = detached.Answerer(backend, self._new_rng(), self._replies.screened)
        self._users, self._streams = [], []
        self.customers = [self._spender, self._planner]
        """Those who finish their work when they are told to leave."""

    def _new_rng(self):
        return random.Random(self._rng.random())

    async def prepare(self, sessions):
        await self._publisher.put_all()
        for number in range(sessions):
            session, stream = await self._backend.follow(f"s{number}"), None
            if number % 5 in (1, 4):
                self._streams.append(stream := streams.Stream(self._http, session.id, self._new_rng()))
            self._users.append(User(session, self._new_rng(), number, self._publisher, stream))
        self._replies.screened.update(user.session.id for user in self._users if user.is_screened)
        self.customers += self._users
        self.customers += [
            Visitor(self._backend, f"v{n}", self._new_rng(), self._replies) for n in range(1 + sessions // 8)
        ]

    def background_jobs(self):
        jobs = self._biller.follow(self._backend), self._publisher.publish(), self._answerer.follow()
        return [*jobs, *(stream.follow() for stream in self._streams)]

    def exercised(self):
        """Counts what the clients have seen happen so far."""
        counts = Counter(billing.exercised(self._biller.seen))
        for events in self._backend.seen.values():
            counts.update(history.exercised(events))
        for client in (self._publisher, self._spender, self._planner, self._answerer, *self._streams):
            counts.update(client.counts)
        return counts

    async def wait_for_streams(self):
        # A stream that stays behind is counted by the audit.
        with contextlib.suppress(TimeoutError):
            for stream in self._streams:
                await stream.catch_up(self._backend)

    async def audit(self, effects, kernel_faults, counts):
        await self._answerer.pull()
        for user in self._users:
            stored = await history.read(user.session)
            history.audit(user, stored, self._backend.seen[user.session.id], effects, counts)
            detached.audit(stored, self._answerer.items[user.session.id], counts)
            if user.agent:
                agents.audit(user, stored, counts)
            if user.stream:
                user.stream.audit(stored.log, counts)
        history.audit_effects(effects, counts)
        counts["reused sequence numbers"] += self._backend.conflicts
        await self._publisher.audit(counts)
        await self._planner.audit(counts)
        stops = sum((customer.stops for customer in self.customers), Counter())
        await billing.audit(self._backend, self._biller, self._model.requests, stops, kernel_faults, counts)
        counts.update(self.exercised())
        frames = [frame for stream in self._streams for frame in (*stream.seen, *stream.of_sends)]
        hooks.audit_traffic([*self._backend.leaks, *frames], self._model.requests, counts)


async def play(folder, *, kills, sessions, seed, cluster=False, fault=None):
    """Returns counters, including those in `VIOLATIONS`."""
    async with FakeModel() as model, _deployed(folder, model, cluster, seed, fault) as deployment:
        counts = await _run_load(deployment, model, folder, kills, sessions, seed)
    assert model.violations == []
    return counts


async def _run_load(deployment, model, folder, kills, sessions, seed):
    rng, counts = random.Random(seed), Counter()
    async with (
        Workers(deployment, folder / "effects", rng) as workers,
        Watched(deployment) as backend,
        Http(deployment) as http,
    ):
        await workers.ready(backend)
        load = _Load(backend, http, model, rng)
        await load.prepare(sessions)
        talks = [asyncio.create_task(customer.talk()) for customer in load.customers]
        jobs = [asyncio.create_task(job) for job in load.background_jobs()]
        try:
            faults = getattr(deployment, "faults", {"kernel kills": deployment.crash_and_restart})
            await inject_faults(backend, faults | {"executor kills": workers.kill_one}, kills, rng, counts)
            with contextlib.suppress(TimeoutError):  # The counts then show what is missing.
                await eventually(lambda: set(FEATURES) <= (+load.exercised()).keys(), _SECONDS_TO_FINISH)
            for customer in load.customers:
                customer.is_leaving = True
            _, unfinished = await asyncio.wait(talks, timeout=_SECONDS_TO_FINISH)
            counts["stuck clients"] = len(unfinished)
            await load.wait_for_streams()
        finally:
            await _cancel([*talks, *jobs])
        await load.audit(workers.effects(), kills - counts["executor kills"], counts)
    await hooks.audit_storage(deployment, folder, counts)
    return counts


async def _cancel(tasks):
    """Raises the error of a task that had failed."""
    for task in tasks:
        task.cancel()
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome


@contextlib.asynccontextmanager
async def _deployed(folder, model, cluster, seed, fault):
    """One kernel, or three nodes behind nginx on a Postgres and a Redis of their own."""
    flags = (*flags_for(model), *FLAGS)
    async with contextlib.AsyncExitStack() as stack:
        if cluster:
            services = stack.enter_context(Postgres()), stack.enter_context(Redis())
            deployment = BalancedCluster(folder, services, *flags, rng=random.Random(seed), fault=fault)
        else:
            deployment = ForkedKernel(folder, *flags, fault=fault)
        for node in deployment.nodes if cluster else [deployment]:
            write_profiles(node.data_dir, model)
        await deployment.start()
        stack.push_async_callback(deployment.kill)
        if cluster:
            deployment.proxy = stack.enter_context(Nginx(Path(folder) / "nginx", deployment.nodes, tls=False))
        yield deployment
    deployment.check_log()
