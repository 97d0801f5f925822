"""A session's only writer. It holds the lock, commits each change that the core makes, and applies its effects."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Protocol, assert_never

import structlog

from agentkernel_protocol.payloads.hooks import Point
from agentkernel_server.core import admission, clock_steps, effects, loop
from agentkernel_server.core.change import Change
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.approval import Approval, unknown_approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.core.tools import delivery
from agentkernel_server.core.view import context_limits
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.events.delta_buffer import RESERVED_AHEAD, DeltaBuffer, next_flush_ms
from agentkernel_server.runtime.hooks.screening import Screening
from agentkernel_server.runtime.model_calls.billed_call import STORAGE_RETRY_SECONDS
from agentkernel_server.runtime.model_calls.model_call import ModelCall
from agentkernel_server.runtime.model_calls.session_calls import SessionCalls
from agentkernel_server.runtime.services import Services
from agentkernel_server.runtime.sessions.clock import SessionClock
from agentkernel_server.runtime.sessions.loading import load_agents, load_references, load_state
from agentkernel_server.store.rows import SessionRef, SessionRow
from agentkernel_server.util.clock import now_ms, wall_ms
from agentkernel_server.util.tasks import Tasks

log = structlog.get_logger()


class SessionRegistry(Protocol):
    """What a session needs from the registry that holds it."""

    unfinished_runs: Counter[str]
    detached_runs: Counter[str]

    def session(self, address: SessionRef) -> "Session": ...

    def wake(self, addresses: Iterable[SessionRef]) -> None: ...

    def revive(self, address: SessionRef) -> None: ...

    async def run_builtins(self, session: "Session") -> None: ...

    def session_changed(self, session: "Session") -> None: ...

    def session_released(self, session: "Session") -> None: ...


class Session:
    def __init__(self, address: SessionRef, services: Services, registry: SessionRegistry) -> None:
        self.address = address
        self.services = services
        self.registry = registry
        # Waking goes through the registry, so that the session is in no reference cycle and is freed at once.
        self.deltas = DeltaBuffer(address, services.bus, partial(registry.wake, (address,)))
        self.model_calls = SessionCalls()
        self.users = 0
        """How many tasks hold the lock or wait for it."""
        self.unfinished_runs = 0
        self.children_changed = True
        """Whether a child agent may have a status that this session's events do not show yet."""
        self.waiting_inputs: dict[asyncio.Future[None], bool] = {}
        """The input commands that wait for a hook or for an earlier input, in order of arrival, and whether each
        interrupts the active run."""
        self.screened_builtins: dict[str, dict[Point, Screening]] = {}
        """By call id and point, the hooks' answers for the calls of built-in tools."""
        self.deletions = 0
        self._lock = asyncio.Lock()
        self._clock = SessionClock()
        self._state: SessionState | None = None
        self._epoch = 0
        self._is_from_earlier_process = True
        self._waiters: dict[str, dict[Client, list[Callable[[Run], None]]]] = {}
        self._retry: asyncio.TimerHandle | None = None
        self.tasks = Tasks()
        self._wake_pending = False
        self._reports_applied_at: float | None = None
        self._applying_reports: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def lock(self, *, load: bool = True) -> AsyncIterator[None]:
        """The lock is granted in the order of asking. While it is free, the state in memory is the committed state."""
        self.users += 1
        try:
            async with self._lock:
                if load and not self.is_loaded:
                    await self._load()
                elif (state := self._state) and (state.active is None or state.queue):
                    await self.refresh_agent()  # A run may start.
                if self._state is not None and self._needs_recovery():
                    await self._recover()
                await self.services.step_limiter.step(self.address.tenant)
                yield
        finally:
            self.users -= 1
            self.registry.session_released(self)

    @property
    def is_loaded(self) -> bool:
        return self._state is not None and self._state.exists

    @property
    def is_busy(self) -> bool:
        return bool(self.users or self.unfinished_runs or self.model_calls.summaries)

    def drop_state(self) -> bool:
        """Frees the state unless it is in use, and returns whether it did. The next holder of the lock loads it."""
        if self.users or self.model_calls.all:
            return False
        self._state = None
        return True

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the session in memory, and on this node, while its lock is not held."""
        self.users += 1
        try:
            yield
        finally:
            self.users -= 1
            self.registry.session_released(self)

    # The caller holds the lock for all that follows, down to `wake`.

    @property
    def state(self) -> SessionState:
        assert self._state is not None
        return self._state

    @property
    def model_input(self) -> ModelInput:
        return ModelInput(self.state, self.services)

    @contextlib.asynccontextmanager
    async def change(self, *, reported: Call | None = None) -> AsyncIterator[Change]:
        """One transaction. Its body must not await. If the body or the commit fails, nothing has happened.

        Give `reported` if the body only applies an executor's report on that call.
        """
        state, deltas, calls = self.state, self.deltas, self.model_calls
        if self._is_from_earlier_process:
            self._clock.note_outage()
        outage_ms = self._clock.last_outage_ms(self.services.settings.reconnect_seconds)
        outage_ms = max(outage_ms, self.services.memory.delayed_ms(self.address.tenant))
        change = Change(state, self.services, now_ms(), deltas.seq, deltas.text, outage_ms)
        change.reports_applied_ms = wall_ms(self._reports_applied_at)
        batches = deltas.unsaved()
        for batch in batches:
            change.transaction.append_event(batch)
        try:
            if (step_ms := self._clock.take_step()) is not None:
                clock_steps.shift_deadlines(change, step_ms)
            if not state.exists:
                change.create_session()
            calls.save(change)
            yield change
            delay_ms = loop.advance_delay_ms(change, reported) if reported else 0
            if not delay_ms:
                loop.advance(change)
            if change.write_rows() or deltas.waiting:
                calls.committing()
                await self._commit(change)
                deltas.committed(len(batches), change.seq, state.row.last_seq)
        except BaseException as error:
            self._note_failure(error)
            self._roll_back(change)
            raise
        calls.saved()
        if change.usage:
            self.services.totals.note(self.address.tenant, len(change.usage))
        if change.transaction.adds_to_feed:
            self.services.feed_changes.signal(self.address.tenant)
        if change.releases_reservation:
            self.services.caps.released(self.address.tenant)
        if change.shared_snapshots and not change.transaction.erases:
            self.services.note_shared_snapshots(change.shared_snapshots)
        self._apply_effects(change)
        self.deltas.release()
        if delay_ms:
            self._clock.wake_within(self.wake, delay_ms)
        else:
            self._after_advance(change)
        self.services.observer.committed(change)

    async def _commit(self, change: Change) -> None:
        state, transaction = change.state, change.transaction
        streaming = state.active is not None and state.active.phase == "model"
        state.row.last_seq = change.seq + (RESERVED_AHEAD if streaming else 0)
        if change.effects or not streaming:
            self.deltas.hold()
            if not change.only_saves_calls:
                context_limits.update_stats(change)
        transaction.seal(self._epoch)
        await self.services.database.commit(transaction)
        await self.services.step_limiter.step(self.address.tenant)

    def _roll_back(self, change: Change) -> None:
        """The core changed the state in place, so the next holder of the lock loads it again."""
        self._state = None
        for effect in change.effects:
            if isinstance(effect, effects.DeliverCall):
                self.services.executors.end_delivery(effect, sent=False)
        self.deltas.release()
        if self.unfinished_runs or self.model_calls.summaries:
            self._retry_soon()

    def _apply_effects(self, change: Change) -> None:
        bus, executors = self.services.bus, self.services.executors
        run = change.state.active
        if run is None or run.phase != "model":
            self._end_model_call()
        bus.close_users_of_other_accounts(self.address, change.state.settings.account)
        for effect in change.effects:
            match effect:
                case effects.Publish():
                    bus.publish(self.address, effect.frame)
                case effects.PublishToExecutors():
                    bus.publish_with_executor(self.address, effect.frame, effect.executors)
                case effects.DeliverCall():
                    executors.end_delivery(effect, sent=True)
                case effects.ForgetCall():
                    executors.forget(effect.call_id)
                case effects.StartModelCall():
                    self._end_model_call()
                    self.model_calls.step = ModelCall(self, effect)
                case effects.RunBuiltins():
                    self.wake()
                case effects.RunFinished():
                    for answer in chain.from_iterable(self._waiters.pop(effect.run.run_id, {}).values()):
                        answer(effect.run)
                    bus.run_ended(self.address, effect.run.run_id)
                case effects.WakeParent():
                    if parent_id := change.state.settings.parent_session_id:
                        parent = self.registry.session(SessionRef(self.address.tenant, parent_id))
                        parent.children_changed = True
                        parent.wake()
                case effects.Callback():
                    effect.function()
                case _:
                    assert_never(effect)

    def _after_advance(self, change: Change) -> None:
        self.model_calls.follow_pause(self, self.wake)
        self.unfinished_runs = len(change.state.runs)
        self.registry.session_changed(self)
        flush_ms = next_flush_ms(self._clock.now()) if self.model_calls.step or self.model_calls.summaries else None
        self._clock.set_timer(self.wake, loop.next_deadline(change), flush_ms)
        # An executor that connected during the commit could not know yet that a call was waiting for it.
        pending = delivery.pending_calls(change)
        if self.deltas.waiting or (pending and self.services.executors.can_take(self.address, pending)):
            self.wake()
        if change.needs_reports and self._applying_reports is None:
            self.users += 1
            self._applying_reports = self.tasks.spawn(self._apply_reports())
        if change.transaction.erases:
            self._state = None
            self.deletions += 1

    async def tick(self) -> None:
        """A change with no input. It stores deltas, and applies deadlines and changes among the executors."""
        if self.state.exists:
            async with self.change():
                pass

    @contextlib.contextmanager
    def admit(self, *, steer: bool, draft: SessionState | None = None) -> Iterator[Run]:
        """Yields the run that takes new input. Commit a new run's `admission.enqueue` inside the block.

        `draft` is the state as the new run will find it, if that run brings an agent or options of its own.
        """
        counts, tenant = self.registry.unfinished_runs, self.address.tenant
        run = admission.admit(
            draft or self.state, self.services, counts[tenant], self.registry.detached_runs[tenant], steer=steer
        )
        # The run counts from here, or runs that are committed together would all pass `max_active_runs`.
        counts[tenant] += not steer
        try:
            yield run
        finally:
            counts[tenant] -= not steer

    async def stop_model_call(self) -> None:
        """Call this before a change that ends the run, so that the stream is closed and its usage is known."""
        await self.model_calls.stop(all_summaries=False)

    def _end_model_call(self) -> None:
        if self.model_calls.step is not None:
            self.model_calls.step.abandon()
            self.model_calls.step = None
            self.deltas.discard()

    async def row(self) -> SessionRow:
        """Works without the session being loaded."""
        return self.state.row if self.is_loaded else await self.services.queries.session_row(self.address)

    def current_seq(self, row: SessionRow) -> int:
        """While a reply streams, the session's row also counts the numbers that are reserved for deltas."""
        return self.deltas.seq if self.unfinished_runs else row.last_seq

    async def account(self) -> str:
        """Works without the session being loaded."""
        if self.is_loaded:
            return self.state.settings.account
        return str((await self.services.queries.settings(self.address) or {}).get("account", ""))

    async def refresh_agent(self) -> None:
        await load_agents(self.services, self.state)

    async def resolve_provider(self, draft: SessionState | None = None) -> ProviderConfig:
        """Returns the session's provider settings. The first time, this may ask the provider for the model's window."""
        state = draft or self.state
        provider = ModelInput(state, self.services).provider
        if admission.provider_refusal(state, self.services):
            return provider
        return await self.services.providers.prepare(provider)

    async def find_approval(self, approval_id: str) -> Approval:
        if approval := self.state.approvals.get(approval_id):
            return approval
        if stored := await self.services.queries.approval(self.state.row.session_key, approval_id):
            return Approval.restore(stored)
        raise unknown_approval(approval_id)

    def when_finished(self, run_id: str, client: Client, answer: Callable[[Run], None]) -> None:
        waiters = self._waiters.setdefault(run_id, {})
        if client not in waiters and len(waiters).bit_count() == 1:
            # A run may wait for days, while clients come and go. Looking only now and then keeps this linear.
            waiters = self._waiters[run_id] = {each: answers for each, answers in waiters.items() if each.connected}
        waiters.setdefault(client, []).append(answer)

    async def _load(self) -> None:
        try:
            state = await load_state(self.services.queries, self.services.budgets, self.address)
            await load_references(self.services, state)
        except KernelError as error:
            self._note_failure(error)
            raise
        self._state = state
        self._clock.reset()
        self._epoch = state.row.epoch + 1
        if state.row.last_seq > self.deltas.ceiling:
            self.deltas.committed(0, state.row.last_seq, state.row.last_seq)
        self._is_from_earlier_process &= state.active is not None
        self.unfinished_runs = len(state.runs)
        self.registry.session_changed(self)

    def _note_failure(self, error: BaseException) -> None:
        if isinstance(error, KernelError) and error.code == "storage_error":
            self._clock.note_outage()

    def _needs_recovery(self) -> bool:
        run, call = self.state.active, self.model_calls.step
        calling = call is not None and not call.task.done()
        lost_call = run is not None and run.phase == "model" and not calling
        return (self._is_from_earlier_process or lost_call) and not self.services.draining

    async def _recover(self) -> None:
        await self.resolve_provider()
        try:
            async with self.change() as change:
                if change.state.active is not None:
                    loop.recover(change, change.state.active)
            self._is_from_earlier_process = False
        except KernelError:
            # The database refuses writes. The session can still be read, and the next holder of the lock tries again.
            await self._load()

    # These take the lock themselves.

    def wake(self) -> None:
        """Runs the session's built-in calls and a `tick`, in a task of their own."""
        if not self._wake_pending:
            self._wake_pending = True
            self.users += 1
            self.tasks.spawn(self._on_wake())

    async def _on_wake(self) -> None:
        self.users -= 1
        began = False
        try:
            async with self.lock():
                began, self._wake_pending = True, False
                run = self.state.active
                if run is not None and run.is_overdue(self._clock.now()):
                    await self.stop_model_call()
                await self.registry.run_builtins(self)
                await self.tick()
        except Exception as error:
            if not isinstance(error, KernelError):
                log.exception("unexpected error in a session", session_id=self.address.session_id)
            self._wake_pending &= began
            self._retry_soon()

    async def _apply_reports(self) -> None:
        """Lets the reports that have reached the kernel take effect, and then wakes the timeouts that waited."""
        self.users -= 1
        with self.in_use():
            try:
                began = time.monotonic()
                async with self.lock():
                    clients = delivery.reporters(self.state, self.services.executors)
                session_id = self.address.session_id
                await asyncio.gather(*(wait(session_id) for each in clients if (wait := each.wait_for_commands)))
                async with self.lock():
                    self._reports_applied_at = began
            except KernelError:
                pass  # The session could not be loaded, and `wake` tries until it can.
            finally:
                self._applying_reports = None
            self.wake()

    def _retry_soon(self) -> None:
        """This has its own timer, because any change that needs no commit would reset the timer for deadlines."""

        def retry() -> None:
            self._retry = None
            # A session that could not be loaded has left the registry, and must not come back as a second writer.
            self.registry.revive(self.address)

        if self._retry is None:
            self._retry = asyncio.get_running_loop().call_later(STORAGE_RETRY_SECONDS, retry)

    async def stop(self) -> None:
        """Stops the model calls and the timers. The next start continues the run."""
        with contextlib.suppress(KernelError):
            async with self.lock(load=bool(self.model_calls.all)):
                if self.model_calls.all:
                    await self.model_calls.stop(all_summaries=True)
                    async with self.change() as change:
                        if self.model_calls.step is not None:
                            assert change.state.active is not None
                            loop.suspend(change, change.state.active)
        for call in self.model_calls.all:
            call.abandon()
        self._end_model_call()
        self._clock.cancel_timer()
        if self._retry is not None:
            self._retry.cancel()
        if self._applying_reports is not None:
            self._applying_reports.cancel()
