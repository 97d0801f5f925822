"""The sessions that are in memory. Idle sessions are unloaded."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from weakref import WeakKeyDictionary

from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.runtime.builtin_tools.runner import run_pending_builtins
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.services import Services
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.util.large_json import LARGE_BYTES

_IDLE_SESSIONS = 512
_IDLE_SECONDS = 60


class Leases:
    """Which sessions this process may have in memory. On a single node: all."""

    def admit(self, address: SessionRef) -> bool:
        """Called as a session enters memory."""
        return True

    async def take(self, address: SessionRef) -> bool:
        return True


class Registry:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.leases = Leases()
        services.executors.pacing.wake = self.wake
        services.memory.unload_one = self._drop_large_state
        self.unfinished_runs: Counter[str] = Counter()
        """The count for each tenant."""
        self.detached_runs: Counter[str] = Counter()
        """How many of those wait only for detached calls."""
        self._sessions: dict[SessionRef, Session] = {}
        self._idle_since: dict[SessionRef, float] = {}
        self._large: WeakKeyDictionary[Session, None] = WeakKeyDictionary()
        """The loaded sessions that have a large history, least recently used first."""
        self._counted: dict[Session, tuple[int, bool, set[PoolKey]]] = {}
        self._callers: dict[PoolKey, set[Session]] = {}
        """The sessions that have an open call of each tool."""

    def __len__(self) -> int:
        return len(self._sessions)

    def session(self, address: SessionRef) -> Session:
        """Take the session's lock before the next await, or the session may be unloaded."""
        self._idle_since.pop(address, None)
        session = self._sessions.get(address)
        if session is None:
            self.leases.admit(address)
            session = self._sessions[address] = Session(address, self.services, self)
        return session

    def revive(self, address: SessionRef) -> None:
        """Wakes the session even if it has been unloaded, unless it has moved to another node."""
        if self.leases.admit(address):
            self.session(address).wake()

    def is_busy(self, address: SessionRef) -> bool:
        session = self._sessions.get(address)
        return session is not None and session.is_busy

    def forget(self, addresses: Iterable[SessionRef]) -> None:
        """Drops idle sessions that another node may change from now on."""
        for address in addresses:
            self._sessions.pop(address, None)
            self._idle_since.pop(address, None)

    def wake(self, addresses: Iterable[SessionRef]) -> None:
        for address in addresses:
            if (session := self._sessions.get(address)) and session.unfinished_runs:
                session.wake()

    def wake_callers(self, key: PoolKey) -> None:
        for session in self._callers.get(key, ()):
            session.wake()

    def disconnect(self, client: Client) -> None:
        services = self.services
        client.connected = False
        services.bus.disconnect(client)
        services.hooks.disconnect(client)
        abandoned, pools = services.executors.disconnect(client)
        self.wake(abandoned)
        for key in pools:
            self.pool_shrank(key)

    def pool_shrank(self, key: PoolKey) -> None:
        if not key.session_id:
            self.services.shared_tools.expire_if_unserved(key)
        # The remaining executors may now qualify for calls, for example if the one that left required claims.
        self.wake_callers(key)

    async def recover(self) -> None:
        for address in await self.services.queries.sessions_with_unfinished_runs():
            self.revive(address)

    async def drain(self) -> None:
        """Lets model calls finish for a while, and leaves all other work for the next start."""
        self.services.draining = True
        if calls := [call.task for session in self._sessions.values() for call in session.model_calls.all]:
            await asyncio.wait(calls, timeout=self.services.settings.seconds_to_drain)

    async def stop(self) -> None:
        self.services.draining = True
        await asyncio.gather(*(session.stop() for session in list(self._sessions.values())))
        self.services.hooks.close()

    async def unload_idle_sessions(self) -> None:
        while True:
            await asyncio.sleep(_IDLE_SECONDS / 4)
            for address, since in list(self._idle_since.items()):
                if time.monotonic() - since > _IDLE_SECONDS:
                    self._unload(address)

    async def run_builtins(self, session: Session) -> None:
        await run_pending_builtins(session)

    def session_changed(self, session: Session) -> None:
        runs_before, was_detached, keys_before = self._counted.pop(session, (0, False, set()))
        self.services.user_runs.note(session.address, session.state.runs)
        calls = session.state.open_calls
        keys = {PoolKey.of(session.address, call) for call in calls if call.state != "detached"}
        is_detached = bool(calls) and not keys
        self.detached_runs[session.address.tenant] += is_detached - was_detached
        self.unfinished_runs[session.address.tenant] += session.unfinished_runs - runs_before
        for key in keys_before - keys:
            self._callers[key].discard(session)
            if not self._callers[key]:
                del self._callers[key]
        for key in keys - keys_before:
            self._callers.setdefault(key, set()).add(session)
        if session.unfinished_runs:
            self._counted[session] = (session.unfinished_runs, is_detached, keys)

    def session_released(self, session: Session) -> None:
        if session.is_loaded and session.state.row.messages_bytes > LARGE_BYTES:
            self._large.pop(session, None)
            self.services.memory.unload_sessions()
            self._large[session] = None
        if session.is_busy or self._sessions.get(session.address) is not session:
            return
        self._idle_since[session.address] = time.monotonic()
        if not session.is_loaded or session.state.row.status == "closed":
            self._unload(session.address)
        elif len(self._idle_since) > _IDLE_SESSIONS:
            self._unload(next(iter(self._idle_since)))

    def _drop_large_state(self) -> bool:
        """Includes sessions that wait for a tool, or their memory could keep the tool's result out forever."""
        session = next((each for each in self._large if each.drop_state()), None)
        if session is not None:
            del self._large[session]
        return session is not None

    def _unload(self, address: SessionRef) -> None:
        del self._idle_since[address]
        if not self._sessions[address].users:
            del self._sessions[address]
