"""A session's one writer: it takes turns in order, commits each change, and then publishes it and acts on it."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from functools import partial
from typing import Protocol

import structlog

from agentkernel_server.core import admission, loop, steps, thresholds, tool_calls
from agentkernel_server.core.change import Change
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.approval import Approval, unknown_approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.runtime.events.delta_buffer import RESERVED_AHEAD, DeltaBuffer
from agentkernel_server.runtime.model_calls.model_call import STORAGE_RETRY_SECONDS, ModelCall
from agentkernel_server.runtime.services import Services
from agentkernel_server.runtime.sessions import clock_steps
from agentkernel_server.runtime.sessions.loading import load_state
from agentkernel_server.store.rows import SessionRef, SessionRow
from agentkernel_server.util.clock import wall_ms

log = structlog.get_logger()

_SPAN_MS, _SPAN_GRID_MS = 1000, 250
_MAX_SLEEP_SECONDS = 3600.0
_MAX_LATENESS_SECONDS = 1.0


class Owner(Protocol):
    unfinished_runs: Counter[str]

    def session(self, address: SessionRef) -> "Session": ...

    def wake(self, addresses: Iterable[SessionRef]) -> None: ...

    def revive(self, address: SessionRef) -> None: ...

    async def run_builtins(self, session: "Session") -> None: ...

    def session_changed(self, session: "Session") -> None: ...

    def session_released(self, session: "Session") -> None: ...


class Session:
    def __init__(self, address: SessionRef, services: Services, owner: Owner) -> None:
        self.address = address
        self.services = services
        # Through the owner, so that the session is in no cycle, and is freed as soon as it leaves memory.
        self.deltas = DeltaBuffer(address, services.bus, partial(owner.wake, (address,)))
        self.model_call: ModelCall | None = None
        self.users = 0
        """How many hold a turn or wait for one."""
        self.unfinished_runs = 0
        self.children_changed = True
        """Whether a child agent may have a status that this session's events do not show yet."""
        self.owner = owner
        self._lock = asyncio.Lock()
        self._state: SessionState | None = None
        self._epoch = 0
        self._inherited = True
        """Whether the stored state is as an earlier process left it."""
        self._outage_at: float | None = None
        """When the session was last unable to take executors' results."""
        self._deadline_at: float | None = None
        """Both are on the monotonic clock."""
        self._waiters: dict[str, list[Callable[[Run], None]]] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._wakers: set[asyncio.Task[None]] = set()
        self._wake_pending = False

    @property
    def state(self) -> SessionState:
        """Only during a turn."""
        assert self._state is not None
        return self._state

    @property
    def model_input(self) -> ModelInput:
        return ModelInput(self.state, self.services)

    @property
    def is_loaded(self) -> bool:
        return self._state is not None and self._state.exists

    @contextlib.asynccontextmanager
    async def lock(self, *, load: bool = True) -> AsyncIterator[None]:
        """Turns are given in the order in which they are asked for. Between them, the state is as committed."""
        self.users += 1
        try:
            async with self._lock:
                if load and not self.is_loaded:
                    await self._load()
                if self._state is not None and self._needs_recovery():
                    await self._recover()
                await self.services.step_limiter.step(self.address.tenant)
                yield
        finally:
            self.users -= 1
            self.owner.session_released(self)

    @contextlib.asynccontextmanager
    async def change(self) -> AsyncIterator[Change]:
        """One transaction, within a turn. Its body must not await. If anything fails, nothing has happened."""
        state, deltas, call = self.state, self.deltas, self.model_call
        spans = deltas.unsaved()
        change = Change(state, self.services, deltas.seq, spans, deltas.text)
        self._check_for_outage()
        change.outage_ms = wall_ms(self._outage_at)
        unbilled = list(call.unbilled) if call else []
        try:
            clock_steps.correct_deadlines(change)
            if not state.exists:
                change.create_session()
            if state.active is not None:
                for model, usage in unbilled:
                    steps.charge(change, state.active, model, usage)
            yield change
            loop.advance(change)
            if change.write_rows() or deltas.waiting:
                await self._commit(change)
                deltas.committed(len(spans), change.seq, state.row.last_seq)
        except BaseException as error:
            self._note_failure(error)
            self._roll_back(change)
            raise
        if call:
            del call.unbilled[: len(unbilled)]
        self._publish(change)
        self._act_on(change)
        self.services.observer.committed(change)

    async def tick(self) -> None:
        """A change with no input: stores deltas, and lets the clock and the executors move the run on."""
        if self.state.exists:
            async with self.change():
                pass

    async def halt_model(self) -> None:
        """Before a change that ends the run, so that the stream is closed and its usage is known."""
        if self.model_call is not None:
            self.model_call.task.cancel()
            await asyncio.wait([self.model_call.task])

    async def row(self) -> SessionRow:
        """Within a turn, which need not have loaded the session."""
        return self.state.row if self.is_loaded else await self.services.queries.session_row(self.address)

    async def resolve_provider(self) -> ProviderConfig:
        """Within a turn. The provider may have to be asked once for its model's window."""
        if admission.withdrawn_grant(self.state, self.services):
            return self.model_input.provider
        return await self.services.providers.prepare(self.model_input.provider)

    async def find_approval(self, approval_id: str) -> Approval:
        """Within a turn."""
        if approval := self.state.approvals.get(approval_id):
            return approval
        if stored := await self.services.queries.approval(self.state.row.session_key, approval_id):
            return Approval(**stored)
        raise unknown_approval(approval_id)

    def when_finished(self, run_id: str, answer: Callable[[Run], None]) -> None:
        self._waiters.setdefault(run_id, []).append(answer)

    def wake(self) -> None:
        """Has the session look again at its deadlines and executors."""
        if not self._wake_pending:
            self._wake_pending = True
            self.users += 1
            task = asyncio.create_task(self._woken())
            self._wakers.add(task)
            task.add_done_callback(self._wakers.discard)

    async def stop(self) -> None:
        """Leaves the run for the next start."""
        with contextlib.suppress(KernelError):
            async with self.lock(load=self.model_call is not None):
                if self.model_call is not None:
                    await self.halt_model()
                    async with self.change() as change:
                        assert change.state.active is not None
                        loop.suspend(change, change.state.active)
        self._end_model_call()
        self._wake_in(None)
        if self._retry is not None:
            self._retry.cancel()

    async def _woken(self) -> None:
        self.users -= 1
        began = False
        try:
            async with self.lock():
                began, self._wake_pending = True, False
                run = self.state.active
                if run is not None and loop.is_overdue(run, clock_steps.session_now(self.state)):
                    await self.halt_model()
                await self.owner.run_builtins(self)
                await self.tick()
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("session broke", session_id=self.address.session_id)
            self._wake_pending &= began
            self._retry_soon()

    async def _load(self) -> None:
        try:
            state = self._state = await load_state(self.services.queries, self.services.budgets, self.address)
        except KernelError as error:
            self._note_failure(error)
            raise
        self._epoch = state.row.epoch + 1
        if state.row.last_seq > self.deltas.ceiling:
            self.deltas.committed(0, state.row.last_seq, state.row.last_seq)
        self._inherited &= state.active is not None
        self.unfinished_runs = len(state.runs)
        self.owner.session_changed(self)

    def _note_failure(self, error: BaseException) -> None:
        if isinstance(error, KernelError) and error.code == "storage_error":
            self._outage_at = time.monotonic()

    def _check_for_outage(self) -> None:
        """A deadline that is noticed late means that the process or its storage stalled, with results unread."""
        now, deadline, self._deadline_at = time.monotonic(), self._deadline_at, None
        # The end of a wait for reports does not count, or an overloaded kernel would never apply a timeout.
        reports_end = self._outage_at + self.services.settings.reconnect_seconds + 0.01 if self._outage_at else 0
        if self._inherited or (deadline is not None and reports_end < deadline < now - _MAX_LATENESS_SECONDS):
            self._outage_at = now

    def _needs_recovery(self) -> bool:
        run = self.state.active
        calling = self.model_call is not None and not self.model_call.task.done()
        lost_call = run is not None and run.phase == "model" and not calling
        return (self._inherited or lost_call) and not self.services.draining

    async def _recover(self) -> None:
        await self.resolve_provider()
        try:
            async with self.change() as change:
                if change.state.active is not None:
                    loop.recover(change, change.state.active)
            self._inherited = False
        except KernelError:
            # Storage is away. The session can still be read, and the next turn tries again.
            await self._load()

    async def _commit(self, change: Change) -> None:
        state, transaction = change.state, change.transaction
        streaming = state.active is not None and state.active.phase == "model"
        state.row.last_seq = change.seq + (RESERVED_AHEAD if streaming else 0)
        if change.output or not streaming:
            self.deltas.hold()
            thresholds.rearm(change)
            state.row.figures["estimated_tokens"] = change.model_input.estimated_tokens
        transaction.seal(self._epoch)
        await self.services.database.commit(transaction)
        await self.services.step_limiter.step(self.address.tenant)

    def _roll_back(self, change: Change) -> None:
        """The state was changed in place, so it is read again from the record."""
        self._state = None
        for undo in change.undo:
            undo()
        self.deltas.release()
        if self.unfinished_runs:
            self._retry_soon()

    def _publish(self, change: Change) -> None:
        bus = self.services.bus
        for item in change.output:
            if isinstance(item, bytes):
                bus.publish(self.address, item)
            elif isinstance(item, Run):
                for answer in self._waiters.pop(item.run_id, ()):
                    answer(item)
                bus.run_ended(self.address, item.run_id)
            else:
                item()

    def _act_on(self, change: Change) -> None:
        run = change.state.active
        if change.model_call is not None or run is None or run.phase != "model":
            self._end_model_call()
        if change.model_call is not None:
            self.model_call = ModelCall(self, change.model_call)
        self.deltas.release()
        self.unfinished_runs = len(change.state.runs)
        self.owner.session_changed(self)
        deadline = loop.next_deadline(change)
        now = clock_steps.session_now(change.state)
        self._deadline_at = None if deadline is None else time.monotonic() + (deadline - now) / 1000
        if self.model_call is not None:
            # On a grid, so that many streams' deltas are stored in one commit.
            storing = (now + _SPAN_MS + _SPAN_GRID_MS // 2) // _SPAN_GRID_MS * _SPAN_GRID_MS
            deadline = min(deadline or storing, storing)
        self._wake_in(None if deadline is None else (deadline + 1 - now) / 1000)
        if change.calls_builtins or self.deltas.waiting or tool_calls.has_missed_an_executor(change):
            self.wake()
        if (parent_id := change.state.settings.parent_session_id) and (
            change.concerns_parent or change.transaction.erases
        ):
            parent = self.owner.session(SessionRef(self.address.tenant, parent_id))
            parent.children_changed = True
            parent.wake()
        if change.transaction.erases:
            self._state = None

    def _end_model_call(self) -> None:
        if self.model_call is not None:
            if self.model_call.task is not asyncio.current_task():
                self.model_call.task.cancel()
            self.model_call = None
            self.deltas.void()

    def _retry_soon(self) -> None:
        """Apart from the deadlines' timer, which any change that needs no commit would set anew."""

        def retry() -> None:
            self._retry = None
            # A session that could not even be loaded has left memory, and must not come back as a second writer.
            self.owner.revive(self.address)

        if self._retry is None:
            self._retry = asyncio.get_running_loop().call_later(STORAGE_RETRY_SECONDS, retry)

    def _wake_in(self, seconds: float | None) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if seconds is not None:
            self._timer = asyncio.get_running_loop().call_later(min(seconds, _MAX_SLEEP_SECONDS), self.wake)
