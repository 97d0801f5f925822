"""A scenario with a marker in every text that hooks screen, a hook that masks the marker, and a search for it."""

import asyncio
import contextlib
import itertools
import json

from agentkernel_server.testing import Call, Reply
from tests.harness import Refused
from tests.system.durability.backend import LOST, Backend
from tests.system.durability.checks import check_stream
from tests.system.durability.faults.test_every_commit import record_of, without_chance
from tests.system.durability.scenarios import TOOLS, Scenario, calling

MARK, MASK = "unscreened4111", "masked4111"
LOG_EVERYTHING = ("--log-level", "debug", "--comm-log-dir", "frames")  # That folder is beside the kernel's log.


class Screened(Scenario):
    effects = (("charge", 1), ("charge", 2))
    texts = ("Go", "Checking", "charge done", "look done", "A steer", "Next", "All is done", "And the next")

    def __init__(self):
        super().__init__()
        self.steered = asyncio.Event()

    def reply(self, request):
        step = Reply(f"Checking {MARK}", thinking=f"About {MARK}", calls=[Call("charge", {"n": 1}), Call("look")])
        replies = [step, calling("charge", n=2), f"All is done {MARK}", f"And the next {MARK}"]
        return replies[self.steps_taken(request)]

    async def run_tool(self, call):
        result = await super().run_tool(call)
        await self.steered.wait()
        return f"{result} {MARK}"

    async def prepare(self, session):
        await session.call("session.update", hooks=dict.fromkeys(("input", "tool_result", "output"), "mask"))

    async def play(self, session):
        run_id = await session.begin(f"Go {MARK}", idempotency_key="go")
        await session.event("model.step")
        await session.begin(f"A steer {MARK}", if_busy="steer", idempotency_key="steer")
        queued = await session.begin(f"Next {MARK}", if_busy="queue", idempotency_key="next")
        self.steered.set()
        await self.finish(session, run_id)
        await self.finish(session, queued)


class Watched(Backend):
    """Keeps every frame that shows the marker, apart from a hook's requests."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.leaks = []

    def _receive(self, frame):
        if frame.get("event_type") != "hook.request" and MARK in json.dumps(frame):
            self.leaks.append(frame)
        super()._receive(frame)


class Masker(Watched):
    """Serves the hook `mask`. It drops its connection instead of answering when `drops_at` requests have arrived."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.drops_at = 0
        self.requests = 0

    async def drop(self):
        """To the kernel, this is the same as the death of the hook's process."""
        await self._client.drop()

    async def _resume(self, client):
        await client.call("hook.register", name="mask", timeout_ms=60_000)

    def _receive(self, frame):
        super()._receive(frame)
        if frame.get("event_type") == "hook.request":
            self.requests += 1
            work = self.drop() if self.requests == self.drops_at else _mask(self._client, frame["payload"])
            self._tasks.append(asyncio.create_task(work))


async def _mask(client, request):
    text = request["text"].replace(MARK, MASK)
    try:
        with contextlib.suppress(*LOST):
            await client.call("hook.result", hook_id=request["hook_id"], action="replace", text=text)
    except Refused as refusal:
        assert refusal.payload["retryable"], refusal


async def sweep(deployment, model, with_fault, *, client_node, hook_node, before_each=None):
    """Plays `Screened` with no fault, and then with a fault at each position, until a play ends before its fault.

    `with_fault(position, masker, play)` awaits `play`, and returns whether the fault happened. Position 0 is no fault.
    Returns the number of faults.
    """
    for position in itertools.count():
        scenario, session_id = Screened(), f"s{position}"
        model.respond_with(scenario.reply)
        if before_each:
            await before_each(session_id)
        async with Watched(client_node, TOOLS, scenario.run_tool) as backend, Masker(hook_node) as masker:
            await masker.call("schedule.list")  # Waits until the hook is registered.
            session = await backend.follow(session_id)
            await scenario.prepare(session)
            happened = await with_fault(position, masker, scenario.play(session))
            record = without_chance(await record_of(deployment, session))
            check_stream(backend.seen[session_id], await session.log())
        where = f"at position {position}"
        assert backend.leaks + masker.leaks == [], where
        assert [request for request in model.requests if MARK.encode() in request.raw] == [], where
        assert tuple(sorted(scenario.ran)) == scenario.effects, where
        if position == 0:
            undisturbed = record
            assert [json.dumps(record["history"]).count(f"{text} {MASK}") for text in scenario.texts] == [
                2 if text == "charge done" else 1 for text in scenario.texts
            ]
        assert record == undisturbed, where
        if position and not happened:
            return position - 1


def at_commit(countdown):
    """Returns a `with_fault` for a kernel whose fault reads this countdown."""

    async def with_fault(position, masker, play):
        countdown.value = position
        await play
        happened, countdown.value = countdown.value == 0 < position, 0
        return happened

    return with_fault


def drop_hook_at_commit(countdown, is_held):
    """Returns a `with_fault` for a kernel that sets `is_held` at that commit, and waits until it is cleared."""

    async def drop_when_held(masker):
        while not is_held.value:
            await asyncio.sleep(0.002)
        await masker.drop()
        is_held.value = False

    async def with_fault(position, masker, play):
        dropping = asyncio.create_task(drop_when_held(masker))
        if happened := await at_commit(countdown)(position, masker, play):
            await dropping
        dropping.cancel()
        return happened

    return with_fault


async def drop_hook_at_request(position, masker, play):
    masker.drops_at = position
    await play
    return masker.requests >= position
