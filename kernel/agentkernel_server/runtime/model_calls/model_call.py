"""One model call in progress: it streams deltas into its session, and then commits the reply or the failure."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import structlog

from agentkernel_server.core import loop, model_step
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import StartModelCall
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.providers.types import Attempt, ModelReply, RetryNotice
from agentkernel_server.runtime.events.delta_buffer import DeltaBuffer
from agentkernel_server.runtime.model_calls import reply_validation
from agentkernel_server.runtime.services import Services
from agentkernel_server.store.event_codec import DeltaTemplate
from agentkernel_server.util.clock import now_ms

log = structlog.get_logger()

STORAGE_RETRY_SECONDS = 0.5
# No tool has a longer name, and each delta of a call repeats the name that the model wrote.
MAX_TOOL_NAME_LENGTH = 512


class CallingSession(Protocol):
    """What a model call needs from its session."""

    services: Services
    deltas: DeltaBuffer
    model_call: "ModelCall | None"

    @property
    def state(self) -> SessionState: ...

    def lock(self) -> AbstractAsyncContextManager[None]: ...

    def change(self) -> AbstractAsyncContextManager[Change]: ...

    async def tick(self) -> None: ...


class ModelCall:
    def __init__(self, session: CallingSession, start: StartModelCall) -> None:
        self._session = session
        self._start = start
        self._add = session.deltas.add
        self._text = DeltaTemplate(start.origin, "model.delta", {"event_type": "text"})
        self._thinking = DeltaTemplate(start.origin, "model.delta", {"event_type": "thinking"})
        self._inputs: dict[str, DeltaTemplate] = {}
        self._started = time.monotonic()
        self._first_token = 0.0
        self._is_fallback = False
        self._attempt_started = 0.0
        self.attempt: Attempt | None = None
        """The request in progress."""
        self.unsaved_attempts: list[Attempt] = []
        """Requests that have ended, which the next commit records."""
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
            self._inputs[call_id] = DeltaTemplate(self._start.origin, "tool.input.delta", fields)
        self._add(self._inputs[call_id], delta, False)

    def sending(self, attempt: Attempt) -> None:
        self.attempt, self._attempt_started, attempt.started_ms = attempt, time.monotonic(), now_ms()

    def ended(self, attempt: Attempt) -> None:
        attempt.duration_ms = round((time.monotonic() - self._attempt_started) * 1000)
        if self._first_token >= self._attempt_started:
            attempt.first_token_ms = round((self._first_token - self._attempt_started) * 1000)
        self.attempt = None
        self.unsaved_attempts.append(attempt)

    async def retrying(self, retry: RetryNotice) -> None:
        def announce(change: Change, run: Run) -> None:
            model_step.announce_retry(change, run, retry)
            change.then(self._session.deltas.discard)

        self._first_token = 0.0
        self._is_fallback |= retry.fallback is not None
        await self._commit(announce)

    async def correcting(self, model: str) -> None:
        def announce(change: Change, run: Run) -> None:
            model_step.announce_correction(change, run, model)
            change.then(self._session.deltas.discard)

        await self._commit(announce)

    async def _run(self) -> None:
        # A cancelled task would keep its traceback, and with it this call and its request, in a reference cycle.
        with contextlib.suppress(asyncio.CancelledError):
            await self._call()

    async def _call(self) -> None:
        providers = self._session.services.providers
        try:
            reply = await providers.call(await providers.prepare(self._start.config), self._start.request, self)
            step = self._step(reply)
            await self._commit(lambda change, run: loop.on_model_reply(change, run, step), unchecked=step)
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("unexpected error in a model call", run_id=self._start.origin.run_id)
            failure = error if isinstance(error, KernelError) else internal_error()
            await self._commit(lambda change, run: loop.on_model_failure(change, run, failure))

    def _step(self, reply: ModelReply) -> model_step.Step:
        ended = time.monotonic()
        first_token_ms = round(((self._first_token or ended) - self._started) * 1000)
        duration_ms = round((ended - self._started) * 1000)
        source = None if self._is_fallback else self._start.config.source
        return model_step.Step(
            reply, source, self._start.plain_estimate, first_token_ms, duration_ms, dict(reply.broken_calls)
        )

    async def _commit(self, apply: Callable[[Change, Run], None], unchecked: model_step.Step | None = None) -> None:
        """Retries for as long as the database fails. If the run ends meanwhile, this task is cancelled."""
        session = self._session
        while True:
            try:
                async with session.lock():
                    while session.deltas.waiting:
                        await session.tick()
                    if session.model_call is self:
                        if unchecked is not None:
                            await reply_validation.validate_reply(
                                session.state, session.services, self._start.request, unchecked
                            )
                        async with session.change() as change:
                            assert change.state.active is not None
                            apply(change, change.state.active)
                    if session.model_call is not self:
                        # The reply was recorded or a deadline ended the run, so nothing more may stream.
                        raise asyncio.CancelledError
                    return
            except KernelError as error:
                if error.code != "storage_error":
                    raise
            await asyncio.sleep(STORAGE_RETRY_SECONDS)
