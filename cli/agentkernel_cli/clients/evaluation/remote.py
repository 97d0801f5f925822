"""Evaluates an A2A agent. The agent must connect to the benchmark's action tools by itself."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from typing import Any

import httpx
from a2a.client import Client
from a2a.types import AgentCard, GetTaskRequest, Message, Part, Role, SendMessageRequest
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict

from agentkernel_cli.clients.a2a.outbound.remote_task import RemoteTask
from agentkernel_cli.clients.a2a.outbound.targets import Target, connect_agent
from agentkernel_cli.clients.a2a.urls import web_url
from agentkernel_cli.clients.evaluation.agents import LIMIT_CODES, STOP_SECONDS, Agent, AgentError, Solve, Work
from agentkernel_cli.clients.evaluation.telemetry import trace_headers

_POLL_SECONDS = 0.2


class RemoteAgent:
    def __init__(self, client: Client, card: AgentCard) -> None:
        self.name = card.name
        self._streams = card.capabilities.streaming
        self._client = client

    @contextlib.asynccontextmanager
    async def prepare(self, work: Work) -> AsyncIterator[Solve]:
        message = Message(message_id=str(uuid.uuid4()), role=Role.ROLE_USER, parts=[Part(text=work.prompt)])
        # Cancelling needs the task's id, and a blocking request returns the id only when the task ends.
        request = SendMessageRequest(message=message, configuration={"return_immediately": not self._streams})
        remote_task: RemoteTask | None = None

        async def solve() -> None:
            nonlocal remote_task
            remote_task = RemoteTask(self._client, request, max_poll_interval=_POLL_SECONDS)
            await asyncio.wait([remote_task.work])

        try:
            yield solve
        finally:
            if remote_task is not None:
                await remote_task.cancel()
                work.conversation = remote_task.task.context_id or None
                metadata = await self._metadata(remote_task.task.id)
                work.count(metadata.get("usage"))
                if isinstance(warnings := metadata.get("warnings"), list):
                    work.warnings = [each for each in warnings if isinstance(each, str)]
        assert remote_task is not None
        _conclude(remote_task, metadata.get("code"), work)

    async def _metadata(self, task_id: str) -> dict[str, Any]:
        """A2A has no field for tokens. `agentkernel a2a serve` puts them here, with warnings and a failure's code."""
        with contextlib.suppress(A2AError, TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                if task_id:
                    return MessageToDict((await self._client.get_task(GetTaskRequest(id=task_id))).metadata)
        return {}


def _conclude(remote_task: RemoteTask, code: object, work: Work) -> None:
    if error := remote_task.work.exception():
        raise AgentError(f"The agent's answer cannot be read: {error}")
    if isinstance(outcome := remote_task.work.result().content, str):
        raise AgentError(outcome)
    state = outcome["state"]
    if (state, code) == ("rejected", "refusal"):
        work.stopped, work.refusal = "refusal", outcome.get("message")
        return
    work.reply = outcome.get("answer") or outcome.get("message")
    if state == "input-required":
        work.stopped = state  # Nobody is there to reply.
    elif state == "failed" and code in LIMIT_CODES:
        work.stopped = str(code)
    elif state != "completed":
        raise AgentError(f"The agent's task ended as {state}. {outcome.get('message', '')}".strip())


@contextlib.asynccontextmanager
async def open_remote(url: str, token: str | None) -> AsyncIterator[Agent]:
    async def pass_the_trace_on(request: httpx.Request) -> None:
        request.headers.update(trace_headers())

    target = Target(web_url(url), "", (token or "").strip(), token_hint="check --agent-token")
    async with target.http() as http:
        http.event_hooks["request"].append(pass_the_trace_on)
        yield RemoteAgent(*await connect_agent(http, target))
