"""Sends one message to another agent, and follows its task until the task ends or needs input."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any

import httpx
from a2a.client import A2AClientError
from a2a.client import Client as Agent
from a2a.types import CancelTaskRequest, GetTaskRequest, Part, SendMessageRequest, StreamResponse, Task, TaskState
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES
from a2a.utils.errors import A2AError, InternalError

from agentkernel_cli.clients.a2a.parts import data_as_text
from agentkernel_cli.clients.text import NotText, decode_text
from agentkernel_cli.terminal import one_line
from agentkernel_client import ToolResult

log = logging.getLogger(__name__)
NOT_JSON = "The agent's response is not JSON. It may be a web page, such as a proxy's error or sign-in page."
_ENDED_OR_WAITING = TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES
_SUCCESSES = (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED)
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_OUTAGE_SECONDS = 120
_CANCEL_SECONDS = 10
_PROGRESS_SECONDS = 1


class RemoteTask:
    def __init__(
        self,
        agent: Agent,
        request: SendMessageRequest,
        *,
        progress: Callable[[str], None] = lambda _: None,
        max_poll_interval: float = 2,
    ) -> None:
        self._max_poll_interval = max_poll_interval
        self._agent = agent
        self._progress = progress
        self._message_id = request.message.message_id
        self.task = Task()
        self.may_have_arrived = True
        """False if no connection could be made, so that the message surely was not sent."""
        self._replies_to = request.message.task_id
        self._has_task_id = asyncio.Event()
        self._reported = ("", 0.0)
        self.work = asyncio.create_task(self._run(request))

    async def cancel(self) -> None:
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                if not self._replies_to:
                    await self._has_task_id.wait()
                if (task_id := self._replies_to or self.task.id) and self.task.status.state not in TERMINAL_TASK_STATES:
                    await self._agent.cancel_task(CancelTaskRequest(id=task_id))
        except (A2AError, TimeoutError) as error:
            log.warning("The task of call %s may go on: %s", self._message_id, one_line(str(error)) or "no answer came")
        finally:
            self.work.cancel()

    async def _run(self, request: SendMessageRequest) -> ToolResult:
        try:
            try:
                await self._read(self._agent.send_message(request))
            except (A2AClientError, InternalError):
                if not self.task.id:
                    raise
            await self._poll()
        except A2AClientError as error:
            if not self.task.id and could_not_connect(error):
                self.may_have_arrived = False
                return ToolResult(f"The agent could not be reached, and was not asked. {error}", is_error=True)
            reason = NOT_JSON if is_not_json(error) else error
            text = f"The agent could not be reached, and may or may not have done the work. {reason}"
            return ToolResult(text, is_error=True)
        except A2AError as error:
            return ToolResult(f"The agent refused: {error}", is_error=True)
        finally:
            self._has_task_id.set()
        return _result(self.task)

    async def _read(self, stream: AsyncIterator[StreamResponse]) -> None:
        async with contextlib.aclosing(stream):  # type: ignore[type-var]
            async for event in stream:
                apply_event(self.task, event)
                self._has_task_id.set()
                # After a reply, the stream's first task snapshot may still show the old question.
                if event.HasField("status_update") and self.task.status.state in _ENDED_OR_WAITING:
                    return
                self._report()

    async def _poll(self) -> None:
        """For an agent that does not stream, or whose stream broke. The message is never sent twice."""
        pause, last_heard = 0.05, time.monotonic()
        while self.task.status.state not in _ENDED_OR_WAITING:
            await asyncio.sleep(pause := min(pause * 2, self._max_poll_interval))
            if not self.task.id:
                raise A2AClientError("It answered with neither a task nor a message.")
            try:
                self.task = await self._agent.get_task(GetTaskRequest(id=self.task.id))
                last_heard = time.monotonic()
                self._report()
            except (A2AClientError, InternalError):
                if time.monotonic() - last_heard > _OUTAGE_SECONDS:
                    raise

    def _report(self) -> None:
        """Reports progress. The kernel stores every report, so identical reports are rate-limited."""
        text, now = _text(self.task.status.message.parts) or state_of(self.task), time.monotonic()
        if text != self._reported[0] or now - self._reported[1] > _PROGRESS_SECONDS:
            self._reported = (text, now)
            self._progress(text)


def could_not_connect(error: Exception) -> bool:
    return isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)


def is_not_json(error: Exception) -> bool:
    return any(isinstance(each, json.JSONDecodeError) for each in (error, error.__cause__))


def apply_event(task: Task, event: StreamResponse) -> None:
    match event.WhichOneof("payload"):
        case "task":
            task.CopyFrom(event.task)
        case "message":
            task.context_id, task.status.state = event.message.context_id, TaskState.TASK_STATE_COMPLETED
            task.status.message.CopyFrom(event.message)
        case "status_update":
            task.id, task.context_id = event.status_update.task_id, event.status_update.context_id
            task.status.CopyFrom(event.status_update.status)
        case "artifact_update":
            update = event.artifact_update
            task.id, task.context_id = update.task_id, update.context_id
            known = next((each for each in task.artifacts if each.artifact_id == update.artifact.artifact_id), None)
            if known is None:
                task.artifacts.append(update.artifact)
            elif update.append:
                known.parts.extend(update.artifact.parts)
            else:
                known.CopyFrom(update.artifact)


def state_of(task: Task) -> str:
    return str(TaskState.Name(task.status.state)).removeprefix("TASK_STATE_").lower().replace("_", "-")


def _text(parts: Iterable[Part]) -> str:
    """Joins text parts with no separator, since a stream may split the text anywhere."""
    return "".join(part.text if part.HasField("text") else f"\n{_describe_part(part)}\n" for part in parts).strip()


def _describe_part(part: Part) -> str:
    name = part.filename or "A file"
    if part.HasField("data"):
        return data_as_text(part)
    if part.HasField("url"):
        return f"{name} is at {part.url}"
    try:
        return f"{name} holds:\n{decode_text(part.raw)}"
    except NotText:
        return f"{name} ({part.media_type or 'of no type'}) has {len(part.raw)} bytes."


def _result(task: Task) -> ToolResult:
    outcome: dict[str, Any] = {
        "state": state_of(task),
        "answer": "\n\n".join(_text(artifact.parts) for artifact in task.artifacts),
        "message": _text(task.status.message.parts),
        "context_id": task.context_id,
        "task_id": task.id if task.status.state in INTERRUPTED_TASK_STATES else "",
    }
    parts = [*task.status.message.parts, *(part for artifact in task.artifacts for part in artifact.parts)]
    images = [part.raw for part in parts if part.raw and part.media_type in _IMAGE_TYPES]
    content = {name: value for name, value in outcome.items() if value}
    return ToolResult(content, images=images, is_error=task.status.state not in _SUCCESSES)
