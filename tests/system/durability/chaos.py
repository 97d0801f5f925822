"""Kills the kernel and its executors again and again under load, and counts what went wrong."""

import argparse
import asyncio
import contextlib
import itertools
import logging
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from agentkernel_server.testing import Call, FakeModel, Reply
from tests.harness import Refused
from tests.harness.nginx import Nginx
from tests.harness.services import Postgres, Redis
from tests.system.durability import wrapper
from tests.system.durability.backend import Backend
from tests.system.durability.checks import as_logged
from tests.system.durability.deployment import BalancedCluster, flags_for
from tests.system.durability.processes import ForkedKernel
from tests.system.durability.workers import TOOLS, Workers

VIOLATIONS = (
    "acknowledged inputs lost",
    "tool effects repeated",
    "stuck runs",
    "reused sequence numbers",
    "inputs repeated",
    "events missed",
    "tool outcomes misreported",
)
# Each restart resets the grace period, so it must be short enough for lost calls to settle between two restarts.
FLAGS = ("--tool-grace", 0.5, "--claim-seconds", 1)
_SECONDS_TO_FINISH = 45


def reply(request):
    last = request.turns[-1]
    calls = [] if last.role == "tool" else [Call(name, {"for": last.text.split()[-1]}) for name in TOOLS]
    return Reply("Some words that take a while", calls=calls, delay=0.01)


class User:
    """Sends one input after another to its session, some as steers or into the queue."""

    def __init__(self, session, rng):
        self.session = session
        self.rng = rng
        self.acknowledged = {}
        self.is_leaving = False

    async def talk(self):
        texts = (f"{self.session.id}-{n}" for n in itertools.count())
        # Keeps each step as cheap as the first.
        await self.session.call("context.trim.set", mode="keep_recent_messages", keep_messages=12)
        while not self.is_leaving:
            for if_busy in ["queue", *self.rng.choice([[], [], ["steer"], ["queue"]])]:
                text = next(texts)
                run_id = self.acknowledged[text] = await self.session.begin(text, if_busy=if_busy, idempotency_key=text)
            # A run that does not end is counted by the audit, and a lost one as a lost input too.
            with contextlib.suppress(AssertionError, Refused):
                await self.session.end_of(run_id)


async def audit(user, seen, effects, counts):
    session = user.session
    history = await pages(session, "session.messages", "messages", "after_message_id", "message_id", limit=200)
    log = await pages(session, "events.pull", "events", "since_seq", "event_seq", limit=5000)

    inputs = Counter(each["text"] for each in history if (each["role"], each["kind"]) == ("user", "normal"))
    counts["inputs"] += len(user.acknowledged)
    counts["acknowledged inputs lost"] += len(user.acknowledged.keys() - inputs.keys())
    counts["inputs repeated"] += inputs.total() - len(inputs)

    runs = await pages(session, "run.list", "runs", "cursor", None, limit=1000)
    counts["stuck runs"] += len(set(user.acknowledged.values()) - {run["run_id"] for run in runs})
    counts.update(f"runs {run.get('code', run['status'])}" for run in runs)

    logged = {event["event_seq"]: event for event in as_logged(log)}
    heard = {event["event_seq"]: event for event in as_logged(seen)}
    counts["events"] += len(seen)
    counts["reused sequence numbers"] += len(seen) - len(heard) + len(log) - len(logged)
    counts["reused sequence numbers"] += sum(logged.get(seq, event) != event for seq, event in heard.items())
    counts["events missed"] += len(logged.keys() - heard.keys())

    ran = {call_id for call_id, _, _ in effects}
    for result in (event["payload"] for event in log if event["event_type"] == "tool.call.result"):
        outcome = result.get("code", "answered")
        counts[f"calls {outcome}"] += 1
        counts["tool outcomes misreported"] += outcome == ("not_run" if result["call_id"] in ran else "answered")


async def pages(session, command, listing, cursor_name, cursor_field, **query):
    items = []
    while (page := await session.call(command, **query))[listing]:
        items += page[listing]
        query[cursor_name] = items[-1][cursor_field] if cursor_field else page["next_cursor"]
    return items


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


async def chaos(deployment, model, folder, *, kills, sessions, seed):
    """Returns counters, including those in `VIOLATIONS`. `deployment` must be running, with `model` as provider."""
    rng, counts = random.Random(seed), Counter()
    model.respond_with(reply)
    async with Workers(deployment, folder / "effects", rng) as workers, Backend(deployment) as backend:
        await workers.ready(backend)
        users = [User(await backend.follow(f"s{n}"), random.Random(rng.random())) for n in range(sessions)]
        talks = [asyncio.create_task(user.talk()) for user in users]
        try:
            faults = getattr(deployment, "faults", {"kernel kills": deployment.crash_and_restart})
            await inject_faults(backend, faults | {"executor kills": workers.kill_one}, kills, rng, counts)
            for user in users:
                user.is_leaving = True
            ended, _ = await asyncio.wait(talks, timeout=_SECONDS_TO_FINISH)
        finally:
            for talk in talks:
                talk.cancel()
        for talk in ended:
            talk.result()
        effects = workers.effects()
        for user in users:
            await audit(user, backend.seen[user.session.id], effects, counts)
    # Effects are compared by input and not by call id, so that a repeated model step is also detected.
    once_only = [(tool, given) for _, tool, given in effects if not TOOLS[tool].get("idempotent")]
    counts["tool effects"] = len(once_only)
    counts["tool effects repeated"] = len(once_only) - len(set(once_only))
    counts["reused sequence numbers"] += backend.conflicts
    return counts


@contextlib.asynccontextmanager
async def deployed(folder, model, *, cluster, seed=1, fault=None):
    """One kernel, or three nodes behind nginx on a Postgres and a Redis of their own."""
    flags = (*flags_for(model), *FLAGS)
    async with contextlib.AsyncExitStack() as stack:
        if cluster:
            services = stack.enter_context(Postgres()), stack.enter_context(Redis())
            deployment = BalancedCluster(folder, services, *flags, rng=random.Random(seed), fault=fault)
        else:
            deployment = ForkedKernel(folder, *flags, fault=fault)
        await deployment.start()
        stack.push_async_callback(deployment.kill)
        if cluster:
            deployment.proxy = stack.enter_context(Nginx(Path(folder) / "nginx", deployment.nodes, tls=False))
        yield deployment
    deployment.check_log()


async def main(options):
    with tempfile.TemporaryDirectory(prefix="agentkernel-chaos-") as name:
        async with FakeModel() as model:
            fault = wrapper.forget_claims if options.break_claims else None
            async with deployed(name, model, cluster=options.cluster, seed=options.seed, fault=fault) as deployment:
                sizes = {"kills": options.kills, "sessions": options.sessions, "seed": options.seed}
                counts = await chaos(deployment, model, Path(name), **sizes)
    assert model.violations == []
    for name in (*sorted(counts.keys() - VIOLATIONS), *VIOLATIONS):
        print(f"{counts[name]:>8}  {name}")
    return any(counts[violation] for violation in VIOLATIONS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="make chaos", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--sessions", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cluster", action="store_true", help="three nodes behind nginx, with more kinds of fault")
    parser.add_argument("--break-claims", action="store_true", help="hand claimed calls over again, which must fail")
    # asyncio warns about each write to a kernel that has just been killed.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    sys.exit(asyncio.run(main(parser.parse_args())))
