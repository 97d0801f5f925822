"""One model call in progress: it streams into its session, and commits its outcome there."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import structlog

from agentkernel_server.core import steps
from agentkernel_server.core.change import Change, StartModelCall
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.model.messages import Usage
from agentkernel_server.providers.types import ModelReply, RetryNotice
from agentkernel_server.runtime.model_calls import reply_validation
from agentkernel_server.store.event_codec import DeltaTemplate

if TYPE_CHECKING:
    from agentkernel_server.runtime.sessions.session import Session

log = structlog.get_logger()

STORAGE_RETRY_SECONDS = 0.5
# No tool has a longer name, and each delta of a call repeats the name that the model wrote.
MAX_TOOL_NAME_LENGTH = 512


class ModelCall:
    def __init__(self, session: "Session", order: StartModelCall) -> None:
        self._session = session
        self._order = order
        self._add = session.deltas.add
        self._text = DeltaTemplate(order.origin, "model.delta", {"event_type": "text"})
        self._thinking = DeltaTemplate(order.origin, "model.delta", {"event_type": "thinking"})
        self._inputs: dict[str, DeltaTemplate] = {}
        self._started = time.monotonic()
        self._first_token = 0.0
        self._is_fallback = False
        self.unbilled: list[tuple[str, Usage]] = []
        """Usage that the next commit adds to the run."""
        self.task = asyncio.create_task(self._run())

    def text(self, delta: str) -> None:
        self._first_token = self._first_token or time.monotonic()
        self._add(self._text, delta, True)

    def thinking(self, delta: str) -> None:
        self._first_token = self._first_token or time.monotonic()
        self._add(self._thinking, delta, False)

    def tool_input(self, call_id: str, tool_name: str, delta: str) -> None:
        self._first_token = self._first_token or time.monotonic()
        if call_id not in self._inputs:
            fields = {"call_id": call_id, "tool_name": tool_name[:MAX_TOOL_NAME_LENGTH]}
            self._inputs[call_id] = DeltaTemplate(self._order.origin, "tool.input.delta", fields)
        self._add(self._inputs[call_id], delta, False)

    def spent(self, model: str, usage: Usage) -> None:
        self.unbilled.append((model, usage))

    async def retrying(self, retry: RetryNotice) -> None:
        def announce(change: Change, run: Run) -> None:
            steps.announce_retry(change, run, retry)
            change.then(self._session.deltas.void)

        self._first_token = 0.0
        self._is_fallback |= retry.fallback is not None
        await self._commit(announce)

    async def _run(self) -> None:
        # A cancelled task keeps its traceback, and so this call and its request, in a cycle.
        with contextlib.suppress(asyncio.CancelledError):
            await self._call()

    async def _call(self) -> None:
        providers = self._session.services.providers
        try:
            reply = await providers.call(await providers.prepare(self._order.config), self._order.request, self)
            step = self._timed(reply)
            await self._commit(lambda change, run: steps.record(change, run, step), screened=step)
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("model call broke", run_id=self._order.origin.run_id)
            failure = error if isinstance(error, KernelError) else internal_error()
            await self._commit(lambda change, run: steps.record_failure(change, run, failure))

    def _timed(self, reply: ModelReply) -> steps.Step:
        ended = time.monotonic()
        first_token_ms = round(((self._first_token or ended) - self._started) * 1000)
        duration_ms = round((ended - self._started) * 1000)
        source = None if self._is_fallback else self._order.config.source
        return steps.Step(
            reply, source, self._order.plain_estimate, first_token_ms, duration_ms, dict(reply.broken_calls)
        )

    async def _commit(self, decide: Callable[[Change, Run], None], screened: steps.Step | None = None) -> None:
        """Waits for as long as storage is away. If the run ends meanwhile, this task is cancelled."""
        session = self._session
        while True:
            try:
                async with session.lock():
                    while session.deltas.waiting:
                        await session.tick()
                    if session.model_call is self:
                        if screened is not None:
                            await reply_validation.validate_reply(session, self._order.request, screened)
                        async with session.change() as change:
                            assert change.state.active is not None
                            decide(change, change.state.active)
                    if session.model_call is not self:
                        # The call is over, by its outcome or by a deadline; nothing more may stream.
                        raise asyncio.CancelledError
                    return
            except KernelError as error:
                if error.code != "storage_error":
                    raise
            await asyncio.sleep(STORAGE_RETRY_SECONDS)
