"""Authenticates clients by their tokens."""

import asyncio
import hashlib
import hmac

from agentkernel_server.settings import Settings
from agentkernel_server.store import tokens
from agentkernel_server.store.base import Store
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.tokens import ANONYMOUS, Grant


class Authenticator:
    def __init__(self, settings: Settings, database: Store) -> None:
        self._database = database
        self._settings_digest = tokens.digest_of(settings.token) if settings.token else None
        self._requires_token = self._settings_digest is not None
        # The id changes with AGENTKERNEL_TOKEN, which ends the tokens that the earlier one issued.
        suffix = hashlib.sha256(self._settings_digest or b"").hexdigest()[:8]
        self._from_settings = Grant(f"settings_{suffix}", DEFAULT_TENANT, "admin")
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
            return self._from_settings
        async with self._lookup:
            if not token.startswith(tokens.USER_PREFIX):
                return await tokens.grant_of(self._database, digest)
            grant = await tokens.user_grant_of(self._database, digest)
            return grant if grant and await self._is_live(grant.issuer_id) else None

    async def _is_live(self, token_id: str) -> bool:
        is_from_settings = self._settings_digest is not None and token_id == self._from_settings.token_id
        return is_from_settings or await tokens.is_live(self._database, token_id)

    async def live_grants(self) -> list[Grant]:
        """Leaves out end users. It does not wait for `_lookup`, so a flood of requests cannot delay a revocation."""
        stored = await tokens.live_grants(self._database)
        return stored if self._settings_digest is None else [*stored, self._from_settings]
