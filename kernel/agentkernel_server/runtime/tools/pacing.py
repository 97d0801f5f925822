"""Delivers tool calls to an executor only as fast as it reads them. Until then they stay pending in their sessions."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice

from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.store.rows import SessionRef

_CHECK_SECONDS = 0.01
_MAX_WAKES_PER_CHECK = 32


class CallPacing:
    def __init__(self) -> None:
        self.wake: Callable[[Iterable[SessionRef]], None] = lambda addresses: None
        self._reserved: Counter[Client] = Counter()
        """The size of the requests that are being committed, and so are not in an outbox yet."""
        self._waiting: dict[Client, dict[SessionRef, None]] = {}

    def has_room(self, client: Client) -> bool:
        """If there is any room, one request of any size may be sent."""
        return client.sink.room_for_calls() > client.held_bytes + self._reserved[client]

    def reserve(self, client: Client, size: int) -> None:
        """A negative size ends a reservation."""
        self._reserved[client] += size
        if not self._reserved[client]:
            del self._reserved[client]

    def wait(self, clients: Iterable[Client], address: SessionRef) -> None:
        """Wakes the session when one of the clients has room or is gone. Sessions are woken in order."""
        for client in clients:
            if client not in self._waiting:
                self._waiting[client] = {}
                self._check_later(client)
            self._waiting[client][address] = None

    def is_waiting(self, client: Client, address: SessionRef) -> bool:
        return address in self._waiting.get(client, ())

    def _check_later(self, client: Client) -> None:
        # This polls, because a woken session may no longer need the room, and then nothing would wake the next one.
        asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check, client)

    def _check(self, client: Client) -> None:
        waiting = self._waiting[client]
        if not (client.connected and client.sink.is_open):
            woken = list(waiting)
        else:
            woken = list(islice(waiting, _MAX_WAKES_PER_CHECK)) if self.has_room(client) else []
        for address in woken:
            del waiting[address]
        if waiting:
            self._check_later(client)
        else:
            del self._waiting[client]
        self.wake(woken)
