"""Another agent as a tool: one call is one turn of a task there."""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import AsyncIterator, Iterable
from typing import Any

from a2a.client import A2AClientError
from a2a.client import Client as Agent
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    Message,
    Part,
    Role,
    SendMessageRequest,
    StreamResponse,
    Task,
    TaskState,
)
from a2a.utils.constants import INTERRUPTED_TASK_STATES, TERMINAL_TASK_STATES
from a2a.utils.errors import A2AError, InternalError

from agentkernel_cli.a2a import hops
from agentkernel_cli.a2a.parts import data_as_text
from agentkernel_client import Client, Tool, ToolCall, ToolResult

log = logging.getLogger(__name__)
_SCHEMA = {
    "type": "object",
    "properties": {
        "message": {"type": "string", "description": "All that the agent needs; it cannot see this conversation."},
        "context_id": {"type": "string", "description": "From an earlier result, to go on with that conversation."},
        "task_id": {"type": "string", "description": "From a result that was input-required, to reply to it."},
    },
    "required": ["message"],
}
_AT_REST = TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES
_SUCCESSES = (TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED)
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_LONGEST_DESCRIPTION = 1024
_OUTAGE_SECONDS = 120
_CANCEL_SECONDS = 10
_PROGRESS_SECONDS = 1


class Delegate:
    def __init__(self, kernel: Client, agent: Agent, card: AgentCard, max_hops: int) -> None:
        self._kernel = kernel
        self._turns: set[Turn] = set()
        self._agent = agent
        self._card = card
        self._max_hops = max_hops

    def tool(self, name: str) -> Tool:
        skills = "".join(f"\n- {skill.name}: {skill.description}" for skill in self._card.skills)
        description = f"Give work to the agent {self._card.name}. {self._card.description}{skills}"
        return Tool(name, self._call, description=description[:_LONGEST_DESCRIPTION], schema=_SCHEMA)

    async def close(self) -> None:
        """Waits for the cancels that are on their way."""
        await asyncio.gather(*(turn.work for turn in self._turns), return_exceptions=True)

    async def _call(self, call: ToolCall) -> ToolResult:
        if (so_far := hops.of_run(call.run_metadata)) >= self._max_hops:
            words = f"The agent was not asked, because this task has been passed on {so_far} times. Answer it yourself."
            return ToolResult(words, is_error=True)
        for name in ("context_id", "task_id"):
            if call.input.get(name) and not await self._was_given(call, name):
                words = f"The agent was not asked, because no result here had that {name}. Leave it out to begin anew."
                return ToolResult(words, is_error=True)
        message = Message(
            message_id=call.call_id,
            role=Role.ROLE_USER,
            parts=[Part(text=call.input["message"])],
            context_id=call.input.get("context_id"),
            task_id=call.input.get("task_id"),
            metadata={hops.KEY: so_far + 1},
        )
        # A task can be cancelled only once its id is known, which a blocking answer tells at the end.
        polls = not (self._card.capabilities.streaming or message.task_id)
        turn = Turn(self._agent, call, SendMessageRequest(message=message, configuration={"return_immediately": polls}))
        self._turns.add(turn)
        turn.work.add_done_callback(lambda _: self._turns.discard(turn))
        try:
            return await asyncio.shield(turn.work)
        except asyncio.CancelledError:
            await turn.cancel()
            raise

    async def _was_given(self, call: ToolCall, name: str) -> bool:
        """Models that make an id up make up the same one, and their users would then share a conversation."""
        fragment = f'"{name}":{json.dumps(call.input[name], ensure_ascii=False)}'
        found = await self._kernel.session(call.session_id).messages(query=fragment, role="user", omit_media=True)
        return any(each["kind"] == "tool_result" for each in found["messages"])


class Turn:
    def __init__(self, agent: Agent, call: ToolCall, request: SendMessageRequest, longest_pause: float = 2) -> None:
        self._longest_pause = longest_pause
        self._agent = agent
        self._call = call
        self.task = Task()
        self._replies_to = request.message.task_id
        self._is_named = asyncio.Event()
        self._reported = ("", 0.0)
        self.work = asyncio.create_task(self._take(request))

    async def cancel(self) -> None:
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                if not self._replies_to:
                    await self._is_named.wait()
                if (task_id := self._replies_to or self.task.id) and self.task.status.state not in TERMINAL_TASK_STATES:
                    await self._agent.cancel_task(CancelTaskRequest(id=task_id))
        except (A2AError, TimeoutError) as error:
            log.warning("The task of call %s may go on: %s", self._call.call_id, str(error) or "no answer came")
        finally:
            self.work.cancel()

    async def _take(self, request: SendMessageRequest) -> ToolResult:
        try:
            try:
                await self._read(self._agent.send_message(request))
            except (A2AClientError, InternalError):
                if not self.task.id:
                    raise
            await self._poll()
        except A2AClientError as error:
            words = f"The agent could not be reached, and may or may not have done the work. {error}"
            return ToolResult(words, is_error=True)
        except A2AError as error:
            return ToolResult(f"The agent refused: {error}", is_error=True)
        finally:
            self._is_named.set()
        return _result(self.task)

    async def _read(self, stream: AsyncIterator[StreamResponse]) -> None:
        async with contextlib.aclosing(stream):  # type: ignore[type-var]
            async for event in stream:
                _apply(self.task, event)
                self._is_named.set()
                # The task with which a reply's stream begins may still hold the question.
                if event.HasField("status_update") and self.task.status.state in _AT_REST:
                    return
                self._report()

    async def _poll(self) -> None:
        """For an agent that does not stream, or whose stream broke. The message is never sent twice."""
        pause, last_heard = 0.05, time.monotonic()
        while self.task.status.state not in _AT_REST:
            await asyncio.sleep(pause := min(pause * 2, self._longest_pause))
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
        """Each is stored in the kernel, so the same words are said only now and then."""
        words, now = _text(self.task.status.message.parts) or _state(self.task), time.monotonic()
        if words != self._reported[0] or now - self._reported[1] > _PROGRESS_SECONDS:
            self._reported = (words, now)
            self._call.progress(words)


def _apply(task: Task, event: StreamResponse) -> None:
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


def _state(task: Task) -> str:
    return str(TaskState.Name(task.status.state)).removeprefix("TASK_STATE_").lower().replace("_", "-")


def _text(parts: Iterable[Part]) -> str:
    """Pieces of text are joined as they are, since a stream may have cut them anywhere."""
    return "".join(part.text if part.HasField("text") else f"\n{_in_words(part)}\n" for part in parts).strip()


def _in_words(part: Part) -> str:
    name = part.filename or "A file"
    if part.HasField("data"):
        return data_as_text(part)
    if part.HasField("url"):
        return f"{name} is at {part.url}"
    try:
        return f"{name} holds:\n{part.raw.decode()}"
    except UnicodeDecodeError:
        return f"{name} ({part.media_type or 'of no type'}) has {len(part.raw)} bytes."


def _result(task: Task) -> ToolResult:
    outcome: dict[str, Any] = {
        "state": _state(task),
        "answer": "\n\n".join(_text(artifact.parts) for artifact in task.artifacts),
        "message": _text(task.status.message.parts),
        "context_id": task.context_id,
        "task_id": task.id if task.status.state in INTERRUPTED_TASK_STATES else "",
    }
    parts = [*task.status.message.parts, *(part for artifact in task.artifacts for part in artifact.parts)]
    images = [part.raw for part in parts if part.raw and part.media_type in _IMAGE_TYPES]
    content = {name: value for name, value in outcome.items() if value}
    return ToolResult(content, images=images, is_error=task.status.state not in _SUCCESSES)
