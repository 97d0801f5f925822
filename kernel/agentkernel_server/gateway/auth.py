"""Authenticates clients and limits connections. Tokens are polled, since another process can revoke them."""

import asyncio
import contextlib
import hmac
from collections import Counter

import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.settings import Settings
from agentkernel_server.store import tokens
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.tokens import Grant
from agentkernel_server.util.tasks import seconds_to_next_tick

log = structlog.get_logger()

ANONYMOUS = Grant("anonymous", DEFAULT_TENANT, "admin")
_FROM_SETTINGS = Grant("settings", DEFAULT_TENANT, "admin")
_WATCH_SECONDS = 0.5


class Authenticator:
    def __init__(self, settings: Settings, database: Store) -> None:
        self._database = database
        self._settings_digest = tokens.digest_of(settings.token) if settings.token else None
        self._requires_token = self._settings_digest is not None
        self._max_connections = settings.max_connections
        self._connected: dict[Socket, Grant] = {}
        self._slots_by_tenant: Counter[str] = Counter()
        self._lookup = asyncio.Lock()
        """Allows one token query at a time, so that a flood of handshakes does not queue ahead of sessions' reads."""

    async def requires_token(self) -> bool:
        if not self._requires_token:
            async with self._lookup:
                self._requires_token = await tokens.any_made(self._database)
        return self._requires_token

    async def grant_for(self, token: str) -> Grant | None:
        if not await self.requires_token():
            return ANONYMOUS
        if not token:
            return None
        digest = tokens.digest_of(token)
        if self._settings_digest is not None and hmac.compare_digest(digest, self._settings_digest):
            return _FROM_SETTINGS
        async with self._lookup:
            return await tokens.grant_of(self._database, digest)

    async def take_slot(self, socket: Socket, grant: Grant) -> bool:
        """Takes a connection slot before the handshake ends. Returns false if none is free.

        A quarter of the slots is reserved for the tenants in equal parts, so that no tenant can lock another out.
        """
        reserved, held_for_others = self._max_connections // 4, 0
        if self._requires_token and 0 < self._max_connections - len(self._connected) <= reserved:
            tenants = {grant.tenant} | {other.tenant for other in await self._live_grants()}
            per_tenant = reserved // len(tenants)
            if self._slots_by_tenant[grant.tenant] >= per_tenant:
                held_for_others = sum(max(per_tenant - self._slots_by_tenant[other], 0) for other in tenants)
        if len(self._connected) + held_for_others >= self._max_connections:
            return False
        self._connected[socket] = grant
        self._slots_by_tenant[grant.tenant] += 1
        socket.connection_lost_waiter.add_done_callback(lambda _: self._free_slot(socket))
        return True

    def _free_slot(self, socket: Socket) -> None:
        self._slots_by_tenant[self._connected.pop(socket).tenant] -= 1

    def grant_of(self, socket: Socket) -> Grant | None:
        """Returns `None` once the connection is lost."""
        return self._connected.get(socket)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(seconds_to_next_tick(_WATCH_SECONDS))
            with contextlib.suppress(KernelError):
                if self._connected and await self.requires_token():
                    await self._disconnect_revoked()

    async def _disconnect_revoked(self) -> None:
        # Read this before the query, which could miss a token that is created and used while it runs.
        in_use = set(self._connected.values())
        if not (revoked := in_use.difference(await self._live_grants())):
            return
        for socket, grant in self._connected.items():
            if grant in revoked and socket.outbox is not None and not socket.is_disconnected:
                log.info("closing a connection that has no valid token", token_id=grant.token_id, tenant=grant.tenant)
                cause = "The kernel now needs a token" if grant is ANONYMOUS else "This token was revoked"
                socket.disconnect(f"{cause}; reconnect with a valid one.")

    async def _live_grants(self) -> list[Grant]:
        async with self._lookup:
            stored = await tokens.live_grants(self._database)
        return stored if self._settings_digest is None else [*stored, _FROM_SETTINGS]
