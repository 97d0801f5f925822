"""Which live connections can run which tools, and which hold which calls. None of this outlives the process."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from agentkernel_server.runtime.hub import Hub, Peer
from agentkernel_server.runtime.tools import Call, Delivery, Tool
from agentkernel_server.store.records import Address


class PoolKey(NamedTuple):
    tenant: str
    session_id: str
    """Empty for a shared tool."""
    tool_name: str

    @classmethod
    def of(cls, address: Address, tool: Tool | Call) -> "PoolKey":
        return cls(address.tenant, "" if tool.shared else tool.owner or address.session_id, tool.tool_name)


@dataclass(slots=True)
class _Load:
    pools: set[PoolKey] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    last_turn: int = 0


class Executors:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._pools: dict[PoolKey, dict[Peer, Delivery]] = {}
        self._loads: dict[Peer, _Load] = {}
        self._holders: dict[str, tuple[Peer, Address]] = {}
        self._turns = count(1)

    def connect(self, peer: Peer) -> None:
        self._loads[peer] = _Load()

    def disconnect(self, peer: Peer) -> tuple[set[Address], list[PoolKey]]:
        """Gives the sessions whose calls it held, and the pools that it was in."""
        load = self._loads[peer]
        pools = list(load.pools)
        for key in pools:
            self.leave(peer, key)
        del self._loads[peer]
        return {self._holders.pop(call_id)[1] for call_id in load.calls}, pools

    def join(self, peer: Peer, key: PoolKey, tool: Tool) -> None:
        if peer in self._loads:
            self._pools.setdefault(key, {})[peer] = tool.delivery
            peer.gates[key] = tool.gate
            self._loads[peer].pools.add(key)
            peer.tied(key.session_id, "pool", key.tool_name, tool)

    def leave(self, peer: Peer, key: PoolKey) -> None:
        pool = self._pools.get(key, {})
        if pool.pop(peer, None):
            self._loads[peer].pools.discard(key)
            del peer.gates[key]
            peer.tied(key.session_id, "pool", key.tool_name, None)
            if not pool:
                del self._pools[key]

    def disband(self, key: PoolKey) -> None:
        for peer in self.members(key):
            self.leave(peer, key)

    def members(self, key: PoolKey) -> list[Peer]:
        return list(self._pools.get(key, ()))

    def pool_size(self, key: PoolKey) -> int:
        return len(self._pools.get(key, ()))

    def holder(self, call_id: str) -> Peer | None:
        held = self._holders.get(call_id)
        return held[0] if held else None

    def session_holding(self, tenant: str, call_id: str) -> str | None:
        held = self._holders.get(call_id)
        return held[1].session_id if held and held[1].tenant == tenant else None

    def hold(self, peer: Peer, address: Address, call_id: str, *, has_request: bool = True) -> None:
        self.release(call_id)
        if load := self._loads.get(peer):
            self._holders[call_id] = (peer, address)
            load.calls.add(call_id)
            load.last_turn = next(self._turns)
            peer.tied(address.session_id, "call", call_id, has_request)

    def release(self, call_id: str) -> None:
        if held := self._holders.pop(call_id, None):
            self._loads[held[0]].calls.discard(call_id)
            held[0].tied(held[1].session_id, "call", call_id, None)

    def choose(self, address: Address, call: Call) -> tuple[Peer, Delivery] | None:
        """The least busy connection that may be given the call now, and the terms on which it gets it."""
        pool = self._pools.get(PoolKey.of(address, call), {})
        delivery = call.delivery
        candidates = list(pool)
        if "ack" in pool.values():
            # One that never claims would run the call, and then see it handed to another.
            delivery, candidates = "ack", [peer for peer in pool if pool[peer] == "ack"]
        elif pool:
            delivery = "plain" if "plain" in pool.values() else "idempotent"
        elif not call.shared and delivery != "ack":
            candidates = self._stand_ins(address, call)
        # One that is being closed would never get the call.
        candidates = [peer for peer in candidates if peer.outlet.is_open]
        if not candidates or (call.may_have_run and delivery != "idempotent"):
            return None
        silent = self.holder(call.call_id)
        loads = self._loads
        return min(
            candidates, key=lambda peer: (peer is silent, len(loads[peer].calls), loads[peer].last_turn)
        ), delivery

    def _stand_ins(self, address: Address, call: Call) -> list[Peer]:
        if call.owner:
            address = Address(address.tenant, call.owner)
        willing = [
            each
            for each in self._hub.followers(address)
            if not each.observes and each.peer.role != "observer" and each.peer.outlet.is_open
        ]
        starters = [
            each.peer for each in willing if (any(each.runs.values()) if call.owner else each.runs.get(call.run_id))
        ]
        return starters or [each.peer for each in willing if address.session_id in each.peer.subscriptions]
