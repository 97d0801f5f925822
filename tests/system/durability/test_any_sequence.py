"""Sends, cancels, claims, results, drops and restarts in any order, against a small model of what must happen."""

import asyncio
from dataclasses import dataclass, field
from functools import wraps

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from agentkernel_server.testing import Call, FakeModel, Gate, Reply
from tests.harness import Client
from tests.harness.client import TIMEOUT_SECONDS
from tests.system.durability.checks import ENDINGS, check_stream, claim, finish, follow, requests_of, until_executors
from tests.system.durability.deployment import flags_for
from tests.system.durability.processes import ForkedKernel
from tests.system.durability.reference import TOOL_OPTIONS, Reference

ANY = st.integers(0, 7)


def reply(request):
    last = request.turns[-1]
    action = last.text.split()[-1] if last.role == "user" else "answer"
    return {
        "call": Reply(calls=[Call(name) for name in TOOL_OPTIONS]),
        "stall": Reply(["hmm", Gate()]),
        "answer": "done",
    }[action]


def recent(items, back):
    return items[-1 - back % len(items)]


@dataclass
class World:
    """The real system. All examples share one deployment, and each uses its own session."""

    runner: asyncio.Runner
    deployment: ForkedKernel
    examples: int = 0
    situations: set = field(default_factory=set)


def step(act):
    """Wraps a rule's action. After the action, the kernel must reach the same state as the reference model."""

    @wraps(act)
    def run(self, **arguments):
        self.world.runner.run(act(self, **arguments))
        self.world.runner.run(self.compare())

    return run


