"""Hands tool calls to an executor only as fast as it reads them. Until then they stay pending in their sessions."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

from agentkernel_server.runtime.events.bus import Peer
from agentkernel_server.store.rows import Address

_CHECK_SECONDS = 0.01
_MAX_WAKES_PER_CHECK = 32


class CallPacing:
    def __init__(self) -> None:
        self.wake: Callable[[Iterable[Address]], None] = lambda addresses: None
        self._reserved: Counter[Peer] = Counter()
        """The size of the requests that are being committed, and so are not in an outbox yet."""
        self._waiting: dict[Peer, dict[Address, None]] = {}

    def has_room(self, peer: Peer) -> bool:
        """Any room admits one request of any size."""
        return peer.outlet.room_for_calls() > peer.held_bytes + self._reserved[peer]

    def reserve(self, peer: Peer, size: int) -> Callable[[], None]:
        """Returns what to call once the request is published or rolled back."""
        self._reserved[peer] += size
        return partial(self._end_reservation, peer, size)

    def _end_reservation(self, peer: Peer, size: int) -> None:
        self._reserved[peer] -= size
        if not self._reserved[peer]:
            del self._reserved[peer]

    def wait(self, peers: Iterable[Peer], address: Address) -> None:
        """Wakes the session when one of the peers has room or is gone. Sessions take turns in order."""
        for peer in peers:
            if peer not in self._waiting:
                self._waiting[peer] = {}
                self._check_later(peer)
            self._waiting[peer][address] = None

    def is_waiting(self, peer: Peer, address: Address) -> bool:
        return address in self._waiting.get(peer, ())

    def _check_later(self, peer: Peer) -> None:
        # A timer, because a session that is woken may no longer want the room, and then nothing would wake the next.
        asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._check, peer)

    def _check(self, peer: Peer) -> None:
        waiting = self._waiting[peer]
        if not (peer.connected and peer.outlet.is_open):
            woken = list(waiting)
        else:
            woken = list(islice(waiting, _MAX_WAKES_PER_CHECK)) if self.has_room(peer) else []
        for address in woken:
            del waiting[address]
        if waiting:
            self._check_later(peer)
        else:
            del self._waiting[peer]
        self.wake(woken)
