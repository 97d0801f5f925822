"""Runs each task: creates a benchmark session, lets the agent work, evaluates the result, and deletes the session."""

import asyncio
import contextlib
import hashlib
import json
import time
from collections import Counter, deque
from collections.abc import AsyncIterator
from datetime import UTC, datetime

from agentkernel_cli.clients.evaluation.agents import Agent, AgentError, Work
from agentkernel_cli.clients.evaluation.benchmark import Assignment, Benchmark, BenchmarkError, Refusal
from agentkernel_cli.clients.evaluation.options import Options
from agentkernel_cli.clients.evaluation.records import Record, Results
from agentkernel_cli.clients.evaluation.summary import progress
from agentkernel_cli.clients.evaluation.telemetry import Telemetry
from agentkernel_cli.clients.notes import warning_note
from agentkernel_cli.terminal import Notify


class _Skipped(Exception):
    """The task gets no record."""


class Runner:
    def __init__(
        self,
        benchmark: Benchmark,
        agent: Agent,
        results: Results,
        telemetry: Telemetry,
        options: Options,
        notify: Notify,
    ) -> None:
        self.stop_reason = ""
        """Why the evaluation stopped early; empty if it did not."""
        self._benchmark = benchmark
        self._agent = agent
        self._results = results
        self._telemetry = telemetry
        self._options = options
        self._notify = notify
        self._judged = results.judged()
        self._deadlines: set[asyncio.Timeout] = set()
        self._is_interrupted = False
        self._shown_warnings: set[str] = set()
        if benchmark.task_ids is None:
            self._listed, self._total, self._done = None, options.limit, len(self._judged)
        else:
            chosen = benchmark.task_ids[: options.limit]
            self._listed = deque(task_id for task_id in chosen if task_id not in self._judged)
            self._total, self._done = len(chosen), len(chosen) - len(self._listed)
        # For the older form of server, which hands out one task at a time.
        self._next_task_lock = asyncio.Lock()
        self._times_seen: Counter[str] = Counter()
        self._taken = self._done
        self._is_exhausted = False

    async def run(self) -> None:
        if self._done:
            self._notify(f"{self._options.output} has {self._done} of the tasks already.")
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(self._options.concurrency, self._total or self._options.concurrency)):
                workers.create_task(self._work())

    def interrupt(self) -> None:
        """Stops only the agents. Calls to the benchmark may finish, or their sessions would never be deleted."""
        self.stop_reason, self._is_interrupted = "The evaluation was interrupted", True
        for deadline in self._deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    def _has_more(self) -> bool:
        if self.stop_reason or self._listed is not None:
            return not self.stop_reason and bool(self._listed)
        return not self._is_exhausted and (self._total is None or self._taken < self._total)

    async def _work(self) -> None:
        while self._has_more():
            with self._telemetry.task() as span, contextlib.suppress(_Skipped):
                trace = span.get_span_context()
                record = Record(
                    task_id="",
                    outcome="error",
                    benchmark=self._benchmark.name,
                    agent=self._agent.name,
                    trace_id=f"{trace.trace_id:032x}" if trace.trace_flags.sampled else None,
                    started_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
                )
                async with contextlib.AsyncExitStack() as cleanup:
                    await self._attempt(record, cleanup)
                    self._save(record)
                    self._telemetry.report(span, record)

    async def _attempt(self, record: Record, cleanup: contextlib.AsyncExitStack) -> None:
        try:
            if self._listed is None:
                assignment = await self._take_next(record, cleanup)
            else:
                record.task_id = self._listed.popleft()
                assignment = await self._create(record.task_id, cleanup)
            record.session_id = assignment.session_id
            await self._solve(assignment, record)
            with self._telemetry.span("evaluate_session"):
                verdict = await self._benchmark.evaluate(assignment.session_id)
            record.outcome = "correct" if verdict.success else "wrong"
            record.score, record.finished = verdict.score, verdict.is_finished
        except BenchmarkError as error:
            record.error_type, record.error = "benchmark", str(error)
        except AgentError as error:
            record.error_type, record.error = "agent", str(error)
        except TimeoutError:
            if self._is_interrupted:
                raise _Skipped from None
            record.error_type = "timeout"
            record.error = f"The agent did not finish in {self._options.timeout:g} seconds; raise --timeout."

    async def _create(self, task_id: str | None, cleanup: contextlib.AsyncExitStack) -> Assignment:
        with self._telemetry.span("create_session"):
            assignment = await self._benchmark.create(task_id)
        cleanup.push_async_callback(self._delete, assignment.session_id)
        return assignment

    async def _delete(self, session_id: str) -> None:
        try:
            with self._telemetry.span("delete_session"):
                await self._benchmark.delete(session_id)
        except BenchmarkError as error:
            self._notify(f"The session {session_id} may be left on the benchmark. {error}")

    async def _take_next(self, record: Record, cleanup: contextlib.AsyncExitStack) -> Assignment:
        """Gets a task from an older server. The tasks have run out when the server refuses or repeats a task id."""
        async with self._next_task_lock:
            if not self._has_more():
                raise _Skipped
            try:
                assignment = await self._create(None, cleanup)
            except BenchmarkError as error:
                self._is_exhausted = True
                if isinstance(error, Refusal) and self._taken:
                    self._notify(f"The benchmark gives no more tasks. {error}")
                else:
                    self.stop_reason = str(error).rstrip(".")
                raise _Skipped from None
            text = json.dumps([assignment.task, assignment.context], sort_keys=True)
            name = assignment.task_id or hashlib.sha256(text.encode()).hexdigest()[:12]
            self._times_seen[name] += 1
            # Tasks with no id may differ only in their tools' hidden state, so repeated text does not mean the end.
            record.task_id = assignment.task_id or f"{name}-{self._times_seen[name]}"
            self._is_exhausted = bool(assignment.task_id) and self._times_seen[name] > 1
            if self._is_exhausted or record.task_id in self._judged:
                raise _Skipped
            self._taken += 1
            return assignment

    async def _solve(self, assignment: Assignment, record: Record) -> None:
        work = Work(assignment.prompt, self._benchmark.actions(assignment.session_id))
        try:
            with self._telemetry.invocation(self._agent.name, work):
                async with self._agent.prepare(work) as solve, self._timed(record):
                    await solve()
        finally:
            record.conversation, record.reply, record.stopped = work.conversation, work.reply, work.stopped
            record.refusal, record.warnings = work.refusal, work.warnings
            record.input_tokens, record.output_tokens = work.input_tokens, work.output_tokens

    @contextlib.asynccontextmanager
    async def _timed(self, record: Record) -> AsyncIterator[None]:
        if self._is_interrupted:
            raise _Skipped
        began = time.monotonic()
        async with asyncio.timeout(self._options.timeout) as deadline:
            self._deadlines.add(deadline)
            try:
                yield
            finally:
                self._deadlines.remove(deadline)
                record.seconds = round(time.monotonic() - began, 3)

    def _save(self, record: Record) -> None:
        options = self._options
        self._done += 1
        self._notify(progress(record, self._done, self._total))
        for warning in record.warnings:
            if warning not in self._shown_warnings:
                self._shown_warnings.add(warning)
                self._notify(warning_note(warning))
        try:
            self._results.add(record)
        except OSError as error:
            self.stop_reason = f"{options.output} cannot be written ({error.strerror})"
        if not self.stop_reason and (
            (options.abort_on_failure and record.outcome != "correct") or (options.abort_on_error and record.error_type)
        ):
            self.stop_reason = f"The evaluation was aborted after the task {record.task_id}"
