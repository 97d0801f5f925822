"""The connection to a kernel."""

import asyncio
import secrets
from collections.abc import Generator, Mapping
from ssl import SSLContext
from typing import Any, Self

from agentkernel_client._commands import KEYED, REPEATABLE, KernelCommands
from agentkernel_client._compaction import Compactor
from agentkernel_client._dial import Address
from agentkernel_client._errors import KernelError
from agentkernel_client._executor import Executor
from agentkernel_client._link import Link
from agentkernel_client._registry import Registry
from agentkernel_client._serving import Serving
from agentkernel_client._session import Session
from agentkernel_client._subscriptions import Subscriptions
from agentkernel_client.types import Hello


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    max_concurrent_tools: int = 64,
    wait: float = 0,
    retry_for: float = 120,
    ssl: SSLContext | None = None,
) -> "Client":
    """Use it with `async with`, or await it and call `close` later.

    Args:
        url: Left out: `AGENTKERNEL_URL`, else `ws://127.0.0.1:9991/ws`.
        token: Left out: `AGENTKERNEL_TOKEN`.
        max_concurrent_tools: Further calls wait unclaimed, so that another replica can take them.
        wait: Seconds to keep trying if the kernel is not up yet.
        retry_for: Seconds that commands and streams wait out an outage. The client itself reconnects for ever.
        ssl: For a `wss://` kernel whose certificate the system does not trust.
    """
    if max_concurrent_tools < 1:
        raise ValueError(f"max_concurrent_tools is {max_concurrent_tools}; give 1 or more.")
    return Client(Link(Address.of(url, token, ssl), retry_for), max_concurrent_tools, wait)


class Client(Serving, KernelCommands):
    """Made by `connect`. One serves any number of sessions and tasks, on one event loop."""

    def __init__(self, link: Link, max_concurrent_tools: int, wait: float) -> None:
        super().__init__(Registry(link), "")
        self._link = link
        self._wait = wait
        self._subscriptions = Subscriptions(link)
        self._executor = Executor(link, self._registry, max_concurrent_tools)
        self._compactor = Compactor(self._subscriptions)
        # Subscriptions are first, so that nothing which a new socket sets off is missed.
        link.listeners += [self._subscriptions, self._registry, self._executor, self._compactor]
        self._opening = asyncio.Lock()
        self._tending: asyncio.Task[None] | None = None

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        async with self._opening:
            if self._link.failure is not None:
                raise KernelError(*self._link.failure.args)
            if self._tending is None:
                await self._link.open(self._wait)
                self._tending = asyncio.create_task(self._subscriptions.tend())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def url(self) -> str:
        return self._link.address.url

    @property
    def hello(self) -> Hello:
        """The kernel's greeting: its version and limits, and this client's tenant and role."""
        return self._link.hello

    @property
    def is_connected(self) -> bool:
        return self._link.is_connected

    def session(self, session_id: str | None = None) -> Session:
        """With no id, a new session with a random one."""
        return Session(self, f"session-{secrets.token_hex(12)}" if session_id is None else session_id)

    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Any command by its name, with no session."""
        return await self._call(command, payload or {}, "")

    async def serve_forever(self) -> None:
        """For a process that only serves tools. Returns after `close`, and raises if a tool or the token is refused."""
        self._check_open()
        await self._registry.confirm()
        await self._link.ended.wait()
        if (failure := self._link.failure) and failure.code != "closed":
            raise KernelError(*failure.args)

    async def close(self, timeout: float = 30) -> None:
        """Withdraws from shared tools, gives the calls in hand `timeout` seconds, and disconnects. Runs go on."""
        try:
            self._registry.withdraw_all()
            await self._executor.finish(0 if self._link.failure else timeout)
            await self._compactor.close()
        finally:
            await self._link.close()
            if self._tending is not None:
                await self._tending

    def _check_open(self) -> None:
        if self._tending is None:
            raise KernelError("closed", "This client is not connected yet; use `async with connect()`, or await it.")

    async def _call(self, command: str, payload: Mapping[str, Any], session_id: str) -> dict[str, Any]:
        self._check_open()
        if command in ("events.subscribe", "events.unsubscribe"):
            raise KernelError("invalid_request", "The SDK keeps the subscriptions itself; use session.events().")
        if command in KEYED and not payload.get("idempotency_key"):
            payload = {**payload, "idempotency_key": secrets.token_hex(16)}
        repeatable = command in REPEATABLE or (command == "run.cancel" and bool(payload.get("run_id")))
        feed = None
        if command in ("session.send", "session.retry") and session_id:
            await self._registry.confirm(session_id)
            # Only to be an observer for as long as the run lasts, so it keeps no events.
            feed = await self._subscriptions.open(session_id)
            feed.interrupt()
        try:
            answer = await self._link.request(command, payload, session_id, "repeat" if repeatable else "unless_lost")
        finally:
            if feed is not None:
                self._subscriptions.close(feed)
        if command == "session.delete":
            self._registry.forget(session_id)
            self._compactor.forget(session_id)
        return answer
