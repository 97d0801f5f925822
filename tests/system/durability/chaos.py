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
from operator import itemgetter
from pathlib import Path

from agentkernel_server.testing import FakeModel
from tests.harness import eventually
from tests.harness.nginx import Nginx
from tests.harness.services import Postgres, Redis
from tests.system.durability import bill, wrapper
from tests.system.durability.backend import Backend
from tests.system.durability.biller import Biller
from tests.system.durability.checks import as_logged, pages
from tests.system.durability.deployment import BalancedCluster, flags_for
from tests.system.durability.processes import ForkedKernel
from tests.system.durability.provider import FALLBACK, PRICES, UnreliableModel, account_of, write_profiles
from tests.system.durability.users import User, Visitor
from tests.system.durability.workers import TOOLS, Workers

VIOLATIONS = (
    "acknowledged inputs lost",
    "tool effects repeated",
    "stuck runs",
    "stuck clients",
    "reused sequence numbers",
    "inputs repeated",
    "events missed",
    "tool outcomes misreported",
    *bill.VIOLATIONS,
)
# Each restart resets the grace period, so it must be short enough for lost calls to settle between two restarts.
FLAGS = ("--tool-grace", 0.5, "--claim-seconds", 1)
_SECONDS_TO_FINISH = 45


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
    counts["pauses for a summary"] += sum(event["event_type"] == "run.paused" for event in log)
    counts["reused sequence numbers"] += len(seen) - len(heard) + len(log) - len(logged)
    counts["reused sequence numbers"] += sum(logged.get(seq, event) != event for seq, event in heard.items())
    counts["events missed"] += len(logged.keys() - heard.keys())

    ran = {call_id for call_id, _, _ in effects}
    for result in (event["payload"] for event in log if event["event_type"] == "tool.call.result"):
        outcome = result.get("code", "answered")
        counts[f"calls {outcome}"] += 1
        counts["tool outcomes misreported"] += outcome == ("not_run" if result["call_id"] in ran else "answered")


async def audit_bill(backend, biller, requests, stops, faults, counts):
    """`stops` counts each account's cancels and deletes, and `faults` the faults that can stop a model call."""

    async def is_settled():
        budgets = [await backend.call("budget.get", account=account) for account in {*map(account_of, requests)}]
        return not any(budget["reserved"]["tokens"] for budget in budgets)

    # A summary whose client lost its connection may still be running. A reservation that stays is counted below.
    with contextlib.suppress(TimeoutError):
        await eventually(is_settled)
    counts.update(await biller.audit(backend, PRICES))
    served, billed = bill.grouped(requests, account_of), bill.grouped(biller.seen, itemgetter("account"))
    for account in {*served, *billed}:
        # A fault can stop a requested summary as well as the call of the run.
        counts.update(bill.match(served[account], billed[account], max_stopped=stops[account] + 2 * faults))
    for record in biller.seen:
        counts[f"records {record['outcome']}"] += 1
        counts["records of the fallback"] += record["model"] == FALLBACK
        counts["records of summaries"] += record["purpose"] == "summary"
        counts["records of deleted sessions"] += record["session_id"] is None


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
    """Returns counters, including those in `VIOLATIONS`. `deployment` comes from `deployed`."""
    rng, counts = random.Random(seed), Counter()
    unreliable, biller = UnreliableModel(random.Random(rng.random())), Biller()
    model.respond_with(bill.with_unique_counts(unreliable.reply))
    async with Workers(deployment, folder / "effects", rng) as workers, Backend(deployment) as backend:
        await workers.ready(backend)
        users = [
            User(await backend.follow(f"s{n}"), random.Random(rng.random()), summarizes_on_pause=n % 3 == 0)
            for n in range(sessions)
        ]
        visitors = [
            Visitor(backend, f"v{n}", random.Random(rng.random()), unreliable) for n in range(1 + sessions // 8)
        ]
        customers = [*users, *visitors]
        talks = [asyncio.create_task(customer.talk()) for customer in customers]
        billing = asyncio.create_task(biller.follow(backend))
        try:
            faults = getattr(deployment, "faults", {"kernel kills": deployment.crash_and_restart})
            await inject_faults(backend, faults | {"executor kills": workers.kill_one}, kills, rng, counts)
            for customer in customers:
                customer.is_leaving = True
            ended, unfinished = await asyncio.wait(talks, timeout=_SECONDS_TO_FINISH)
        finally:
            for task in (*talks, billing):
                task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await billing
        counts["stuck clients"] = len(unfinished)
        for talk in ended:
            talk.result()
        effects = workers.effects()
        for user in users:
            await audit(user, backend.seen[user.session.id], effects, counts)
        stops = sum((customer.stops for customer in customers), Counter())
        await audit_bill(backend, biller, model.requests, stops, kills - counts["executor kills"], counts)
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
        for node in deployment.nodes if cluster else [deployment]:
            write_profiles(node.data_dir, model)
        await deployment.start()
        stack.push_async_callback(deployment.kill)
        if cluster:
            deployment.proxy = stack.enter_context(Nginx(Path(folder) / "nginx", deployment.nodes, tls=False))
        yield deployment
    deployment.check_log()


async def main(options):
    with tempfile.TemporaryDirectory(prefix="agentkernel-chaos-") as name:
        async with FakeModel() as model:
            setup = {"cluster": options.cluster, "seed": options.seed, "fault": options.fault}
            async with deployed(name, model, **setup) as deployment:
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
    for flag, fault, effect in (
        ("--break-claims", wrapper.forget_claims, "hand claimed calls over again"),
        ("--break-bill", wrapper.forget_open_requests, "bill no request that a crash cut off"),
    ):
        parser.add_argument(flag, action="store_const", dest="fault", const=fault, help=f"{effect}, which must fail")
    # asyncio warns about each write to a kernel that has just been killed.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    sys.exit(asyncio.run(main(parser.parse_args())))
