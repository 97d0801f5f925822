"""What all model calls share: each request is checked against the caps and limits, and leaves a usage record."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Protocol, TypeVar

from agentkernel_server.core.billing import limits, records
from agentkernel_server.core.billing.records import Payer
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.budget import Budget
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.pricing import pricing_of
from agentkernel_server.providers.types import Attempt, ProviderError
from agentkernel_server.runtime.events.delta_buffer import DeltaBuffer
from agentkernel_server.runtime.services import Services
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.store.usage import budgets
from agentkernel_server.store.usage.statements import Cap
from agentkernel_server.util.clock import now_ms

STORAGE_RETRY_SECONDS = 0.5
# Few models write more unless they are asked to, whatever their window.
_MAX_RESERVED_OUTPUT_TOKENS = 128_000
# A call that has sent nothing for this long waits for a rate limit or for other agents, and a crash must not bill it.
_WAITING_SECONDS = 0.25

T = TypeVar("T")


class CallingSession(Protocol):
    """What a model call needs from its session."""

    address: SessionRef
    services: Services
    deltas: DeltaBuffer

    @property
    def state(self) -> SessionState: ...

    def lock(self) -> AbstractAsyncContextManager[None]: ...

    def change(self) -> AbstractAsyncContextManager[Change]: ...

    async def tick(self) -> None: ...


class BilledCall(ABC):
    def __init__(self, session: CallingSession, call_id: str, payer: Payer, run: Run | None) -> None:
        self._session, self.call_id, self.payer = session, call_id, payer
        self.is_wanted = True
        """False once the session has no more use for the call's result."""
        self.has_open_request = False
        """Whether the last commit holds an open request that the next request can use."""
        self.attempt: Attempt | None = None
        """The request in progress."""
        self._open: tuple[ProviderConfig, Callable[[], Usage]] | None = None
        self._ended: list[Attempt] = []
        """The requests that the next commit records."""
        self._being_saved = 0
        self._has_run_limits = run is not None and limits.limits_spending(run)
        self._has_cost_limit = run is not None and "max_cost_usd" in run.limits
        self._shares_limits = run is not None and bool(run.budget_run_id)
        self._waits_for_budget = False
        self._tree: Budget | None = None
        self._started = self._reserved_at = self._attempt_started = time.monotonic()
        self.task = asyncio.create_task(self._run())

    @abstractmethod
    async def _call(self) -> None: ...

    async def _run(self) -> None:
        # A cancelled task would keep its traceback, and with it this call and its request, in a reference cycle.
        with contextlib.suppress(asyncio.CancelledError):
            await self._call()
        self._release_in_tree()

    def abandon(self) -> None:
        """The caller holds the session lock."""
        self.is_wanted = False
        if self.task is not asyncio.current_task():
            self.task.cancel()

    # The session calls these in each of its changes.

    def save(self, change: Change) -> None:
        self._being_saved = len(self._ended)
        for attempt in self._ended:
            self._record(change, attempt)
        if self._open is not None:
            config, estimate = self._open
            records.open_request(change, self.call_id, self.payer, config, estimate())
        else:
            records.withdraw_request(change, self.call_id)
            change.must_commit |= self.has_open_request and time.monotonic() - self._started > _WAITING_SECONDS

    def saved(self) -> None:
        if self._being_saved:
            del self._ended[: self._being_saved]
            self._being_saved = 0
            self._release_in_tree()

    def _record(self, change: Change, attempt: Attempt) -> None:
        records.record(change, self.call_id, self.payer, attempt)

    # The provider's client calls these for each request.

    async def reserve(self, config: ProviderConfig, input_tokens: int, max_tokens: int | None) -> None:
        await self._until_stored(partial(self._reserve, config, input_tokens, max_tokens))
        self._reserved_at = time.monotonic()

    async def sending(self, attempt: Attempt, estimate: Callable[[], Usage]) -> None:
        async def commit_open_request() -> None:
            self._open = attempt.config, estimate
            try:
                await self._force_commit()
            finally:
                self._open = None

        if time.monotonic() - self._reserved_at > _WAITING_SECONDS:
            # It has waited for a rate limit, and a cap may have been set or lowered meanwhile.
            session = self._session
            await self._until_stored(partial(session.services.caps.check, session.address.tenant, self.payer.account))
        if not self.has_open_request:
            await self._locked(commit_open_request)
        self.has_open_request, self._open = False, (attempt.config, estimate)
        self.attempt, self._attempt_started, attempt.started_ms = attempt, time.monotonic(), now_ms()

    def ended(self, attempt: Attempt) -> None:
        attempt.duration_ms = round((time.monotonic() - self._attempt_started) * 1000)
        self.attempt = self._open = None
        self._ended.append(attempt)

    async def _reserve(self, config: ProviderConfig, input_tokens: int, max_tokens: int | None) -> None:
        session, account = self._session, self.payer.account
        tenant, all_caps = session.address.tenant, session.services.caps
        caps = await all_caps.of(tenant, account)
        # After a crash, only its reservation shows that a session with no run was writing a summary.
        needs_reservation = bool(caps) or self.payer.purpose == "summary"
        # The loop has checked the limits for a step's first request, but has reserved nothing.
        is_checked = self.has_open_request and not self._shares_limits
        needs_check = self._has_cost_limit or (self._has_run_limits and not is_checked)
        if not (needs_reservation or needs_check):
            return
        longest_answer = min(config.discovered.max_output or config.context_window_tokens, _MAX_RESERVED_OUTPUT_TOKENS)
        amount = pricing_of(config).priced(Usage(input_tokens, max_tokens or longest_answer), now_ms())
        if self._has_cost_limit:
            _check_has_price(config, amount)
        if self._ended:
            await self._locked(session.tick)
        while needs_check:
            wait = all_caps.next_release(tenant)
            if await self._locked(partial(self._check_run_limits, amount)):
                break
            await self._note_waiting()
            await wait()
        if needs_reservation:
            try_to_reserve = partial(self._try_to_reserve, config, amount)
            await all_caps.reserve(tenant, account, caps, try_to_reserve, self._note_waiting)
        if self._waits_for_budget:
            self._waits_for_budget = False
            await self._locked(self._force_commit)

    async def _note_waiting(self) -> None:
        """The commit also withdraws the open request, so that a crash during the wait bills nothing."""
        if self.has_open_request or not self._waits_for_budget:
            self._waits_for_budget = True
            await self._locked(self._force_commit)

    async def _force_commit(self) -> None:
        async with self._session.change() as change:
            change.must_commit = True

    async def _check_run_limits(self, amount: Usage) -> bool:
        state = self._session.state
        if (run := state.unfinished_run(self.payer.run_id)) is None:
            return True
        if error := limits.spending_error(state, run):
            raise error
        self._tree = state.budgets.get(run.budget_run_id)
        return limits.reserve_in_tree(state, run, self._holder, amount)

    @property
    def _holder(self) -> str:
        return f"{self.payer.run_id}/{id(self)}"

    def _release_in_tree(self) -> None:
        if self._tree is not None and self._tree.reserved.pop(self._holder, None) is not None:
            self._session.services.caps.released(self._session.address.tenant)

    async def _try_to_reserve(self, config: ProviderConfig, amount: Usage, caps: list[Cap]) -> bool:
        session = self._session

        async def commit() -> bool:
            # An open request stays open through this commit, so that sending it needs no further commit.
            if had_open_request := self.has_open_request:
                self._open = config, lambda: Usage(amount.input_tokens, estimated=True)
            try:
                async with session.change() as change:
                    records.reserve(change, self.call_id, self.payer.account, amount, caps)
            finally:
                self._open = None
            self.has_open_request = had_open_request
            key = change.state.row.session_key
            return not caps or await budgets.is_reserved(session.services.database, key, self.call_id)

        if any(cap.max_cost is not None for cap in caps):
            _check_has_price(config, amount)
        return await self._locked(commit)

    async def _locked(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs `work` under the session lock. If the call is not wanted before or after that, it ends here."""

        async def attempt() -> T:
            async with self._session.lock():
                if self.is_wanted:
                    result = await work()
                if not self.is_wanted:
                    raise asyncio.CancelledError
                return result

        return await self._until_stored(attempt)

    @staticmethod
    async def _until_stored(work: Callable[[], Awaitable[T]]) -> T:
        """Retries for as long as the database fails."""
        while True:
            try:
                return await work()
            except KernelError as error:
                if error.code != "storage_error":
                    raise
            await asyncio.sleep(STORAGE_RETRY_SECONDS)


def _check_has_price(config: ProviderConfig, amount: Usage) -> None:
    if amount.cost is None:
        message = (
            f"A cap in money applies, but the price of the model {config.model[:80]!r} is unknown; "
            "set price in its profile in config.toml, or cap tokens instead."
        )
        raise ProviderError("provider_not_configured", message)
