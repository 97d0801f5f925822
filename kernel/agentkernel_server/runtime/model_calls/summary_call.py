"""The model calls that write a summary: for `context.summarize`, and for a paused run."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import structlog

from agentkernel_server.context.summaries import RollingSummary
from agentkernel_server.context.tokens import estimate_message
from agentkernel_server.core import admission, loop
from agentkernel_server.core.billing.records import Payer
from agentkernel_server.core.change import Change
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.view import summaries
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.model.messages import Message
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import Attempt, ModelRequest, ProviderError, RetryNotice
from agentkernel_server.runtime.model_calls.billed_call import BilledCall, CallingSession
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.text_tokens import estimate_text

log = structlog.get_logger()

_MAX_REWRITES = 3


class SummaryCall(BilledCall):
    """Nothing of a summary is streamed, and its retries are not announced."""

    def __init__(self, session: CallingSession, payer: Payer, run: Run | None) -> None:
        super().__init__(session, new_id("summary"), payer, run)
        self.usage = Usage()
        self._priority = run.priority if run else 0

    def text(self, delta: str) -> None:
        pass

    def thinking(self, delta: str) -> None:
        pass

    def tool_input(self, call_id: str, tool_name: str, delta: str) -> None:
        pass

    async def retrying(self, retry: RetryNotice) -> None:
        await self._locked(self._session.tick)

    async def correcting(self, model: str) -> None:
        pass

    def save(self, change: Change) -> None:
        """A summary stores no deltas, so its estimate needs a commit of its own."""
        open_requests = change.state.row.stats.open_requests
        before = open_requests.get(self.call_id)
        super().save(change)
        if before and (now := open_requests.get(self.call_id)):
            change.must_commit |= now["usage"] != before["usage"]

    def ended(self, attempt: Attempt) -> None:
        self.usage += attempt.usage
        super().ended(attempt)

    async def _write(self, config: ProviderConfig, plan: summaries.Plan, goes_on: Callable[[], bool]) -> str:
        providers, config = self._session.services.providers, replace(config, provider_tools=())
        summary = RollingSummary(plan.earlier_summary, plan.messages, plan.window, plan.instructions)
        while not summary.is_done and goes_on():
            prompt = Message("user", [{"type": "text", "text": summary.next_prompt()}])
            request = ModelRequest(
                summary.instructions,
                [prompt],
                estimated_tokens=estimate_text(summary.instructions) + estimate_message(prompt.content),
                tenant=self._session.address.tenant,
                priority=self._priority,
            )
            try:
                reply = await providers.call(config, request, self)
            except ProviderError as error:
                if error.code == "context_overflow" and summary.halve_piece():
                    continue
                raise
            if reply.refusal:
                raise _unusable(f"refused to write the summary ({reply.refusal}); change the instructions or the model")
            if not (answer := Message("assistant", reply.content).text.strip()):
                raise _unusable("wrote no summary; check the provider's max_tokens")
            summary.accept(answer)
        return summary.text


class RequestedSummary(SummaryCall):
    def __init__(
        self,
        session: CallingSession,
        payer: Payer,
        run: Run | None,
        config: ProviderConfig,
        plan: summaries.Plan,
        is_awaited: Callable[[], bool],
    ) -> None:
        super().__init__(session, payer, run)
        self._write_summary = partial(self._write, config, plan, is_awaited)
        self.result: str | Exception | None = None
        """None if the call was stopped, or its client has gone."""
        self._is_awaited = is_awaited

    async def _call(self) -> None:
        result: str | Exception
        try:
            result = await self._write_summary()
        except Exception as error:
            result = error
        await self._locked(self._session.tick)  # The response must follow the usage records.
        self.result = result if self._is_awaited() else None


class PauseSummary(SummaryCall):
    """Carries out `on_pause: "summarize"`. The session abandons it as soon as the run is no longer paused."""

    def __init__(self, session: CallingSession, run: Run) -> None:
        super().__init__(session, Payer.of(run, "summary"), run)

    async def _call(self) -> None:
        try:
            for _ in range(_MAX_REWRITES):
                config, plan = await self._locked(self._plan)
                summary = await self._write(config, plan, lambda: True) if plan.messages else ""
                await self._commit(partial(loop.on_summary, plan=plan, summary=summary))
            raise KernelError("conflict", "A client kept changing the view while the summary was being written.")
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("unexpected error in a summary", run_id=self.payer.run_id)
            failure = error if isinstance(error, KernelError) else internal_error()
            await self._commit(partial(loop.on_summary_failure, error=failure))

    async def _plan(self) -> tuple[ProviderConfig, summaries.Plan]:
        state, services = self._session.state, self._session.services
        if message := admission.provider_refusal(state, services):
            raise KernelError("forbidden", message)
        model_input = ModelInput(state, services)
        return await services.providers.prepare(model_input.provider), summaries.plan_for_pause(state, model_input)

    async def _commit(self, apply: Callable[[Change, Run], None]) -> None:
        async def commit() -> None:
            async with self._session.change() as change:
                assert change.state.active is not None
                apply(change, change.state.active)

        await self._locked(commit)


def _unusable(problem: str) -> KernelError:
    return KernelError("output_invalid", f"The model {problem}.", source="provider", stage="summary")
