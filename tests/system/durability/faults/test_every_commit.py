"""Repeats a scenario once for each of its commits, with a fault at that commit."""

import asyncio
import itertools
import json
import re
from collections import Counter
from functools import partial

import pytest

from tests.harness import eventually
from tests.harness.forks import FORKS
from tests.system.durability import bill, wrapper
from tests.system.durability.backend import Backend
from tests.system.durability.biller import Biller
from tests.system.durability.checks import DELTAS, check_files, check_stream, types
from tests.system.durability.scenarios import SCENARIOS, TOOLS

pytestmark = [pytest.mark.edits_history, pytest.mark.single_node]

FAULTS = {
    "killed just after": partial(wrapper.die_at_commit, committed=True),
    "killed just before": partial(wrapper.die_at_commit, committed=False),
    "disk full": wrapper.fail_at_commit,
}
_ID = re.compile(r"\b(?:call|apr|agent|seed)_[0-9a-f_]{12,}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
# A crash may repeat these events, and a parent may miss a short-lived status of a child.
_REPEATABLE = {*DELTAS, "run.resumed", "tool.call.request", "tool_chain.diagnosed", "agent.updated"}


async def record_of(kernel, session):
    """Returns everything that a crash must not change, for a session and its children."""
    await check_files(kernel, session)
    children = (await session.client.call("session.list", parent_session_id=session.id))["sessions"]
    approvals = (await session.call("approval.list"))["approvals"]
    log = await session.log()
    return {
        "history": [(each["role"], each["hidden"], each["content"]) for each in await session.messages()],
        "seeds": [seed["content"] for seed in (await session.call("context.preview"))["seeds"]],
        "approvals": sorted(
            (str(each["input"]), str(each.get("requested_input")), each["status"]) for each in approvals
        ),
        "runs": [(run["status"], run["traces"], run["content"]) for run in (await session.call("run.list"))["runs"]],
        "events": Counter(event["event_type"] for event in log if event["event_type"] not in _REPEATABLE),
        "children": [
            await record_of(kernel, session.client.session(child["session_id"]))
            for child in sorted(children, key=lambda child: child["title"])
        ],
    }


def without_chance(record):
    """Removes times and numbers the ids in order of appearance, so that references are still compared."""
    numbers = {}
    text = _TIME.sub("time", json.dumps(record, sort_keys=True))
    return json.loads(_ID.sub(lambda found: f"id{numbers.setdefault(found[0], len(numbers))}", text))


async def check_bill(backend, biller, model, scenario, faulty_commit):
    """Checks the records of one play against the model's requests, and forgets those requests."""
    max_stopped = scenario.concurrent_model_calls if faulty_commit else 0
    counts = bill.match(model.requests, await biller.pull(backend), max_stopped=max_stopped)
    assert bill.violations(counts) == {}, f"at commit {faulty_commit}"
    assert counts["records exact"] > 0
    model.requests.clear()


async def check_totals(deployment, biller):
    async with Backend(deployment) as backend:
        assert bill.violations(await biller.audit(backend, prices={})) == {}


async def restart_when_dead(kernel):
    while True:
        while kernel.process.poll() is None:
            await asyncio.sleep(0.005)
        await kernel.start()


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=() if "after" in name else pytest.mark.long) for name in FAULTS]
)
@pytest.mark.parametrize("kind", SCENARIOS)
async def test_a_fault_at_any_commit_leaves_the_same_history_and_runs_no_tool_twice(new_kernel, model, kind, fault):
    countdown, biller = FORKS.RawValue("i", 0), Biller()
    kernel = await new_kernel(fault=partial(FAULTS[fault], countdown))

    async def play(faulty_commit):
        scenario = kind()
        model.respond_with(bill.with_unique_counts(scenario.reply))
        async with Backend(kernel, TOOLS, scenario.run_tool) as backend:
            session = await backend.follow(f"s{faulty_commit}")
            await scenario.prepare(session)
            countdown.value = faulty_commit
            await scenario.play(session)
            fault_not_reached, countdown.value = countdown.value > 0, 0
            record = without_chance(await record_of(kernel, session))
            check_stream(backend.seen[session.id], await session.log())
            await check_bill(backend, biller, model, scenario, faulty_commit)
        assert set(types(backend.seen[session.id])) >= set(kind.must_happen)
        assert tuple(sorted(scenario.ran)) == kind.effects, f"at commit {faulty_commit}"
        return record, fault_not_reached

    supervisor = asyncio.create_task(restart_when_dead(kernel))
    try:
        undisturbed, _ = await play(0)
        for faulty_commit in itertools.count(1):
            process = kernel.process
            record, fault_not_reached = await play(faulty_commit)
            assert record == undisturbed, f"at commit {faulty_commit}"
            if fault_not_reached:
                break
            assert process.poll() == (None if fault == "disk full" else -9)
    finally:
        supervisor.cancel()
    assert faulty_commit > 5
    await check_totals(kernel, biller)
    if fault == "disk full":
        await eventually(lambda: kernel.log.count("commit failed") == faulty_commit - 1)
