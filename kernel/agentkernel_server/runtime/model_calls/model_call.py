"""The model call for a step. It streams deltas into its session, and then commits the reply or the failure."""

import time
from collections.abc import Callable
from functools import cached_property

import structlog

from agentkernel_server.core import loop, model_step
from agentkernel_server.core.billing.records import STEP, Payer
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import StartModelCall
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.steps import attempts
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.response.reply_builder import stream_again
from agentkernel_server.providers.types import Attempt, ModelReply, RetryNotice
from agentkernel_server.runtime.hooks.content import screened_reply
from agentkernel_server.runtime.hooks.pools import Subject
from agentkernel_server.runtime.hooks.screening import Screening, subject_of
from agentkernel_server.runtime.model_calls import reply_validation
from agentkernel_server.runtime.model_calls.billed_call import BilledCall, CallingSession
from agentkernel_server.store.event_codec import DeltaTemplate

log = structlog.get_logger()

# No tool has a longer name, and each delta of a call repeats the name that the model wrote.
MAX_TOOL_NAME_LENGTH = 512


def _drop(kind: DeltaTemplate, delta: str, is_text: bool) -> None:
    pass


class ModelCall(BilledCall):
    def __init__(self, session: CallingSession, start: StartModelCall) -> None:
        run = session.state.active
        assert run is not None
        super().__init__(session, STEP, Payer.of(run), run)
        self.has_open_request = True
        self._start = start
        self._add = session.deltas.add
        self._add_text = _drop if start.output_hooks else self._add
        self._inputs: dict[str, DeltaTemplate] = {}
        self._first_token = 0.0
        self._is_fallback = False

    @cached_property
    def _text(self) -> DeltaTemplate:
        return DeltaTemplate(self._start.origin, "model.delta", {"event_type": "text"})

    @cached_property
    def _thinking(self) -> DeltaTemplate:
        return DeltaTemplate(self._start.origin, "model.delta", {"event_type": "thinking"})

    def text(self, delta: str) -> None:
        self._first_token = self._first_token or time.monotonic()
        self._add_text(self._text, delta, True)

    def thinking(self, delta: str) -> None:
        self._first_token = self._first_token or time.monotonic()
        self._add_text(self._thinking, delta, False)

    def tool_input(self, call_id: str, tool_name: str, delta: str) -> None:
        self._first_token = self._first_token or time.monotonic()
        if call_id not in self._inputs:
            fields = {"call_id": call_id, "tool_name": tool_name[:MAX_TOOL_NAME_LENGTH]}
            self._inputs[call_id] = DeltaTemplate(self._start.origin, "tool.input.delta", fields)
        self._add(self._inputs[call_id], delta, False)

    async def sending(self, attempt: Attempt, estimate: Callable[[], Usage]) -> None:
        if self._start.output_hooks:
            attempt.paused = None  # It would be stored with the attempt, before the hook has seen it.
        await super().sending(attempt, estimate)

    def ended(self, attempt: Attempt) -> None:
        if self._first_token >= self._attempt_started:
            attempt.first_token_ms = round((self._first_token - self._attempt_started) * 1000)
        super().ended(attempt)

    def save(self, change: Change) -> None:
        if (run := change.state.active) is not None:
            super().save(change)
            if run.waits_for_budget != self._waits_for_budget:
                run.waits_for_budget = self._waits_for_budget
                change.save_run(run)
            if self.attempt is not None:
                attempts.note_sent(change, run, self.attempt)

    def _record(self, change: Change, attempt: Attempt) -> None:
        assert change.state.active is not None
        attempts.record(change, change.state.active, attempt)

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

    async def _call(self) -> None:
        providers = self._session.services.providers
        try:
            reply = await providers.call(await providers.prepare(self._start.config), self._start.request, self)
            step = self._step(reply)
            if self._start.output_hooks:
                step.reply = await self._screened(reply)
            await self._commit(lambda change, run: loop.on_model_reply(change, run, step), unchecked=step)
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("unexpected error in a model call", run_id=self._start.origin.run_id)
            failure = error if isinstance(error, KernelError) else internal_error()
            await self._commit(lambda change, run: loop.on_model_failure(change, run, failure))

    async def _screened(self, reply: ModelReply) -> ModelReply:
        session, screening = self._session, Screening()
        screening.add_hooks(self._start.output_hooks)

        async def subject() -> Subject:
            return subject_of(session.state, "output", session.state.active)

        pools, is_json = session.services.hooks, self._start.request.output_schema is not None
        reply = await screened_reply(screening, pools, await self._locked(subject), reply, is_json=is_json)
        self._add_text = self._add
        stream_again([block for block in reply.content if block["type"] == "text"], self)
        return reply

    def _step(self, reply: ModelReply) -> model_step.Step:
        ended = time.monotonic()
        first_token_ms = round(((self._first_token or ended) - self._started) * 1000)
        duration_ms = round((ended - self._started) * 1000)
        source = None if self._is_fallback else self._start.config.source
        return model_step.Step(
            reply, source, self._start.plain_estimate, first_token_ms, duration_ms, dict(reply.broken_calls)
        )

    async def _commit(self, apply: Callable[[Change, Run], None], unchecked: model_step.Step | None = None) -> None:
        """Once the reply is recorded, or a deadline ends the run, this task ends, so nothing more can stream."""
        session = self._session

        async def commit() -> None:
            while session.deltas.waiting:
                await session.tick()
            if self.is_wanted:
                if unchecked is not None:
                    request = self._start.request
                    await reply_validation.validate_reply(session.state, session.services, request, unchecked)
                async with session.change() as change:
                    assert change.state.active is not None
                    apply(change, change.state.active)

        await self._locked(commit)
