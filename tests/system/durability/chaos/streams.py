"""A client that uses only HTTP: it follows a session as an `EventSource` does, and posts its inputs."""

import asyncio
import contextlib
from collections import Counter

import httpx

from tests.harness import eventually
from tests.harness.http import SSE, events_of
from tests.system.durability.chaos.history import compare
from tests.system.durability.checks import numbers

VIOLATIONS = ("SSE events missed", "SSE events repeated or changed")
# nginx answers with these while it has no working node.
_GATEWAY_ERRORS = (502, 504)


class Stream:
    def __init__(self, http, session_id, rng):
        self._http, self._session_id, self._chance = http, session_id, rng
        self._last_id = 0
        self.seen = []
        self.of_sends = []
        """The events that came in the responses to streamed sends."""
        self.counts = Counter()

    async def follow(self):
        while True:
            with contextlib.suppress(httpx.TransportError):
                await self._read(self._chance.randrange(1, 100))
            await asyncio.sleep(0.02)

    async def _read(self, max_events):
        """Hangs up after `max_events`, so that streams are also resumed in the middle of a step."""
        path, headers = f"/v1/sessions/{self._session_id}/events", {"Last-Event-ID": str(self._last_id)}
        async with self._http.stream("GET", path, headers=headers) as response:
            if response.status_code == 409:  # The log ends before an id that the kernel has sent.
                self.counts["SSE events repeated or changed"] += 1
                return
            if response.status_code != 200:
                await _read_refusal(response)
                return
            self.counts["SSE streams resumed"] += self._last_id > 0
            goal = len(self.seen) + max_events
            async with contextlib.aclosing(events_of(response)) as events:
                async for event_id, frame in events:
                    if frame["type"] == "event":
                        self._last_id = event_id
                        self.seen.append(frame)
                    if len(self.seen) == goal:
                        return

    async def send(self, **payload):
        """Repeats the send until it has a response, and returns the run id. With `wait`, the run is streamed."""
        while True:
            with contextlib.suppress(httpx.TransportError):
                if run_id := await self._post(payload):
                    self.counts["inputs over HTTP"] += 1
                    self.counts["inputs over HTTP, streamed"] += payload["wait"]
                    return run_id
            await asyncio.sleep(0.02)

    async def _post(self, payload):
        request = {
            "json": {"session_id": self._session_id, "payload": payload},
            "headers": SSE if payload["wait"] else {},
        }
        async with self._http.stream("POST", "/v1/commands/session.send", **request) as response:
            if response.status_code != 200:
                return await _read_refusal(response)
            if not payload["wait"]:
                await response.aread()
                return response.json()["payload"]["run_id"]
            async with contextlib.aclosing(events_of(response)) as events:
                async for _, frame in events:
                    if frame["type"] == "event":
                        self.of_sends.append(frame)
                    else:
                        return _run_id_of(frame["payload"])
        return None

    async def catch_up(self, backend):
        last_seq = (await backend.call("session.state", self._session_id))["current_seq"]
        await eventually(lambda: self._last_id >= last_seq)

    def audit(self, log, counts):
        wrong, missed = compare(self.seen, log)
        # A repeated send may stream an event again.
        changed, _ = compare(list(dict(zip(numbers(self.of_sends), self.of_sends, strict=True)).values()), log)
        counts["SSE events"] += len(self.seen)
        counts["SSE events missed"] += missed
        counts["SSE events repeated or changed"] += wrong + changed + (numbers(self.seen) != sorted(numbers(self.seen)))


async def _read_refusal(response):
    await response.aread()
    is_from_kernel = response.headers.get("content-type", "").startswith("application/json")
    if is_from_kernel:
        return _run_id_of(response.json()["payload"])
    assert response.status_code in _GATEWAY_ERRORS, response.text
    return None


def _run_id_of(payload):
    """A run that failed has an id too. With no id, the command must be one to repeat."""
    assert payload.get("run_id") or payload["retryable"], payload
    return payload.get("run_id")
