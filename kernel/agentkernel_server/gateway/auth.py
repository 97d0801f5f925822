"""Who a client is, and whether it may stay. Tokens are read from the database, where another process changes them."""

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
        self._own_digest = tokens.digest_of(settings.token) if settings.token else None
        self._tokens_on = self._own_digest is not None
        self._seat_count = settings.max_connections
        self._seated: dict[Socket, Grant] = {}
        self._seats_by_tenant: Counter[str] = Counter()
        self._lookup = asyncio.Lock()
        """One at a time, so that a flood of handshakes does not queue ahead of sessions' reads."""

    async def tokens_are_on(self) -> bool:
        if not self._tokens_on:
            async with self._lookup:
                self._tokens_on = await tokens.any_made(self._database)
        return self._tokens_on

    async def grant_for(self, token: str) -> Grant | None:
        if not await self.tokens_are_on():
            return ANONYMOUS
        if not token:
            return None
        digest = tokens.digest_of(token)
        if self._own_digest is not None and hmac.compare_digest(digest, self._own_digest):
            return _FROM_SETTINGS
        async with self._lookup:
            return await tokens.grant_of(self._database, digest)

    async def seat(self, socket: Socket, grant: Grant) -> bool:
        """Counts the connection from now, before its handshake ends. False if there is no seat for it.

        A quarter of the seats is set aside in equal parts for the tenants, so that none can shut another out.
        """
        set_aside, held_for_others = self._seat_count // 4, 0
        if self._tokens_on and 0 < self._seat_count - len(self._seated) <= set_aside:
            tenants = {grant.tenant} | {other.tenant for other in await self._live_grants()}
            part = set_aside // len(tenants)
            if self._seats_by_tenant[grant.tenant] >= part:
                held_for_others = sum(max(part - self._seats_by_tenant[other], 0) for other in tenants)
        if len(self._seated) + held_for_others >= self._seat_count:
            return False
        self._seated[socket] = grant
        self._seats_by_tenant[grant.tenant] += 1
        socket.connection_lost_waiter.add_done_callback(lambda _: self._unseat(socket))
        return True

    def _unseat(self, socket: Socket) -> None:
        self._seats_by_tenant[self._seated.pop(socket).tenant] -= 1

    def grant_of(self, socket: Socket) -> Grant | None:
        """`None` once the connection is lost."""
        return self._seated.get(socket)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(seconds_to_next_tick(_WATCH_SECONDS))
            with contextlib.suppress(KernelError):
                if self._seated and await self.tokens_are_on():
                    await self._dismiss_the_revoked()

    async def _dismiss_the_revoked(self) -> None:
        # Noted before the query, which may miss a token that is made and used meanwhile.
        in_use = set(self._seated.values())
        if not (void := in_use.difference(await self._live_grants())):
            return
        for socket, grant in self._seated.items():
            if grant in void and socket.outbox is not None and not socket.is_dismissed:
                log.info("closing a connection that has no valid token", token_id=grant.token_id, tenant=grant.tenant)
                cause = "The kernel now needs a token" if grant is ANONYMOUS else "This token was revoked"
                socket.dismiss(f"{cause}; reconnect with a valid one.")

    async def _live_grants(self) -> list[Grant]:
        async with self._lookup:
            stored = await tokens.live_grants(self._database)
        return stored if self._own_digest is None else [*stored, _FROM_SETTINGS]
