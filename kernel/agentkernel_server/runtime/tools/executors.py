"""The core's `ExecutorTable`: which connections serve which tools and hooks, and hold which calls. It is not stored."""

import time
from dataclasses import dataclass, field
from itertools import count
from typing import assert_never

from agentkernel_server.core.effects import Assignment, DeliverCall, HoldCall, ReleaseCall, WaitForExecutor
from agentkernel_server.core.state.tool import Delivery, Tool
from agentkernel_server.core.state.tool_call import Call, PoolKey
from agentkernel_server.runtime.events.bus import Client, EventBus
from agentkernel_server.runtime.tools.pacing import CallPacing
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.util.clock import wall_ms


@dataclass(slots=True)
class _Load:
    pools: set[PoolKey] = field(default_factory=set)
    hooks: set[str] = field(default_factory=set)
    calls: set[str] = field(default_factory=set)
    known: set[str] = field(default_factory=set)
    """The open calls that the connection was sent or has reported on, whoever holds them now."""
    running: set[str] = field(default_factory=set)
    """The known calls that the connection may be running."""
    finished_at: float = float("-inf")
    last_used: int = 0


class Executors:
    def __init__(self, bus: EventBus) -> None:
        self._bus = bus
        self._pools: dict[PoolKey, dict[Client, Delivery]] = {}
        self._hook_pools: dict[tuple[str, str], dict[Client, int]] = {}
        """By tenant and name, each server's timeout in milliseconds."""
        self._loads: dict[Client, _Load] = {}
        self._holders: dict[str, tuple[Client, SessionRef]] = {}
        self._recipients: dict[str, dict[Client, SessionRef]] = {}
        self._uses = count(1)
        self.pacing = CallPacing()
        self._disconnected_at: float | None = None

    def note_cut_off(self) -> None:
        self._disconnected_at = time.monotonic()

    @property
    def disconnected_ms(self) -> int:
        return wall_ms(self._disconnected_at)

    def assign(self, address: SessionRef, assignment: Assignment) -> None:
        match assignment:
            case DeliverCall(executor, call_id):
                self.hold(executor, address, call_id, has_request=False, is_running=assignment.is_running)
                self.pacing.reserve(executor, assignment.request_bytes)
            case HoldCall(executor, call_id):
                self.hold(executor, address, call_id)
            case ReleaseCall(call_id):
                self.release(call_id)
            case WaitForExecutor(executors):
                self.pacing.wait(executors, address)
            case _:
                assert_never(assignment)

    def end_delivery(self, delivery: DeliverCall, *, sent: bool) -> None:
        """Called when the request has been published, or its change has been rolled back."""
        self.pacing.reserve(delivery.executor, -delivery.request_bytes)
        if not sent and delivery.is_repeat:
            self.release(delivery.call_id)
        elif not sent:
            self.take_back(delivery.executor, delivery.call_id)

    def can_take(self, address: SessionRef, calls: list[Call]) -> bool:
        """Returns whether one of the calls has an executor that the session is not already waiting for."""
        candidates = (client for call in calls for client in self.candidates(address, call)[0])
        return not all(self.pacing.is_waiting(client, address) for client in candidates)

    def connect(self, client: Client) -> None:
        self._loads[client] = _Load()

    def disconnect(self, client: Client) -> tuple[set[SessionRef], list[PoolKey]]:
        """Returns the sessions whose calls the connection held, and the pools that it was in."""
        load = self._loads[client]
        pools = list(load.pools)
        for key in pools:
            self.leave(client, key)
        for name in list(load.hooks):
            self.leave_hook(client, name)
        for call_id in list(load.known):
            self._drop_recipient(client, call_id)
        del self._loads[client]
        return {self._holders.pop(call_id)[1] for call_id in load.calls}, pools

    def join(self, client: Client, key: PoolKey, tool: Tool) -> None:
        if client in self._loads:
            self._pools.setdefault(key, {})[client] = tool.delivery
            client.policies[key] = tool.policy
            self._loads[client].pools.add(key)
            client.on_registration(key.session_id, "pool", key.tool_name, tool)

    def leave(self, client: Client, key: PoolKey) -> None:
        pool = self._pools.get(key, {})
        if pool.pop(client, None):
            self._loads[client].pools.discard(key)
            del client.policies[key]
            client.on_registration(key.session_id, "pool", key.tool_name, None)
            if not pool:
                del self._pools[key]

    def join_hook(self, client: Client, name: str, timeout_ms: int) -> None:
        if client in self._loads:
            self._hook_pools.setdefault((client.tenant, name), {})[client] = timeout_ms
            self._loads[client].hooks.add(name)
            client.on_registration("", "hook", name, timeout_ms)

    def leave_hook(self, client: Client, name: str) -> None:
        pool = self._hook_pools.get((client.tenant, name), {})
        if pool.pop(client, None):
            self._loads[client].hooks.discard(name)
            client.on_registration("", "hook", name, None)
            if not pool:
                del self._hook_pools[client.tenant, name]

    def hook_servers(self, tenant: str, name: str) -> dict[Client, int]:
        return {client: ms for client, ms in self._hook_pools.get((tenant, name), {}).items() if client.sink.is_open}

    def hooks_of(self, client: Client) -> set[str]:
        return self._loads[client].hooks if client in self._loads else set()

    def remove_pool(self, key: PoolKey) -> None:
        for client in self.members(key):
            self.leave(client, key)

    def members(self, key: PoolKey) -> list[Client]:
        return list(self._pools.get(key, ()))

    def pool_size(self, key: PoolKey) -> int:
        return len(self._pools.get(key, ()))

    def holder(self, call_id: str) -> Client | None:
        held = self._holders.get(call_id)
        return held[0] if held else None

    def session_holding(self, tenant: str, call_id: str) -> str | None:
        held = self._holders.get(call_id)
        return held[1].session_id if held and held[1].tenant == tenant else None

    def recipients(self, call_id: str) -> list[Client]:
        return list(self._recipients.get(call_id, ()))

    def is_idle(self, client: Client, for_ms: int) -> bool:
        load = self._loads[client]
        return not load.running and time.monotonic() >= load.finished_at + for_ms / 1000

    def hold(
        self, client: Client, address: SessionRef, call_id: str, *, has_request: bool = True, is_running: bool = True
    ) -> None:
        self.release(call_id)
        if load := self._loads.get(client):
            self._holders[call_id] = (client, address)
            self._recipients.setdefault(call_id, {})[client] = address
            load.calls.add(call_id)
            load.known.add(call_id)
            if is_running:
                load.running.add(call_id)
            load.last_used = next(self._uses)
            client.on_registration(address.session_id, "call", call_id, has_request)

    def watch(self, client: Client, address: SessionRef, call_id: str) -> None:
        """For a connection that may be running a call without holding it. It is told when the call is settled."""
        if (load := self._loads.get(client)) and call_id not in load.known:
            self._recipients.setdefault(call_id, {})[client] = address
            load.known.add(call_id)
            load.running.add(call_id)
            client.on_registration(address.session_id, "call", call_id, False)

    def release(self, call_id: str) -> None:
        """A holder that may be running the call stays registered, so that a later owner node can still cancel it."""
        if held := self._holders.pop(call_id, None):
            load = self._loads[held[0]]
            load.calls.discard(call_id)
            if call_id not in load.running:
                held[0].on_registration(held[1].session_id, "call", call_id, None)

    def take_back(self, client: Client, call_id: str) -> None:
        """Undoes the delivery of a request that never left the kernel."""
        if load := self._loads.get(client):
            load.running.discard(call_id)
        if self.holder(call_id) is client:
            self.release(call_id)
        self._drop_recipient(client, call_id)

    def forget(self, call_id: str) -> None:
        self.release(call_id)
        for client, address in list(self._recipients.get(call_id, {}).items()):
            if call_id in self._loads[client].running:
                self._loads[client].finished_at = time.monotonic()
                client.on_registration(address.session_id, "call", call_id, None)
            self._drop_recipient(client, call_id)

    def _drop_recipient(self, client: Client, call_id: str) -> None:
        recipients = self._recipients.get(call_id, {})
        if recipients.pop(client, None):
            self._loads[client].known.discard(call_id)
            self._loads[client].running.discard(call_id)
            if not recipients:
                del self._recipients[call_id]

    def candidates(self, address: SessionRef, call: Call) -> tuple[list[Client], Delivery]:
        pool = self._pools.get(PoolKey.of(address, call), {})
        delivery = call.delivery
        candidates = list(pool)
        if "ack" in pool.values():
            # An executor that never claims would run the call, which would then also be delivered to another.
            delivery, candidates = "ack", [client for client in pool if pool[client] == "ack"]
        elif pool:
            delivery = "plain" if "plain" in pool.values() else "idempotent"
        elif not call.shared and delivery != "ack":
            candidates = self._fallback_executors(address, call)
        # A connection that is being closed would never get the call.
        return [client for client in candidates if client.sink.is_open], delivery

    def choose(self, candidates: list[Client], call_id: str) -> Client | None:
        """A connection that was sent this call before is chosen last."""
        loads = self._loads
        return min(
            filter(self.pacing.has_room, candidates),
            key=lambda client: (call_id in loads[client].known, len(loads[client].calls), loads[client].last_used),
            default=None,
        )

    def _fallback_executors(self, address: SessionRef, call: Call) -> list[Client]:
        """With no registered executor connected, a call goes to the run's sender, or else to a subscriber."""
        if call.owner:
            address = SessionRef(address.tenant, call.owner)
        willing = [
            each
            for each in self._bus.subscribers(address)
            if not each.observes and each.client.may_run_tools and each.client.sink.is_open
        ]
        starters = [
            each.client for each in willing if (any(each.runs.values()) if call.owner else each.runs.get(call.run_id))
        ]
        return starters or [each.client for each in willing if address.session_id in each.client.subscriptions]
