"""Presents runs as A2A tasks. A task is never stored: it is built from the kernel's state on each request."""

from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from a2a.types import (
    Artifact,
    Message,
    Part,
    Role,
    Task,
    TaskArtifactUpdateEvent,
    TaskState,
    TaskStatus,
    TaskStatusUpdateEvent,
)
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import TaskNotFoundError

from agentkernel_cli.clients.a2a.inbound import artifacts, input_required
from agentkernel_cli.clients.a2a.inbound.artifacts import AnswerStream, ToolImages
from agentkernel_cli.clients.detached import detached_calls
from agentkernel_client import Client, Event, KernelError, Session
from agentkernel_client.types import RunDetails

Update = TaskStatusUpdateEvent | TaskArtifactUpdateEvent
_STATES = {
    "queued": TaskState.TASK_STATE_SUBMITTED,
    "running": TaskState.TASK_STATE_WORKING,
    "completed": TaskState.TASK_STATE_COMPLETED,
    "cancelled": TaskState.TASK_STATE_CANCELED,
    "failed": TaskState.TASK_STATE_FAILED,
}
# The fields of a run that A2A has no place for.
_METADATA = ("usage", "code", "citations", "warnings")
_FINAL_EVENTS = ("run.completed", "run.cancelled", "run.failed")


@dataclass
class Snapshot:
    task: Task
    run: RunDetails
    seq: int = 0
    """The sequence number of the last event that the snapshot includes."""
    question: input_required.Question | None = None

    @property
    def has_ended(self) -> bool:
        return self.task.status.state in TERMINAL_TASK_STATES


def is_task(run: RunDetails) -> bool:
    """A child agent's run has its parent's metadata, but not its session."""
    a2a_metadata = run["metadata"].get("a2a")
    return isinstance(a2a_metadata, dict) and a2a_metadata.get("context_id") == run["session_id"]


def task_from_run(run: RunDetails) -> Task:
    """Builds a task from the run's details alone. For a finished run, only the history and images are missing."""
    task = Task(id=run["run_id"], context_id=run["session_id"])
    reason = [Part(text=run["error"])] if run["status"] == "failed" else []
    state = _STATES[run["status"]]
    if refusal := _refusal(run):
        state, reason = TaskState.TASK_STATE_REJECTED, [Part(text=refusal)]
    task.status.CopyFrom(_status(task, state, run["finished_at"] or run["created_at"], "end", reason))
    if run["finished_at"]:
        details: dict[str, Any] = dict(run)
        task.metadata.update({name: details[name] for name in _METADATA if name in details})
        if refusal:
            task.metadata["code"] = "refusal"
        elif run["content"] or run["status"] == "completed":
            task.artifacts.append(artifacts.final_answer(run))
    return task


def _refusal(run: RunDetails) -> str | None:
    """Returns the reason if a refusal ended the run. A run with an output schema fails in that case."""
    return run.get("refusal") if run["status"] == "completed" or run.get("code") == "output_invalid" else None


def status_update(task: Task) -> TaskStatusUpdateEvent:
    metadata = task.metadata or None
    return TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status, metadata=metadata)