class Machine(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        world.examples += 1
        self.world, self.id = world, f"s{world.examples}"
        self.expected = Reference()
        self.sends = []
        self.apps, self.executors = [], []
        self.agreed = False

    @property
    def app(self):
        return self.apps[-1]

    async def join(self):
        return (await Client.connect(self.world.deployment.url)).session(self.id)

    def seen(self):
        return [event for app in self.apps for event in app.events()]

    async def connect_app(self):
        cursor = max((event["event_seq"] for event in self.seen()), default=0)
        self.apps.append(await self.join())
        await follow(self.app, cursor)

    async def connect_executor(self):
        self.executors.append(await self.join())
        for name, options in TOOL_OPTIONS.items():
            await self.executors[-1].client.call("tool.register", tool_name=name, **options)
        self.expected.executor_connected()

    async def compare(self):
        self.agreed = False
        deadline = asyncio.get_running_loop().time() + TIMEOUT_SECONDS
        while True:
            state = await self.app.call("session.state")
            actual = {
                "active": state["active_run"] and state["active_run"]["run_id"],
                "queue": [run["run_id"] for run in state["queued_runs"]],
                "open": [call["tool_name"] for call in state["pending_tools"]],
                "text": state["partial_text"],
                "history": [self.summary(message) for message in await self.app.messages()],
            }
            if actual == self.expected.expected_state() or asyncio.get_running_loop().time() > deadline:
                break
            await asyncio.sleep(0.002)
        assert actual == self.expected.expected_state()

        made = [block["id"] for each in await self.app.messages() for block in each["content"] if "id" in block]
        for call, call_id in zip(self.expected.calls, made, strict=True):
            call.call_id = call_id
        if self.expected.has_executor:
            await requests_of(self.executors[-1])
        given = [event["payload"]["call_id"] for each in self.executors for event in each.events("tool.call.request")]
        assert [given.count(call_id) for call_id in made] == [call.deliveries for call in self.expected.calls]
        self.agreed = True

    @staticmethod
    def summary(message):
        def outcome(text):
            return "outcome_unknown" if "outcome is unknown" in text else "not_run" if "was not run" in text else text

        if message["kind"] == "tool_result":
            return [outcome(block["content"]) for block in message["content"]]
        return message["text"]

    @initialize()
    @step
    async def begin(self):
        await self.connect_app()
        await self.connect_executor()
        await self.submit("call", "reject")

    async def submit(self, action, if_busy):
        given = {"message": f"{len(self.sends)} {action}", "if_busy": if_busy, "idempotency_key": str(len(self.sends))}
        if if_busy == "reject" and self.expected.active:
            assert (await self.app.refused("session.send", **given))["code"] == "session_busy"
            return
        run_id = await self.app.begin(**given)
        self.sends.append((given, run_id))
        self.expected.send(run_id, given["message"], if_busy)

    @rule(
        action=st.sampled_from(["call", "call", "stall", "answer"]),
        if_busy=st.sampled_from(["queue", "steer", "interrupt", "reject"]),
    )
    @step
    async def send(self, action, if_busy):
        await self.submit(action, if_busy)

    @rule(back=ANY)
    @step
    async def send_again(self, back):
        given, run_id = recent(self.sends, back)
        assert await self.app.begin(**given) == run_id

    @rule(back=ANY)
    @step
    async def cancel(self, back):
        run = recent(self.expected.runs, back)
        assert (await self.app.call("run.cancel", run_id=run.run_id))["cancelled"] == self.expected.cancel(run)

    @precondition(lambda self: self.expected.claimable)
    @rule(back=st.integers(0, 1), claim_ids=st.lists(st.sampled_from("ab"), min_size=1, max_size=2))
    @step
    async def claim(self, back, claim_ids):
        call = recent(self.expected.claimable, back)
        claimant = self.executors[-1] if self.expected.has_executor else self.app
        for claim_id in claim_ids:
            granted = await claim(claimant, vars(call), claim_id)
            assert granted == self.expected.claim(call, claim_id)
            self.world.situations.add(f"claim {'granted' if granted else 'refused'}")

    @rule(backs=st.lists(st.integers(0, 3), min_size=1, max_size=4), result=st.sampled_from(["yes", "no"]))
    @step
    async def answer(self, backs, result):
        for call in [recent(self.expected.calls, back) for back in backs]:
            assert await finish(self.app, vars(call), result) == self.expected.result(call, result)

    @rule()
    @step
    async def drop_the_app(self):
        await self.app.client.drop()
        await self.connect_app()

    @rule(comes_back=st.booleans())
    @step
    async def drop_the_executor(self, comes_back):
        await self.executors[-1].client.drop()
        await until_executors(self.app, 0)
        self.expected.has_executor = False
        if comes_back:
            await self.connect_executor()

    @precondition(lambda self: self.expected.active)
    @rule(executor_comes_back=st.booleans())
    @step
    async def crash(self, executor_comes_back):
        await self.world.deployment.kill()
        for each in (self.app, self.executors[-1]):
            await each.client.drop()
        await self.world.deployment.start()
        self.world.situations.add(f"crash while {self.expected.active.phase}")
        self.expected.crash()
        await self.connect_app()
        if executor_comes_back:
            await self.connect_executor()

    def teardown(self):
        self.world.runner.run(self.close_and_check())

    async def close_and_check(self):
        try:
            await self.app.call("session.close")
            if self.agreed:
                log = await self.app.log()
                check_stream(self.seen(), log)
                endings = [(event["run_id"], event["event_type"]) for event in log if event["event_type"] in ENDINGS]
                expected = [(run.run_id, f"run.{run.ending or 'cancelled'}") for run in self.expected.runs]
                assert sorted(endings) == sorted(expected)
                self.world.situations |= {call.outcome for call in self.expected.calls}
                self.world.situations |= {f"{call.name} again" for call in self.expected.calls if call.deliveries > 1}
        finally:
            for each in self.apps + self.executors:
                await each.client.drop()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_any_sequence_of_commands_and_failures_ends_as_the_rules_say(tmp_path, deploy):
    effort = settings(
        max_examples=25,
        stateful_step_count=25,
        deadline=None,
        database=None,
        # A mismatch shows only after a timeout, so shrinking would take hours.
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    with asyncio.Runner() as runner:
        model = runner.run(FakeModel().__aenter__())
        model.respond_with(reply)
        world = World(runner, deploy(tmp_path, *flags_for(model), node=ForkedKernel))
        try:
            runner.run(world.deployment.start())
            run_state_machine_as_test(seed(4)(lambda: Machine(world)), settings=effort)
        finally:
            runner.run(world.deployment.kill())
            runner.run(model.__aexit__(None, None, None))
    world.deployment.check_log()
    assert model.violations == []
    assert world.situations >= {
        *("claim granted", "claim refused", "ack again", "idempotent again"),
        *("crash while streaming", "crash while waiting", "outcome_unknown", "not_run"),
    }
