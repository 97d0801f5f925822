"""`Client` and `Session`. They share a module because each refers to the other."""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping, Sequence
from ssl import SSLContext
from typing import Any, Self, Unpack

from agentkernel_client._agents import AgentChoice
from agentkernel_client._commands import KEYED, REPEATABLE, KernelCommands, SessionCommands
from agentkernel_client._compaction import CompactionOptions, compaction_settings
from agentkernel_client._confirmations import Confirmations
from agentkernel_client._errors import KernelError
from agentkernel_client._events.event import Event, EventDecoder
from agentkernel_client._events.feed import Feed
from agentkernel_client._events.subscriptions import Subscriptions
from agentkernel_client._hooks.definitions import Hook
from agentkernel_client._hooks.registration import HookDecorator
from agentkernel_client._hooks.server import HookServer
from agentkernel_client._runs.run import Output, Result, Run, RunContext, RunRequest, output_adapter, result_of
from agentkernel_client._tools.calls import encode_media, result_payload
from agentkernel_client._tools.executor import Executor
from agentkernel_client._tools.registration import ToolRegistration
from agentkernel_client._tools.registry import Registry
from agentkernel_client._tools.results import deliver_result
from agentkernel_client._transport.connection import Connection, RetryPolicy
from agentkernel_client._transport.socket import Address
from agentkernel_client.types import CallList, CallQuery, Hello, OpenCall, RetryOptions, SendOptions

_VALID_ID = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,256}")


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    max_concurrent_tools: int = 64,
    wait: float = 0,
    retry_for: float = 120,
    ssl: SSLContext | None = None,
) -> "Client":
    """Creates a client. Use it with `async with`, or await it and call `close` later.

    Args:
        url: Defaults to `AGENTKERNEL_URL`, then to `ws://127.0.0.1:9991/ws`.
        token: Defaults to `AGENTKERNEL_TOKEN`.
        max_concurrent_tools: Further calls wait unclaimed, so that another replica can take them.
        wait: Seconds to keep trying if the kernel is not up yet.
        retry_for: Seconds that commands and streams keep retrying in an outage. The client never stops reconnecting.
        ssl: For a `wss://` kernel whose certificate the system does not trust.
    """
    if max_concurrent_tools < 1:
        raise ValueError(f"max_concurrent_tools is {max_concurrent_tools}; give 1 or more.")
    return Client(Connection(Address.of(url, token, ssl), retry_for), max_concurrent_tools, wait)


