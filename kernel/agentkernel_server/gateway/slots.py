"""Limits open connections, and closes those whose token has ended. Tokens are polled, as any process can revoke one."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterable
from typing import Protocol

import structlog

from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.auth import Authenticator
from agentkernel_server.gateway.rate_limit import RateLimit
from agentkernel_server.gateway.statuses import HttpError
from agentkernel_server.settings import Settings
from agentkernel_server.store.tokens import ANONYMOUS, Grant
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import seconds_to_next_tick

log = structlog.get_logger()

_WATCH_SECONDS = 0.5
MAX_USER_STREAMS = 4
MAX_USER_REQUESTS = 16
MAX_USER_COMMANDS_PER_SECOND = 100
MAX_USER_BURST = 1000


class Holder(Protocol):
    """A WebSocket, or an HTTP request in progress."""

    is_disconnected: bool

    def disconnect(self, reason: str) -> None: ...


class Slots:
    def __init__(self, settings: Settings, auth: Authenticator) -> None:
        self._auth, self._settings = auth, settings
        self._taken: dict[Holder, tuple[Grant, bool]] = {}
        self._by_tenant: Counter[str] = Counter()
        self._by_backend: Counter[str] = Counter()
        self._by_user: Counter[tuple[str, bool]] = Counter()
        self._rate_limits: dict[str, RateLimit] = {}

    def __len__(self) -> int:
        return len(self._taken)

    async def take(self, holder: Holder, grant: Grant, *, is_stream: bool) -> None:
        """A quarter of the slots is reserved for the tenants in equal parts, so that no tenant can lock another out."""
        limit = self._settings.max_connections
        reserved, held_for_others = limit // 4, 0
        if grant is not ANONYMOUS and 0 < limit - len(self._taken) <= reserved:
            tenants = {grant.tenant} | {other.tenant for other in await self._auth.live_grants()}
            held_for_others = self._held_for_others(grant, tenants, reserved // len(tenants))
        if len(self._taken) + held_for_others >= limit:
            raise HttpError(503, "overloaded", "The kernel is at max_connections; try again later.", retryable=True)
        if grant.user is not None:
            most, what = (MAX_USER_STREAMS, "connections") if is_stream else (MAX_USER_REQUESTS, "requests in progress")
            if self._by_user[grant.token_id, is_stream] >= most:
                raise KernelError("overloaded", f"This token has {most} {what}; end one first.", retryable=True)
            self._by_user[grant.token_id, is_stream] += 1
        self._taken[holder] = grant, is_stream
        self._by_tenant[grant.tenant] += 1
        self._by_backend[grant.tenant] += grant.user is None

    def _held_for_others(self, grant: Grant, tenants: set[str], per_tenant: int) -> int:
        """Half of a tenant's part is for its backend, without which its end users' runs would have no tools."""

        def for_backend(tenant: str) -> int:
            return max((per_tenant + 1) // 2 - self._by_backend[tenant], 0)

        def for_tenant(tenant: str) -> int:
            return max(per_tenant - self._by_tenant[tenant], for_backend(tenant))

        if for_tenant(grant.tenant) > (for_backend(grant.tenant) if grant.user else 0):
            return 0
        return sum(map(for_tenant, tenants))

    def release(self, holder: Holder) -> None:
        grant, is_stream = self._taken.pop(holder)
        self._by_tenant[grant.tenant] -= 1
        self._by_backend[grant.tenant] -= grant.user is None
        if grant.user is not None:
            self._by_user[key := (grant.token_id, is_stream)] -= 1
            if not self._by_user[key]:
                del self._by_user[key]

    def rate_limit_of(self, grant: Grant) -> RateLimit:
        """Returns the limit that all the token's requests share."""
        if grant.token_id not in self._rate_limits:
            rate = self._settings.max_commands_per_second
            # A tenant's connections share its CPU time. An end user gets a lower rate, so as not to slow the backend.
            self._rate_limits[grant.token_id] = (
                RateLimit(
                    MAX_USER_COMMANDS_PER_SECOND,
                    "token",
                    burst=min(rate, MAX_USER_BURST),
                    name="an end user's limit of commands a second",
                )
                if grant.user and rate > MAX_USER_COMMANDS_PER_SECOND
                else RateLimit(rate, "token")
            )
        return self._rate_limits[grant.token_id]

    async def watch(self) -> None:
        # Apart, so that tokens expire on time even while the database does not answer.
        await asyncio.gather(self._watch_expiry(), self._watch_revocations())

    async def _watch_expiry(self) -> None:
        while True:
            await asyncio.sleep(seconds_to_next_tick(_WATCH_SECONDS))
            now = now_ms()
            ended = [each for each, (grant, _) in self._taken.items() if grant.expires_ms and grant.expires_ms <= now]
            self._disconnect(ended)
            self._rate_limits = {
                token_id: limit
                for token_id, limit in self._rate_limits.items()
                if not limit.is_unused or (token_id, True) in self._by_user
            }

    async def _watch_revocations(self) -> None:
        while True:
            await asyncio.sleep(seconds_to_next_tick(_WATCH_SECONDS))
            with contextlib.suppress(KernelError):
                if self._taken and await self._auth.requires_token():
                    await self._disconnect_revoked()

    async def _disconnect_revoked(self) -> None:
        # Read this before the query, which could miss a token that is created and used while it runs.
        in_use = {grant.issuer_id or grant.token_id for grant, _ in self._taken.values()}
        if revoked := in_use.difference(grant.token_id for grant in await self._auth.live_grants()):
            ended = (each for each, (grant, _) in self._taken.items() if (grant.issuer_id or grant.token_id) in revoked)
            self._disconnect(list(ended))

    def _disconnect(self, holders: Iterable[Holder]) -> None:
        for holder in holders:
            if not holder.is_disconnected:
                grant = self._taken[holder][0]
                if grant.user is None:
                    log.info(
                        "closing a connection that has no valid token", token_id=grant.token_id, tenant=grant.tenant
                    )
                why = "The kernel now needs a token" if grant is ANONYMOUS else "This token was revoked"
                if grant.expires_ms and grant.expires_ms <= now_ms():
                    why = "This token has expired"
                holder.disconnect(f"{why}; reconnect with a valid one.")
