"""Pages that run the real client packages in Node."""

import asyncio
import contextlib
import json
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.gateway.ui_clients.transcripts import FORMATS
from tests.harness import clean_environment, eventually
from tests.harness.node import node


@contextlib.contextmanager
def node_driver():
    """Yields a function that sends one request to `driver.mjs`. It blocks, since each test has its own event loop."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [node(), Path(__file__).with_name("driver.mjs")], env=clean_environment(), **pipes
    ) as process:

        def ask(request):
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield ask
        finally:
            process.kill()


@dataclass
class State:
    messages: list
    busy: bool
    error: str | None
    ran: list
    """The input of each call of the page's tool."""
    posts: int
    responses: int


class Page:
    """An action returns when it has begun. `holds` and `shows` wait for its effect."""

    def __init__(self, driver, protocol):
        self._driver, self._name, self._format = driver, uuid.uuid4().hex, FORMATS[protocol]

    async def do(self, action, **options):
        state = await asyncio.to_thread(self._driver, {"name": self._name, "action": action, "options": options})
        assert "crash" not in state, state["crash"]
        return State(**state)

    async def send(self, text, *, files=(), replacing=None):
        await self.do("send", text=text, files=files, replacing=replacing)

    async def decide(self, approved, reason=None):
        await self.do("decide", approved=approved, reason=reason)

    async def resume(self):
        """Returns when the kernel has answered, so that the reply cannot end before the page has joined it."""
        before = (await self.do("look")).responses
        await self.do("resume")
        await self._until(lambda state: state.responses > before)

    async def _until(self, condition):
        """Returns the first state that meets the condition, or the last state for the caller's assertion to show."""
        state = None

        async def is_met():
            nonlocal state
            return condition(state := await self.do("look"))

        with contextlib.suppress(TimeoutError):
            await eventually(is_met)
        return state

    async def idle(self):
        state = await self._until(lambda state: not state.busy)
        assert not state.busy, state
        return state

    async def holds(self, *transcript):
        """Waits until the page makes no more requests, and compares its messages whole."""
        state = await self.idle()
        assert (state.error, state.messages) == (None, self._format(transcript)), json.dumps(state.messages)
        return state

    async def shows(self, *transcript):
        """Waits until the page has these messages, while its stream is open."""
        expected = self._format(transcript)
        state = await self._until(lambda state: state.messages == expected)
        assert (state.messages, state.busy) == (expected, True), json.dumps(state.messages)