class Tasks:
    """One tenant's tasks, of the agents whose names `serves` accepts."""

    def __init__(self, kernel: Client, serves: Callable[[str], bool], *, approvals: bool) -> None:
        self.kernel = kernel
        self.approvals = approvals
        self._serves = serves

    def _includes(self, run: RunDetails) -> bool:
        return is_task(run) and self._serves(run["metadata"]["a2a"].get("agent", ""))

    async def find(self, task_id: str) -> RunDetails:
        try:
            if self._includes(run := await self.kernel.run_get(run_id=task_id)):
                return run
        except KernelError as error:
            if error.code != "not_found":
                raise
        raise TaskNotFoundError(f"There is no task {task_id[:80]!r}.")

    async def snapshot(self, run: RunDetails) -> Snapshot:
        if run["finished_at"]:
            return Snapshot(task_from_run(run), run)
        session = self.kernel.session(run["session_id"])
        state = await session.state(omit_media=True)
        # Read the run after the state. If the run is still unfinished, its final event comes after `current_seq`.
        run = await self.find(run["run_id"])
        current = Snapshot(task_from_run(run), run, state["current_seq"])
        if not current.has_ended and state["active_run"] and state["active_run"]["run_id"] == run["run_id"]:
            if state["partial_text"]:
                current.task.artifacts.append(artifacts.text_answer(state["partial_text"]))
            if asked := await input_required.first_open(session, state, approvals=self.approvals):
                current.question, waiting = asked, TaskState.TASK_STATE_INPUT_REQUIRED
                current.task.status.CopyFrom(_status(current.task, waiting, asked.asked_at, asked.id, asked.parts))
            elif calls := await detached_calls(session, state):
                call, working = calls[0], TaskState.TASK_STATE_WORKING
                parts = _waiting_for(call["tool_name"])
                current.task.status.CopyFrom(_status(current.task, working, call["created_at"], call["call_id"], parts))
        return current

    async def all(self, context_id: str) -> list[Snapshot]:
        scope: Client | Session = self.kernel.session(context_id) if context_id else self.kernel
        found = {}
        # List unfinished runs first, so that a run which ends in between is not missed.
        for session_id in [context_id] if context_id else (await self.kernel.runtime_sessions())["sessions"]:
            state = await self.kernel.session(session_id).state(omit_media=True)
            active = [state["active_run"]["run_id"]] if state["active_run"] else []
            for run_id in active + [each["run_id"] for each in state["queued_runs"]]:
                try:
                    found[run_id] = await self.snapshot(await self.find(run_id))
                except TaskNotFoundError:
                    continue
        cursor, has_more = "0", True
        while has_more:
            page = await scope.run_list(cursor=cursor, limit=1000)
            found |= {run["run_id"]: Snapshot(task_from_run(run), run) for run in filter(self._includes, page["runs"])}
            cursor, has_more = page["next_cursor"], page["has_more"]
        return list(found.values())

    async def images(self, run: RunDetails) -> list[Artifact]:
        session = self.kernel.session(run["session_id"])
        return await ToolImages(session, run["run_id"]).new() if run["tool_calls_made"] else []

    async def follow(self, start: Snapshot) -> AsyncGenerator[Update, None]:
        """Yields the updates after the snapshot, until the task ends."""
        task, question = start.task, start.question
        session = self.kernel.session(task.context_id)
        answer, images = AnswerStream(task), ToolImages(session, task.id, task.artifacts)
        has_new_results = bool(start.run["tool_calls_made"])
        async with aclosing(session.events(start.seq)) as events:
            async for event in events:
                if event.type == "session.deleted":
                    raise TaskNotFoundError("The task's context was deleted.")
                if event.run_id != task.id and event.type != "approval.updated":
                    continue
                # A step's results enter history together, so they are there once the model or the run goes on.
                if has_new_results and (event.text or event.type in ("model.step", *_FINAL_EVENTS)):
                    has_new_results = False
                    for image in await images.new():
                        yield artifacts.update(task, image, last=True)
                has_new_results |= event.type == "tool.call.result"
                if event.text:
                    yield answer.add(event.text)
                elif event.type == "model.step" and event.payload.get("rejected"):
                    yield answer.clear()
                elif event.type in ("model.step", "run.retrying", "run.resumed"):
                    answer.begin_again()
                elif event.type in _FINAL_EVENTS:
                    ended = task_from_run(await self.find(task.id))
                    if ended.artifacts:
                        yield answer.end(ended.artifacts[0])
                    elif ended.status.state == TaskState.TASK_STATE_REJECTED and answer.has_text:
                        yield answer.end(artifacts.text_answer(""))
                    yield status_update(ended)
                    return
                elif _may_change_the_question(event):
                    current = await self.snapshot(start.run)
                    if not current.has_ended and current.question != question:
                        question = current.question
                        yield status_update(current.task)
                elif question is None and (parts := _activity(event)) is not None:
                    working = _status(task, TaskState.TASK_STATE_WORKING, event.timestamp, str(event.seq), parts)
                    yield TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=working)


def _may_change_the_question(event: Event) -> bool:
    return event.type == "approval.updated" or (
        event.payload.get("tool_name") == input_required.TOOL
        and (event.type in ("tool.call.request", "tool.call.result"))
    )


def _activity(event: Event) -> list[Part] | None:
    if event.type == "run.started":
        return []
    if event.type == "tool.call.request" and event.payload["attempt"] == 1:
        return [Part(text=f"Calling {event.payload['tool_name']}.")]
    if event.type == "tool.call.detached":
        return _waiting_for(event.payload["tool_name"])
    if event.type == "tool.call.progress" and isinstance(event.payload["progress"], str):
        return [Part(text=event.payload["progress"])]
    return None


def _waiting_for(tool_name: str) -> list[Part]:
    return [Part(text=f"Waiting for the result of {tool_name}.")]


def message_of(task: Task, role: Role, message_id: str, parts: Iterable[Part]) -> Message:
    return Message(message_id=message_id, role=role, parts=parts, task_id=task.id, context_id=task.context_id)


def _status(task: Task, state: TaskState, since: str, name: str, parts: list[Part]) -> TaskStatus:
    message = message_of(task, Role.ROLE_AGENT, f"{task.id}-{name}", parts) if parts else None
    status = TaskStatus(state=state, message=message)
    status.timestamp.FromJsonString(since)
    return status
