"""Sends each batch of changes to the session, one run at a time."""

import asyncio
import contextlib
import secrets
import time
from pathlib import Path
from typing import Any

from agentkernel_cli.clients.answer import CUT_SHORT, print_answer
from agentkernel_cli.clients.notes import refusal_note
from agentkernel_cli.clients.watch.approvals import announce_approvals
from agentkernel_cli.clients.watch.events import scan_on_events
from agentkernel_cli.clients.watch.message import compose, local_time
from agentkernel_cli.clients.watch.snapshot import Snapshot
from agentkernel_cli.clients.watch.state import Outgoing, State
from agentkernel_cli.clients.watch.timing import Timing, with_run
from agentkernel_cli.clients.watch.tracker import Tracker
from agentkernel_cli.terminal import counted, one_line, to_stderr
from agentkernel_client import KernelError, Run, Session

_PERMANENT_REFUSALS = ("forbidden", "not_found", "invalid_request", "conflict", "closed")
_RETRY_SECONDS = 30
_LAST_SAVE_SECONDS = 5
_OUTCOME_SECONDS = 5


class Watcher:
    def __init__(self, session: Session, tracker: Tracker, timing: Timing, instruction: str, base: Path) -> None:
        self._session = session
        self._tracker = tracker
        self._timing = timing
        self._instruction = instruction
        self._base = base
        self._state = State(session, tracker.root)
        self._snapshot = Snapshot(session.id, tracker.root)
        self._saving = asyncio.Lock()
        self._unsaved, self._unsent = asyncio.Event(), asyncio.Event()
        self._has_put_back = False

    async def load(self) -> None:
        """Continues from the session's last watcher, which stops at its next write if it still runs."""
        batch = await self._state.load()
        if not self._state.is_new and (last := await asyncio.to_thread(self._snapshot.load)):
            self._tracker.catch_up(last)
        self._tracker.restore(batch)
        await self._save()

    async def run(self) -> None:
        """Ends only with an error, or when it is cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._session.client.serve_forever())
                tasks.create_task(scan_on_events(self._tracker, self._scanned))
                tasks.create_task(announce_approvals(self._session, tasks))
                tasks.create_task(self._keep_saving())
                tasks.create_task(self._keep_sending())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            with contextlib.suppress(KernelError, TimeoutError):
                await self._tracker.refresh()
                await asyncio.wait_for(self._save(), _LAST_SAVE_SECONDS)
                if self._has_put_back:
                    to_stderr("The run's changes will be sent again when the watcher restarts.")

    def _scanned(self) -> None:
        self._unsaved.set()
        self._unsent.set()

    async def _save(self) -> None:
        async with self._saving:
            batch, seen = self._tracker.checkpoint()
            await self._state.save(batch)
            # In this order, a crash between the two writes loses no change.
            await asyncio.to_thread(self._snapshot.save, seen)

    async def _keep_saving(self) -> None:
        while await self._unsaved.wait():
            self._unsaved.clear()
            await self._save()

    async def _keep_sending(self) -> None:
        state = self._state
        while True:
            if state.outgoing is None:
                await self._wait_until_due()
                batch = self._tracker.take()
                held = self._timing.is_held(batch, state.runs)
                message = compose(batch, self._instruction, self._tracker.root, self._base, held=held)
                state.outgoing = {"idempotency_key": f"watch-{secrets.token_hex(16)}", "message": message}
                state.outgoing_batch = batch
                state.runs = with_run(state.runs, time.time())
                await self._save()
                to_stderr(f"{local_time(time.time())}: {counted(len(batch), 'file')} changed.")
            await self._deliver(state.outgoing)
            state.outgoing = None
            await self._save()

    async def _wait_until_due(self) -> None:
        runs, announced = self._state.runs, False
        while True:
            self._unsent.clear()
            if self._seconds_left() <= 0:
                await self._tracker.refresh()  # The burst may have gone on since the last scan.
                if self._seconds_left() <= 0:
                    return
            if (batch := self._tracker.batch()) and self._timing.is_held(batch, runs) and not announced:
                announced = True
                await self._save()
                limit, until = counted(self._timing.max_runs_per_hour, "run"), self._timing.next_run_at(runs)
                to_stderr(f"The limit of {limit} an hour is reached, so changes are held until {local_time(until)}.")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._seconds_left()):
                    await self._unsent.wait()

    def _seconds_left(self) -> float:
        batch = self._tracker.batch()
        return self._timing.due_at(batch, self._state.runs) - time.time() if batch else _RETRY_SECONDS

    async def _settle(self, run: Run[Any]) -> None:
        """Takes back the changes of a run that stopping has cancelled. The run may have ended just before that."""
        status = ""
        try:
            if self._session.client.is_connected:
                status = (await asyncio.wait_for(run.result(), _OUTCOME_SECONDS)).status
        except TimeoutError:
            pass
        except KernelError as error:
            status = "failed" if error.run_id else ""
        if not status:
            to_stderr("The kernel did not confirm that the run was cancelled. A restarted watcher joins that run.")
            return
        self._state.outgoing = None
        if status != "completed":
            to_stderr("The run was cancelled." if status == "cancelled" else "The run failed.")
            self._tracker.restore(self._state.outgoing_batch)
            self._has_put_back = True

    async def _deliver(self, outgoing: Outgoing) -> None:
        """Returns when the message's run has ended. If the message was sent before, this joins that run."""
        while True:
            run = self._session.stream(**outgoing, if_busy="queue")
            try:
                await run
                # The run counts from when it was accepted, which may be long after the first attempt.
                self._state.runs = with_run(self._state.runs[:-1], time.time())
                self._unsaved.set()
                result = await print_answer(run, approvals=False)
            except asyncio.CancelledError:
                if run.id:
                    await self._settle(run)
                raise
            except KernelError as error:
                if error.code == "unauthorized":
                    raise
                if run.id or error.run_id or error.code == "blocked":
                    to_stderr(f"The run failed, and watching goes on: {one_line(error.message)}")
                    return
                if error.code in _PERMANENT_REFUSALS:
                    raise KernelError(error.code, f"Watching has stopped: {error}") from None
                to_stderr(f"The changes will be sent again in {_RETRY_SECONDS} seconds: {one_line(error.message)}")
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            if result.status != "completed":
                to_stderr("Another client cancelled the run.")
            elif result.refusal:
                to_stderr(refusal_note(result.refusal))
            elif result.stop_reason == "max_tokens":
                to_stderr(CUT_SHORT)
            return