class Client(ToolRegistration, HookDecorator, KernelCommands):
    """A connection to a kernel, created by `connect`. It serves any number of sessions and tasks on one event loop."""

    def __init__(self, connection: Connection, max_concurrent_tools: int, wait: float) -> None:
        self._confirmations = Confirmations()
        super().__init__(Registry(connection, self._confirmations), "")
        self._connection = connection
        self._wait = wait
        self._subscriptions = Subscriptions(connection)
        self._executor = Executor(connection, self._registry, max_concurrent_tools)
        self._hooks = HookServer(connection)
        self._compacting: set[str] = set()
        """The sessions for which this client called `auto_compact`. `release` leaves other sessions' settings."""
        self._run_context = RunContext(connection, self._confirmations, self._subscriptions, self._check_open)
        # Subscriptions are restored first, so that no event caused by the other listeners is missed.
        connection.listeners += [self._subscriptions, self._hooks, self._registry, self._executor]
        connection.on_delta = self._subscriptions.pass_on
        self._opening = asyncio.Lock()
        self._subscription_task: asyncio.Task[None] | None = None

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        async with self._opening:
            if self._connection.failure is not None:
                raise KernelError(*self._connection.failure.args)
            if self._subscription_task is None:
                await self._connection.open(self._wait)
                self._subscription_task = asyncio.create_task(self._subscriptions.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def url(self) -> str:
        return self._connection.address.url

    @property
    def hello(self) -> Hello:
        """The kernel's hello message: its version and limits, and this client's tenant and role."""
        return self._connection.hello

    @property
    def is_connected(self) -> bool:
        return self._connection.is_connected

    def session(
        self, session_id: str | None = None, *, agent: str | None = None, agent_version: int | None = None
    ) -> "Session":
        """Returns a handle for a session.

        Args:
            session_id: Defaults to a random id.
            agent: An agent that `agent_put` has defined. The handle sets the session's agent before a run, unless the
                session has that agent or was handed off from it.
            agent_version: Pins the session to this version. By default it follows the newest version.
        """
        return Session(
            self, f"session-{secrets.token_hex(12)}" if session_id is None else session_id, agent, agent_version
        )

    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Sends any command by name, without a session."""
        return await self._call(command, payload or {}, "")

    def open_calls(self, **query: Unpack[CallQuery]) -> AsyncGenerator[OpenCall, None]:
        """Yields the tenant's open tool calls, oldest first. `limit` is the size of each page that is fetched."""
        return _all_calls(self.tool_call_list, query)

    async def answer(self, call_id: str, result: Any) -> bool:
        """Gives an open call its result, which is anything that a handler may return.

        Returns False if the call already has a result.
        """
        return (await self.tool_execute_result(call_id=call_id, **result_payload(result)))["accepted"]

    def feed(self, cursor: str | None = None) -> Feed:
        """Yields the tenant's run endings and pauses, approvals and detached calls. Never ends.

        Args:
            cursor: Continues after the item with this cursor, or skips all items so far if it is "now". By default the
                feed starts at the oldest item. If the cursor has expired, iterating raises the code `conflict`.
        """
        self._check_open()
        return Feed(self._connection, cursor)

    async def serve_forever(self) -> None:
        """Serves tools and hooks until `close` is called. Raises if the kernel rejects any of them, or the token."""
        self._check_open()
        await self._confirmations.wait()
        await self._connection.ended.wait()
        if (failure := self._connection.failure) and failure.code != "closed":
            raise KernelError(*failure.args)

    async def close(self, timeout: float = 30) -> None:
        """Unregisters shared tools and hooks, waits up to `timeout` seconds for calls in flight, and disconnects.

        Runs continue in the kernel.
        """
        deadline = time.monotonic() + timeout
        try:
            self._registry.withdraw_all()
            await self._executor.finish(0 if self._connection.failure else timeout)
            # Hooks stop last, because the results of those calls may need them.
            await self._hooks.finish(deadline - time.monotonic())
        finally:
            await self._connection.close()
            if self._subscription_task is not None:
                await self._subscription_task

    def _add_hook(self, hook: Hook) -> None:
        self._confirmations.add(self._hooks.add(hook))

    def _check_open(self) -> None:
        if self._subscription_task is None:
            raise KernelError("closed", "This client is not connected yet; use `async with connect()`, or await it.")

    async def _call(self, command: str, payload: Mapping[str, Any], session_id: str) -> dict[str, Any]:
        self._check_open()
        if command in ("events.subscribe", "events.unsubscribe"):
            raise KernelError("invalid_request", "The SDK keeps the subscriptions itself; use session.events().")
        if command == "tool.execute.result":
            return await deliver_result(self._connection, dict(payload), "until_timeout", session_id)
        if command == "hook.unregister":
            self._hooks.withdraw(str(payload.get("name")))
        if command in KEYED and not payload.get("idempotency_key"):
            payload = {**payload, "idempotency_key": secrets.token_hex(16)}
        repeatable = command in REPEATABLE or (command == "run.cancel" and bool(payload.get("run_id")))
        retry_policy: RetryPolicy = "until_timeout" if repeatable else "if_no_effect"
        reader = None
        if command in ("session.send", "session.retry") and session_id:
            await self._confirmations.wait(session_id)
            # This reader only keeps the client subscribed as an observer during the run, so it buffers no events.
            reader = await self._subscriptions.open(session_id)
            reader.mark_gap()
        try:
            response = await self._connection.request(
                command, payload, session_id, retry_policy, sent_at_seq=reader.cursor if reader else None
            )
        finally:
            if reader is not None:
                self._subscriptions.close(reader)
        if command == "session.delete":
            self._registry.forget(session_id)
            self._compacting.discard(session_id)
        return response


class Session(ToolRegistration, SessionCommands):
    """A lightweight handle for one conversation. The kernel creates the session on the first write."""

    def __init__(
        self, client: Client, session_id: str, agent: str | None = None, agent_version: int | None = None
    ) -> None:
        if not _VALID_ID.fullmatch(session_id):
            raise KernelError("invalid_request", "A session id has 1 to 256 characters and no control character.")
        if agent == "" or (agent is None and agent_version is not None):
            raise KernelError("invalid_request", "agent is empty, or agent_version has no agent; name an agent.")
        super().__init__(client._registry, session_id)
        self.id = session_id
        self.client = client
        self.agent = agent
        """The agent that this handle names. `info()` has the session's present agent."""
        self._agent_choice = AgentChoice(agent, agent_version) if agent else None

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Sends any command by name, for this session."""
        payload = payload or {}
        if self._agent_choice is not None:
            self.client._check_open()
            payload = {
                **payload,
                **await self._agent_choice.prepare(self.client._connection, self.id, command, payload),
            }
        return await self.client._call(command, payload, self.id)

    async def send(
        self,
        message: str = "",
        *,
        images: Sequence[bytes | str] = (),
        videos: Sequence[bytes | str] = (),
        output: type[Output] | None = None,
        **options: Unpack[SendOptions],
    ) -> Result[Output]:
        """Sends a message and waits for the run to end. `output` is any type that pydantic supports."""
        request = RunRequest("session.send", {**_input(message, images, videos), **options}, output, self._agent_choice)
        self.client._check_open()
        await request.prepare_agent(self.client._connection, self.id)
        return result_of(await self.client._call(request.command, request.payload, self.id), request.adapter)

    def stream(
        self,
        message: str = "",
        *,
        images: Sequence[bytes | str] = (),
        videos: Sequence[bytes | str] = (),
        output: type[Output] | None = None,
        **options: Unpack[SendOptions],
    ) -> Run[Output]:
        """Like `send`, but yields events. The message is sent when the run is first iterated or awaited."""
        request = RunRequest("session.send", {**_input(message, images, videos), **options}, output, self._agent_choice)
        return Run(self.client._run_context, self.id, request, request.adapter)

    def retry(self, *, output: type[Output] | None = None, **options: Unpack[RetryOptions]) -> Run[Output]:
        """Like `stream`, but continues from unfinished history without a new message."""
        request = RunRequest("session.retry", options, output, self._agent_choice)
        return Run(self.client._run_context, self.id, request, request.adapter)

    def follow(self, run_id: str, *, output: type[Output] | None = None) -> Run[Output]:
        """Streams an existing run from its first event. The run may be finished, or started by another client."""
        if not run_id:
            raise KernelError("invalid_request", "run_id is empty; await the run before you read its id.")
        return Run(self.client._run_context, self.id, run_id, output_adapter(output))

    async def cancel(self) -> bool:
        """Stops the active run. Returns False if no run is active."""
        return (await self.run_cancel())["cancelled"]

    async def events(self, since_seq: int | None = None) -> AsyncGenerator[Event, None]:
        """Yields the session's events after `since_seq`, or by default from the first iteration on. Never ends."""
        self.client._check_open()
        reader, decoder = await self.client._subscriptions.open(self.id), EventDecoder()
        if since_seq is not None:
            reader.seek(since_seq)
        try:
            while True:
                if frame := await reader.next():
                    yield decoder.read(frame)
        finally:
            self.client._subscriptions.close(reader)

    def open_calls(self, **query: Unpack[CallQuery]) -> AsyncGenerator[OpenCall, None]:
        """Like `Client.open_calls`, for this session."""
        return _all_calls(self.tool_call_list, query)

    async def auto_compact(self, **options: Unpack[CompactionOptions]) -> None:
        """From now on, the kernel summarises older messages when the context fills, even with no client connected."""
        await self.context_configure(**compaction_settings(options))
        self.client._compacting.add(self.id)

    async def release(self) -> None:
        """Unregisters this client's tools for the session and ends its `auto_compact`, which frees all its state."""
        # Configuring a session that another client has deleted would create the session again.
        if self.id in self.client._compacting and (await self.info())["session"] is not None:
            await self.context_configure(on_pause="wait", pause_at=0)
        self.client._compacting.discard(self.id)
        for name in self._registry.names(self.id):
            await self.unregister(name)


async def _all_calls(fetch: Callable[..., Awaitable[CallList]], query: CallQuery) -> AsyncGenerator[OpenCall, None]:
    while True:
        page = await fetch(**query)
        for call in page["calls"]:
            yield call
        if not page["has_more"]:
            return
        query["cursor"] = page["next_cursor"]


def _input(message: str, images: Sequence[bytes | str], videos: Sequence[bytes | str]) -> dict[str, Any]:
    given = {"message": message, "images": encode_media(images, "image")}
    # A kernel that does not know the field would warn about it in every response.
    return given | {"videos": encode_media(videos, "video")} if videos else given
