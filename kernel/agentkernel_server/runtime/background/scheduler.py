"""Sends the messages of schedules that are due.

Every node looks for due schedules, but only the owner of a schedule's session sends its message. The commit that stores
the message also moves the schedule to its next time, so each time fires once.
"""

import asyncio
import hashlib
from dataclasses import replace

import structlog

from agentkernel_protocol.payloads.runs import Send
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.model import timing
from agentkernel_server.runtime.hooks.screening import HookNeeded, Screening
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.sessions.send import accept
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.background import schedules
from agentkernel_server.store.background.schedules import Schedule
from agentkernel_server.store.base import reading_tenant
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import Tasks, seconds_to_next_tick, wait_at_most
from agentkernel_server.util.timestamps import timestamp

log = structlog.get_logger()

# Other nodes add schedules too, and the clock may be set.
_POLL_SECONDS = 1
_RETRY_MS = 2000
_BATCH = 16
# A batch that takes longer waits for hooks, which must not hold up the tenant's other schedules.
_BATCH_SECONDS = 0.25


class Scheduler:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._services = registry, registry.services
        self._database = registry.services.database
        self._tasks = Tasks()
        self._busy_tenants: set[str] = set()
        self._firing: set[tuple[str, str]] = set()

    async def keep_running(self) -> None:
        try:
            while not self._services.draining:
                change, seconds = self._services.schedule_changes.next(None), seconds_to_next_tick(_POLL_SECONDS)
                try:
                    if (due_ms := await schedules.next_time(self._database)) is not None and due_ms <= now_ms():
                        for tenant in set(await schedules.tenants_due(self._database, now_ms())) - self._busy_tenants:
                            self._busy_tenants.add(tenant)
                            self._tasks.spawn(self._fire_all(tenant))
                    elif due_ms is not None:
                        seconds = min(seconds, (due_ms - now_ms() + 1) / 1000)
                except KernelError:
                    pass  # The schedules stay due until the database is back.
                await wait_at_most(seconds, change.wait())
            await asyncio.Event().wait()
        finally:
            for task in self._tasks:
                task.cancel()

    async def _fire_all(self, tenant: str) -> None:
        """Each tenant has one batch in progress, so a tenant with many due schedules does not delay the others."""
        reading_tenant.set(tenant)
        after = 0, ""
        try:
            while batch := await schedules.due(self._database, tenant, now_ms(), after, _BATCH):
                names = [name for _, name in batch if (tenant, name) not in self._firing]
                self._firing.update((tenant, name) for name in names)
                if names:
                    tasks = [self._tasks.spawn(self._try(tenant, name)) for name in names]
                    done, _ = await asyncio.wait(tasks, timeout=_BATCH_SECONDS)
                    if not all(task.result() for task in done):
                        return
                after = batch[-1]
        except KernelError:
            pass
        finally:
            self._busy_tenants.discard(tenant)

    async def _try(self, tenant: str, name: str) -> bool:
        """Returns False if the tenant can start no more runs now. Its schedules then keep their order."""
        try:
            schedule = await schedules.find(self._database, tenant, name)
            if schedule is None or schedule.due_ms is None or schedule.due_ms > now_ms():
                return True
            try:
                await self._fire(schedule)
            except Exception as error:
                if not isinstance(error, KernelError):
                    log.exception("unexpected error in a schedule", tenant=tenant)
                return await self._note_refusal(schedule, error if isinstance(error, KernelError) else internal_error())
            return True
        except KernelError:
            return False
        finally:
            self._firing.discard((tenant, name))

    async def _note_refusal(self, schedule: Schedule, error: KernelError) -> bool:
        if error.code == "storage_error" or self._services.draining:
            return False
        is_overloaded = error.code == "overloaded"
        if is_overloaded and (schedule.last_error or {}).get("code") == "overloaded":
            return False
        note = {"code": error.code, "error": error.message, "time": timestamp(now := now_ms())}
        due_ms = try_ms = schedule.due_ms
        if not (error.retryable or error.code == "limit_exceeded"):  # The second is a full queue.
            due_ms = try_ms = _next_time(schedule)
            log.warning("a schedule's message was refused", tenant=schedule.tenant, code=error.code)
        elif not is_overloaded:
            try_ms = now + _RETRY_MS
        await schedules.note_not_fired(self._database, schedule, note, due_ms, try_ms)
        return not is_overloaded

    async def _fire(self, schedule: Schedule) -> None:
        address = SessionRef(schedule.tenant, schedule.fields["session_id"] or _new_session_id(schedule))
        if not await self._registry.leases.take(address):
            return
        session, screening = self._registry.session(address), Screening()
        with session.in_use():
            while True:
                try:
                    async with session.lock():
                        # The session's earlier owner may have fired it, or a client may have changed it.
                        now = await schedules.find(self._database, schedule.tenant, schedule.name)
                        if now and (now.due_ms, now.fields) == (schedule.due_ms, schedule.fields):
                            await self._send(session, now, screening)
                        return
                except HookNeeded as needed:
                    await screening.ask(self._services.hooks, needed.subject, needed.texts)

    async def _send(self, session: Session, schedule: Schedule, screening: Screening) -> None:
        fields, last_run_id = schedule.fields, schedule.last_run_id
        if fields["cron"] and last_run_id and await schedules.is_unfinished(self._database, last_run_id):
            next_ms = _next_time(schedule)
            await schedules.note_not_fired(self._database, schedule, schedule.last_error, next_ms, next_ms)
            return
        given = Send(if_busy="queue", **{name: fields[name] for name in ("message", "agent", "account", "metadata")})
        state = session.state
        if is_new := bool(fields["agent"]) and not state.exists:
            state.settings = replace(state.settings, metadata=fields["metadata"], title=schedule.name)

        def accepted(change: Change, run: Run, steers: bool) -> None:
            if is_new:
                change.save_copied_parts()
                schedules.delete_session_if_gone(change.transaction, schedule)
            schedules.note_fired(change.transaction, schedule, change.now, run.run_id, _next_time(schedule))

        await accept(session, given, dict, accepted, screening, {"schedule": schedule.name})


def _next_time(schedule: Schedule) -> int | None:
    """Counts from now, so that all the times that were missed fire once."""
    after_ms = max(now_ms(), schedule.due_ms or 0)
    return timing.next_time(schedule.fields["cron"], schedule.fields["timezone"], after_ms)


def _new_session_id(schedule: Schedule) -> str:
    """All nodes derive the same id, so that the session's lease decides which of them fires."""
    digest = hashlib.sha256(f"{schedule.name}/{schedule.created_ms}/{schedule.due_ms}".encode())
    return f"schedule-{digest.hexdigest()[:24]}"
