"""Sends one entry's message to its agent, and follows the task until it ends. A message is never sent twice."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from a2a.client import Client
from a2a.types import (
    AgentCard,
    CancelTaskRequest,
    GetTaskRequest,
    SendMessageRequest,
    StreamResponse,
    SubscribeToTaskRequest,
    Task,
    TaskState,
)
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import A2AError, TaskNotFoundError

from agentkernel_cli.clients.a2a.hub import calls
from agentkernel_cli.clients.a2a.hub.conversations import Conversations
from agentkernel_cli.clients.a2a.hub.directory import Directory
from agentkernel_cli.clients.a2a.hub.entries import Entry, Phase
from agentkernel_cli.clients.a2a.outbound.discovery import retry_pauses
from agentkernel_cli.clients.a2a.outbound.remote_task import apply_event, could_not_connect
from agentkernel_cli.clients.a2a.outbound.targets import Target

MAY_HAVE_ARRIVED = "The agent may or may not have received the message."
_MAX_POLL_SECONDS = 2
_MAX_WAITING_POLL_SECONDS = 15


class Exchange:
    def __init__(
        self, conversations: Conversations, directory: Directory, entry: Entry, kernel_token: Callable[[], str]
    ) -> None:
        """`kernel_token` is asked for each connection, since the token may have changed."""
        self.entry, self._conversations = entry, conversations
        self._directory, self._kernel_token = directory, kernel_token
        self.has_sent = False
        self._question = conversations.entry(entry.tenant, entry.continues) if entry.continues else None

    async def send(self) -> None:
        entry = self.entry
        try:
            await self._join_context()
            targets = await self._targets()
            # A reply belongs to a task, which stays on its replica.
            for target in targets[:1] if self._question else targets:
                try:
                    await self._send_to(target)
                    break
                except Exception:
                    if self.has_sent or self._question or target is targets[-1]:
                        raise
            if entry.phase == "sending":
                raise calls.BadResponse("The agent answered with neither a task nor a message.")
        except Exception as error:
            if entry.phase == "sending" and (not self.has_sent or calls.was_refused(error)):
                self.end("undelivered", calls.describe(error))
            elif entry.phase == "sending":
                self.end("unknown", f"{calls.describe(error)} {MAY_HAVE_ARRIVED}")
            elif entry.is_open and isinstance(error, calls.BadResponse):
                self.end("unknown", calls.describe(error))

    async def follow(self) -> None:
        """An outage of any length is only shown, since the task may still finish."""
        pauses = retry_pauses()
        while self.entry.is_open:
            try:
                async with self._connected((await self._targets())[0]) as (client, card):
                    await self._watch(client, can_stream=card.capabilities.streaming)
            except TaskNotFoundError:
                self.end("unknown", "The agent no longer knows this task. It may have restarted.")
            except calls.BadResponse as error:
                self.end("unknown", calls.describe(error))
            except Exception as error:
                if not self.entry.problem:
                    pauses = retry_pauses()
                self.entry.problem = f"{calls.describe(error)} The hub keeps trying to read the task."
                self._conversations.show(self.entry)
                await asyncio.sleep(next(pauses))

    async def cancel_task(self) -> None:
        async with self._connected((await self._targets())[0]) as (client, _):
            task = await client.cancel_task(CancelTaskRequest(id=self.entry.task.id))
        # Some agents answer with only the status, which must not erase the answer so far.
        if not task.artifacts:
            task.artifacts.extend(self.entry.task.artifacts)
        self._take(StreamResponse(task=task))

    def end(self, phase: Phase, problem: str) -> None:
        self.entry.phase, self.entry.problem = phase, problem
        self._conversations.save(self.entry)

    async def _targets(self) -> list[Target]:
        entry = self.entry
        return await self._directory.targets(entry.tenant, entry.agent_id, self._kernel_token(), entry.replica)

    def _connected(self, target: Target) -> contextlib.AbstractAsyncContextManager[tuple[Client, AgentCard]]:
        return self._directory.connected(self.entry.tenant, self.entry.agent_id, target)

    async def _send_to(self, target: Target) -> None:
        """After an error, `has_sent` is false only if the message has surely not left the hub."""
        entry, holder = self.entry, self.entry.replica
        async with self._connected(target) as (client, card):
            request = SendMessageRequest(message=entry.message)
            request.message.parts.extend(self._conversations.entry(entry.tenant, entry.answers or 0).message.parts)
            # The task's id is needed at once, to cancel the task or to find it after a restart.
            request.configuration.return_immediately = not card.capabilities.streaming
            await self._check_question(client)
            if (url := str(target.url)) != holder:
                # Stored first, so that after a crash "Send again" goes to the replica that can recognize the message.
                entry.replica = url
                self._conversations.save(entry)
            self.has_sent = True
            try:
                await self._read(client.send_message(request))
            except A2AError as error:
                if entry.phase == "sending" and could_not_connect(error):
                    self.has_sent, entry.replica = False, holder
                raise

    async def _join_context(self) -> None:
        """An earlier message to the same agent may be about to learn the id of the context."""
        entry, conversations = self.entry, self._conversations
        while not entry.message.context_id:
            entry.message.context_id, replica = conversations.store.context(entry.conversation_id, entry.agent_id)
            entry.replica = entry.replica or replica
            earlier = [each for each in conversations.open_in(entry.conversation_id) if each.id < entry.id]
            if not any(each.agent_id == entry.agent_id and each.phase == "sending" for each in earlier):
                return
            if not entry.message.context_id:
                await conversations.changes.wait()

    async def _check_question(self, client: Client) -> None:
        """If the question was answered elsewhere, the user's "yes" must not go to the task's next question."""
        if self._question:
            shown = self._question.task.status
            current = (await client.get_task(GetTaskRequest(id=self._question.task.id, history_length=0))).status
            if (current.state, current.message.parts) != (shown.state, shown.message.parts):
                raise calls.BadResponse("The task no longer waits for this answer, so the hub did not send it.")

    async def _watch(self, client: Client, *, can_stream: bool) -> None:
        """A waiting task is polled too, since its question may be answered elsewhere."""
        entry, pause = self.entry, 0.1
        while entry.is_open:
            self._take(StreamResponse(task=await client.get_task(GetTaskRequest(id=entry.task.id, history_length=0))))
            if can_stream and entry.is_open and not entry.is_waiting:
                # The next poll shows whether the task ended meanwhile, or the agent is down.
                with contextlib.suppress(A2AError):
                    await self._read(client.subscribe(SubscribeToTaskRequest(id=entry.task.id)))
            if entry.is_open:
                pause = min(pause * 2, _MAX_WAITING_POLL_SECONDS if entry.is_waiting else _MAX_POLL_SECONDS)
                await asyncio.sleep(pause)

    async def _read(self, stream: AsyncIterator[StreamResponse]) -> None:
        async with contextlib.aclosing(stream):  # type: ignore[type-var]
            async for event in stream:
                self._take(event)
                if not self.entry.is_open or self.entry.is_waiting:
                    return

    def _take(self, event: StreamResponse) -> None:
        entry, task = self.entry, self.entry.task
        if not entry.is_open:
            return
        if event.HasField("task"):
            self._keep_only_news(event.task)
            if event.task == task and entry.phase == "following" and not entry.problem:
                return
        before = (entry.phase, task.status.state, entry.problem)
        # Raises for data that is nested too deeply to be read back from the store.
        apply_event(task, StreamResponse.FromString(event.SerializeToString()))
        if not task.id and task.status.state not in TERMINAL_TASK_STATES:
            raise calls.BadResponse("The agent sent a task with no id.")
        if task.status.state == TaskState.TASK_STATE_UNSPECIFIED:
            task.status.state = TaskState.TASK_STATE_WORKING
        entry.phase, entry.problem = "ended" if task.status.state in TERMINAL_TASK_STATES else "following", ""
        if entry.is_waiting or before != (entry.phase, task.status.state, ""):
            self._conversations.save(entry)
        else:
            self._conversations.show(entry)

    def _keep_only_news(self, task: Task) -> None:
        """Removes from a snapshot what earlier entries already show."""
        task.ClearField("history")
        question = self._question
        if question and self.entry.phase == "sending" and task.status == question.task.status:
            # The first snapshot after a reply may still show the question.
            task.status.Clear()
        while question:
            for index in reversed(range(len(task.artifacts))):
                if task.artifacts[index] in question.task.artifacts:
                    del task.artifacts[index]
            question = self._conversations.entry(question.tenant, question.continues) if question.continues else None
