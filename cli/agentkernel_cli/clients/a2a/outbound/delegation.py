"""Another agent as a tool. Each call sends one message to a task of that agent."""

import asyncio
import json
from collections.abc import Callable
from http.cookiejar import CookieJar

import httpx
from a2a.types import Message, Part, Role, SendMessageRequest

from agentkernel_cli.clients.a2a import hops
from agentkernel_cli.clients.a2a.outbound.discovery import DiscoveredAgent
from agentkernel_cli.clients.a2a.outbound.remote_task import RemoteTask
from agentkernel_cli.clients.a2a.outbound.replicas import Router
from agentkernel_cli.clients.a2a.outbound.targets import client_for
from agentkernel_client import Client, Tool, ToolCall, ToolResult

_MAX_DESCRIPTION = 1024
_SCHEMA = {
    "type": "object",
    "properties": {
        "message": {"type": "string", "description": "All that the agent needs; it cannot see this conversation."},
        "context_id": {"type": "string", "description": "From an earlier result, to go on with that conversation."},
        "task_id": {"type": "string", "description": "From a result that was input-required, to reply to it."},
    },
    "required": ["message"],
}


class Messenger:
    """Sends the messages of all tools. It outlives them, since an agent may leave and come back."""

    def __init__(self) -> None:
        self._router = Router()
        self._remote_tasks: set[RemoteTask] = set()

    async def close(self) -> None:
        """Waits for pending cancellations."""
        await asyncio.gather(*(remote_task.work for remote_task in self._remote_tasks), return_exceptions=True)

    async def send(self, message: Message, delegate: "Delegate", progress: Callable[[str], None]) -> ToolResult:
        for replica in self._router.order(delegate.replicas, (message.task_id, message.context_id)):
            # Cancelling needs the task's id, and a blocking request returns the id only when the task ends.
            polls = not (replica.card.capabilities.streaming or message.task_id)
            request = SendMessageRequest(message=message, configuration={"return_immediately": polls})
            # Each call has a new connection. If a reused one broke, nobody could tell whether the message had arrived.
            async with replica.target.http() as http:
                http.cookies = httpx.Cookies(delegate.cookies)
                remote_task = RemoteTask(client_for(http, replica.target, replica.card), request, progress=progress)
                result = await self._finish(remote_task)
            if remote_task.may_have_arrived:
                self._router.remember(replica, (remote_task.task.id, remote_task.task.context_id))
                break
        return result

    async def _finish(self, remote_task: RemoteTask) -> ToolResult:
        self._remote_tasks.add(remote_task)
        remote_task.work.add_done_callback(lambda _: self._remote_tasks.discard(remote_task))
        try:
            return await asyncio.shield(remote_task.work)
        except asyncio.CancelledError:
            await remote_task.cancel()
            raise


class Delegate:
    def __init__(self, kernel: Client, messenger: Messenger, replicas: list[DiscoveredAgent], max_hops: int) -> None:
        self.replicas = replicas
        self.cookies = CookieJar()
        """A load balancer may use a cookie to keep a caller on one server."""
        card = replicas[0].card
        skills = "".join(f"\n- {skill.name}: {skill.description}" for skill in card.skills)
        self.description = f"Give work to the agent {card.name}. {card.description}{skills}"[:_MAX_DESCRIPTION]
        self._kernel = kernel
        self._messenger = messenger
        self._max_hops = max_hops

    def tool(self, name: str) -> Tool:
        return Tool(name, self._call, description=self.description, schema=_SCHEMA)

    async def _call(self, call: ToolCall) -> ToolResult:
        if (hop_count := hops.of_run(call.run_metadata)) >= self._max_hops:
            text = (
                f"The agent was not asked, because this task has been passed on {hop_count} times. Answer it yourself."
            )
            return ToolResult(text, is_error=True)
        for name in ("context_id", "task_id"):
            if call.input.get(name) and not await self._is_known_id(call, name):
                text = f"The agent was not asked, because no result here had that {name}. Leave it out to begin anew."
                return ToolResult(text, is_error=True)
        message = Message(
            message_id=call.call_id,
            role=Role.ROLE_USER,
            parts=[Part(text=call.input["message"])],
            context_id=call.input.get("context_id"),
            task_id=call.input.get("task_id"),
            metadata={hops.KEY: hop_count + 1},
        )
        return await self._messenger.send(message, self, call.progress)

    async def _is_known_id(self, call: ToolCall, name: str) -> bool:
        """Whether an earlier result had this id. Models invent the same ids, so users could share a conversation."""
        fragment = f'"{name}":{json.dumps(call.input[name], ensure_ascii=False)}'
        found = await self._kernel.session(call.session_id).messages(query=fragment, role="user", omit_media=True)
        return any(each["kind"] == "tool_result" for each in found["messages"])
