"""Sends text to the connections that serve a hook, and waits for the answer. Their pools are in the executor table."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.hooks import HookRegister, HookResult, Point
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.store.base import Store
from agentkernel_server.store.event_codec import EventContext, envelope
from agentkernel_server.store.transaction import TenantTransaction
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.tasks import wait_at_most
from agentkernel_server.util.timestamps import timestamp

_DEFAULT_SECONDS = HookRegister.model_fields["timeout_ms"].default / 1000
_ROOM_POLL_SECONDS = 0.02
_MAX_WAITING_BYTES = 256 << 20


class Subject(NamedTuple):
    """What a hook is told besides the text."""

    tenant: str
    origin: EventContext
    point: Point
    run_metadata: Json
    session_metadata: Json
    tool_name: str | None = None


@dataclass(slots=True)
class _Asked:
    client: Client
    answer: asyncio.Future[HookResult | None]
    """None if the connection has closed."""


class HookPools:
    def __init__(self, database: Store, executors: Executors) -> None:
        self._database, self._executors = database, executors
        self.tenants: set[str] = set()
        """The tenants that have ever used a hook. The frame log leaves out the text that their clients send."""
        self._asked: dict[str, _Asked] = {}
        self._loads: Counter[Client] = Counter()
        self._waiting_bytes: Counter[str] = Counter()
        self._joined = asyncio.Event()
        self._is_closed = False

    def note_tenant(self, tenant: str) -> None:
        if tenant not in self.tenants:
            self.tenants.add(tenant)
            transaction = TenantTransaction(tenant)
            transaction.note_hooks()
            # If this fails, the tenant's next `hook.register` after a restart tries again.
            self._database.commit(transaction).add_done_callback(lambda done: done.exception())

    def join(self, client: Client, name: str, timeout_ms: int) -> None:
        self.note_tenant(client.tenant)
        self._executors.join_hook(client, name, timeout_ms)
        self._joined.set()
        self._joined = asyncio.Event()

    def disconnect(self, client: Client) -> None:
        """The client's requests go to other connections."""
        if client in self._loads:
            self._end(each for each in self._asked.values() if each.client is client)

    def close(self) -> None:
        self._is_closed = True
        self._joined.set()
        self._end(iter(self._asked.values()))

    def _end(self, requests: Iterator[_Asked]) -> None:
        for each in requests:
            if not each.answer.done():
                each.answer.set_result(None)

    def answer(self, client: Client, result: HookResult) -> bool:
        asked = self._asked.get(result.hook_id)
        if asked is None or asked.client is not client or asked.answer.done():
            return False
        asked.answer.set_result(result)
        return True

    @contextlib.contextmanager
    def holding(self, tenant: str, size: int) -> Iterator[None]:
        """Limits the memory of commands that wait for hooks, since their connections go on being read."""
        if self._waiting_bytes[tenant] > _MAX_WAITING_BYTES:
            message = (
                f"Over {_MAX_WAITING_BYTES >> 20} MiB of this tenant's input waits for hooks; send this again later."
            )
            raise KernelError("overloaded", message, retryable=True)
        self._waiting_bytes[tenant] += size
        try:
            yield
        finally:
            self._waiting_bytes[tenant] -= size

    async def ask(self, name: str, subject: Subject, text: str) -> HookResult:
        """Raises `hook_unavailable`. A hook that nobody serves is waited for, as its process may be reconnecting."""
        loop = asyncio.get_running_loop()
        started, has_server = loop.time(), False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DEFAULT_SECONDS) as timeout:
                while not self._is_closed:
                    joined, servers = self._joined, self._executors.hook_servers(subject.tenant, name)
                    has_server |= bool(servers)
                    ready = filter(self._executors.pacing.has_room, servers)
                    if (client := min(ready, key=self._loads.__getitem__, default=None)) is None:
                        await (wait_at_most(_ROOM_POLL_SECONDS, joined.wait()) if servers else joined.wait())
                        continue
                    timeout.reschedule(min(loop.time(), started + _DEFAULT_SECONDS) + servers[client] / 1000)
                    if result := await self._send(client, name, subject, text, servers[client]):
                        return result
        cause = "did not answer in time" if has_server else "is served by no connection"
        message = (
            f"The {subject.point} hook {name!r} {cause}, so the text was not let through; start it, and try again."
        )
        raise KernelError("hook_unavailable", message, retryable=True, source="hook", stage=subject.point)

    async def _send(self, client: Client, name: str, subject: Subject, text: str, timeout_ms: int) -> HookResult | None:
        hook_id = new_id("hook")
        payload = {"hook_id": hook_id, "name": name, "point": subject.point, "text": text, "timeout_ms": timeout_ms}
        payload |= {"run_metadata": subject.run_metadata, "session_metadata": subject.session_metadata}
        if subject.tool_name is not None:
            payload["tool_name"] = subject.tool_name
        event = envelope(subject.origin, "hook.request", 0, timestamp(now_ms()), payload) | {"id": hook_id}
        asked = self._asked[hook_id] = _Asked(client, asyncio.get_running_loop().create_future())
        self._loads[client] += 1
        try:
            client.sink.push(orjson.dumps(event))
            return await asked.answer
        finally:
            del self._asked[hook_id]
            self._loads[client] -= 1
            if not self._loads[client]:
                del self._loads[client]
