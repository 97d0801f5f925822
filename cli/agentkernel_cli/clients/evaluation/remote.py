"""An A2A agent as what is measured. It reaches the benchmark's action tools by itself."""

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

from agentkernel_cli.clients.a2a.connector import Target, reach
from agentkernel_cli.clients.a2a.remote_task import Turn
from agentkernel_cli.clients.a2a.urls import web_url
from agentkernel_cli.clients.evaluation.agents import SPENT, STOP_SECONDS, Agent, AgentError, Solve, Work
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
        # Only a task whose id is known can be cancelled, and a blocking answer tells that at the end.
        request = SendMessageRequest(message=message, configuration={"return_immediately": not self._streams})
        turn: Turn | None = None

        async def solve() -> None:
            nonlocal turn
            turn = Turn(self._client, request, longest_pause=_POLL_SECONDS)
            await asyncio.wait([turn.work])

        try:
            yield solve
        finally:
            if turn is not None:
                await turn.cancel()
                work.conversation = turn.task.context_id or None
                metadata = await self._metadata(turn.task.id)
                work.count(metadata.get("usage"))
        assert turn is not None
        _conclude(turn, metadata.get("code"), work)

    async def _metadata(self, task_id: str) -> dict[str, Any]:
        """A2A has no field for tokens. `agentkernel a2a serve` puts them here, with the code of a failure."""
        with contextlib.suppress(A2AError, TimeoutError):
            async with asyncio.timeout(STOP_SECONDS):
                if task_id:
                    return MessageToDict((await self._client.get_task(GetTaskRequest(id=task_id))).metadata)
        return {}


def _conclude(turn: Turn, code: object, work: Work) -> None:
    if error := turn.work.exception():
        raise AgentError(f"The agent's answer cannot be read: {error}")
    if isinstance(outcome := turn.work.result().content, str):
        raise AgentError(outcome)
    state = outcome["state"]
    work.reply = outcome.get("answer") or outcome.get("message")
    if state == "input-required":
        work.stopped = state  # Nobody is there to reply.
    elif state == "failed" and code in SPENT:
        work.stopped = str(code)
    elif state != "completed":
        raise AgentError(f"The agent's task ended as {state}. {outcome.get('message', '')}".strip())


@contextlib.asynccontextmanager
async def open_remote(url: str, token: str | None) -> AsyncIterator[Agent]:
    async def pass_the_trace_on(request: httpx.Request) -> None:
        request.headers.update(trace_headers())

    target = Target(web_url(url), "", (token or "").strip(), token_mend="check --agent-token")
    async with target.http() as http:
        http.event_hooks["request"].append(pass_the_trace_on)
        yield RemoteAgent(*await reach(http, target))
