"""The load of the chaos test. Each session has an account of the same name, and half of the accounts have a budget."""

import asyncio
import contextlib
import itertools
from collections import Counter

from tests.harness import Refused
from tests.system.durability.chaos.hooks import HOOKS
from tests.system.durability.chaos.provider import PROFILES, prompt_for
from tests.system.durability.screening import MARK, MASK


async def start_run(session, command="session.send", /, **payload):
    """Returns the run's id. A send that is repeated after its run has failed gets that failure as its response."""
    try:
        return (await session.call(command, wait=False, **payload))["run_id"]
    except Refused as refusal:
        assert "run_id" in refusal.payload, refusal
        return refusal.payload["run_id"]


class Customer:
    def __init__(self, rng):
        self.rng = rng
        self.is_leaving = False
        self.stops = Counter()
        """For each account, how many cancels and deletes were sent."""

    async def join_account(self, session, account, **provider):
        prompt = prompt_for(account)
        await session.call("session.update", account=account)
        # A system prompt would hide the agent's.
        await session.call("context.seed.add", content=prompt, idempotency_key="account")
        await session.call("context.configure", instructions=prompt)
        await session.call("provider.update", profile=self.rng.choice(list(PROFILES)), **provider)

    async def open_account(self, session):
        await self.join_account(session, session.id)
        if self.rng.random() < 0.5:
            await session.client.call("budget.set", account=session.id, max_cost_usd=10_000, max_tokens=10**9)

    async def wait_a_moment(self):
        """Often very short, so that the next command may arrive before the kernel has sent its request."""
        await asyncio.sleep(self.rng.choice([0, self.rng.uniform(0, 0.2)]))


class User(Customer):
    """Sends one input after another to its session, some as steers or into the queue. Cancels and summarises too."""

    def __init__(self, session, rng, number, publisher, stream):
        """`number` decides which features the session uses. With a `stream`, the inputs are sent over HTTP."""
        super().__init__(rng)
        self.session, self.stream = session, stream
        self.agent = {1: "front", 3: "sales"}.get(number % 4)
        self.is_screened = number % 4 in (1, 2)
        self.acknowledged = {}
        """The run of each input, by the text that must be stored."""
        self.min_versions = {}
        """For each run, the agents' versions that had been acknowledged before its input was sent."""
        self._publisher = publisher
        self._summarizes_on_pause = number % 3 == 0

    async def talk(self):
        session = self.session
        texts = (f"{session.id}-{n}" for n in itertools.count())
        await self.open_account(session)
        await session.call("session.update", metadata={"screened": self.is_screened})
        if self.agent:
            await session.call("session.update", agent=self.agent)
        elif self.is_screened:
            await session.call("session.update", hooks=HOOKS)
        await session.register("pick", external=True)
        # Both keep each step as cheap as the first.
        if self._summarizes_on_pause:
            await session.call("context.configure", pause_at=8, on_pause="summarize")
        else:
            await session.call("context.trim.set", mode="keep_recent_messages", keep_messages=12)
        while not self.is_leaving:
            modes = ["queue", *self.rng.choice([[], [], ["steer"], ["queue"]])]
            action = self.rng.choices([None, "cancel", "summarize now", "summarize after"], [65, 15, 10, 10])[0]
            for if_busy in modes:
                run_id = await self._send(next(texts), if_busy, may_wait=len(modes) == 1 and action is None)
            if action == "cancel":
                await self.wait_a_moment()
                self.stops[session.id] += 1
                # Only the active run, since cancelling a queued run would withdraw its input.
                await session.call("run.cancel")
            elif action == "summarize now":
                await self.wait_a_moment()
                await self._summarize()
            # A run that does not end is counted by the audit, and a lost one as a lost input too.
            with contextlib.suppress(AssertionError, Refused):
                await session.end_of(run_id)
            if action == "summarize after":
                await self._summarize()

    async def _send(self, name, if_busy, *, may_wait):
        text, versions = f"{MARK} {name}" if self.is_screened else name, dict(self._publisher.versions)
        options = {"if_busy": if_busy, "idempotency_key": name}
        if self.stream:
            run_id = await self.stream.send(message=text, wait=may_wait, **options)
        else:
            run_id = await start_run(self.session, message=text, **options)
        self.acknowledged[text.replace(MARK, MASK)] = run_id
        if if_busy == "queue":  # A steer joins a run that may have started long before.
            self.min_versions[run_id] = versions
        return run_id

    async def _summarize(self):
        try:
            await self.session.call("context.summarize")
        except Refused as refusal:
            assert "no answered message" in refusal.payload["error"], refusal


class Visitor(Customer):
    """Opens one short session after another, and deletes each: when idle, in mid-stream, or just after a send."""

    def __init__(self, backend, name, rng, model):
        super().__init__(rng)
        self._backend, self._name, self._model = backend, name, model

    async def talk(self):
        for number in itertools.count():
            session = self._backend.session(f"{self._name}-{number}")
            await self.open_account(session)
            await session.end_of(await start_run(session, message="Hello", idempotency_key="hello"))
            if number % 3 != 2:
                await start_run(session, message="Now stall", idempotency_key="stall")
            if number % 3 == 0:
                with contextlib.suppress(TimeoutError):  # The run may have failed.
                    await asyncio.wait_for(self._model.stalls[session.id].reached(), 10)
            await self.wait_a_moment()
            self.stops[session.id] += 1
            await session.call("session.delete", permanent=True)
            if self.is_leaving:
                return
