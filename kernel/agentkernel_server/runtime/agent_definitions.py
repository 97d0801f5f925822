"""The tenants' agent definitions. Sessions refer to them by name, so storing one writes to no session."""

import asyncio
import time
from dataclasses import dataclass

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.core.builtin_specs import handoff_tools
from agentkernel_server.core.state.agent import AgentDefinition, unknown_agent
from agentkernel_server.errors import KernelError
from agentkernel_server.model import provider_secrets
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import records
from agentkernel_server.store.snapshots import digest_of, sealed
from agentkernel_server.store.transaction import NO_SESSION, TenantTransaction
from agentkernel_server.util.clock import now_ms

_MAX_CACHED = 1024
_DESCRIPTION_SECONDS = 2


@dataclass(slots=True)
class _Cached:
    definition: AgentDefinition
    descriptions: dict[str, str] | None = None
    """Those of the agents in `handoffs`."""
    described_at: float = 0


class AgentDefinitions:
    """A version never changes, so it can be cached. Which versions exist is cached only on a single node.

    A cluster asks the database each time, so that no node can miss a change.
    """

    def __init__(self, database: Store, *, is_only_writer: bool) -> None:
        self._database, self._is_only_writer = database, is_only_writer
        self._versions: dict[tuple[str, str], range] = {}
        self._writes = 0
        self._cached: dict[tuple[str, str, int], _Cached] = {}

    async def find(self, tenant: str, name: str, version: int | None = None) -> AgentDefinition | None:
        """Returns the version, or the newest one, unless it has been deleted."""
        versions = await self._versions_of(tenant, name)
        version = version or versions.stop - 1
        return await self.version(tenant, name, version) if version in versions else None

    async def get(self, tenant: str, name: str, version: int | None = None) -> AgentDefinition:
        if (definition := await self.find(tenant, name, version)) is None:
            raise unknown_agent(name, version)
        return definition

    async def version(self, tenant: str, name: str, version: int) -> AgentDefinition:
        """Returns a version that has been stored, even if it was deleted since."""
        cached = await self._load(tenant, name, version)
        is_due = self._is_only_writer or time.monotonic() - cached.described_at > _DESCRIPTION_SECONDS
        if cached.definition.handoffs and (is_due or cached.descriptions is None):
            descriptions = {each: await self._description(tenant, each) for each in cached.definition.handoffs}
            if descriptions != cached.descriptions:
                cached.descriptions, cached.definition.handoff_tools = descriptions, handoff_tools(descriptions)
            cached.described_at = time.monotonic()
        return cached.definition

    async def put(
        self, tenant: str, name: str, description: str, fields: Json, expected: int | None
    ) -> tuple[int, bool]:
        """Returns the version that has this content, and whether it is new."""

        async def has_content(version: int) -> bool:
            stored = (await self._load(tenant, name, version)).definition
            return (stored.description, stored.fields) == (description, fields)

        while True:
            versions = await self._versions_of(tenant, name)
            newest = versions[-1] if versions else 0
            # The second case is a command that is sent again after its response was lost.
            if (
                newest
                and expected in (None, newest, newest - 1 if len(versions) > 1 else 0)
                and await has_content(newest)
            ):
                return newest, False
            if expected not in (None, newest):
                found = f"is at version {newest}" if newest else "does not exist"
                message = f"The agent {name!r} {found}, and expected_version is {expected}; read it and try again."
                raise KernelError("conflict", message)
            transaction = TenantTransaction(tenant)
            body, retention_days = self._stored(transaction, fields), fields.get("retention_days", 0)
            transaction.put_agent(name, versions.stop, now_ms(), description, body, retention_days)
            await self._commit(transaction, name)
            # Another client may have taken that version first.
            if await has_content(versions.stop):
                return versions.stop, True

    async def delete(self, tenant: str, name: str) -> bool:
        if exists := bool(await self._versions_of(tenant, name)):
            transaction = TenantTransaction(tenant)
            transaction.delete_agent(name)
            await self._commit(transaction, name)
        return exists

    async def _commit(self, transaction: TenantTransaction, name: str) -> None:
        def forget(_: object) -> None:
            self._writes += 1
            self._versions.pop((transaction.tenant, name), None)

        commit = self._database.commit(transaction)
        commit.add_done_callback(forget)
        # If the client goes away, the commit still happens, and the cache must still learn of it.
        await asyncio.shield(commit)

    async def _versions_of(self, tenant: str, name: str) -> range:
        if (versions := self._versions.get((tenant, name))) is None:
            writes = self._writes
            versions = await records.agent_versions(self._database, tenant, name)
            if self._is_only_writer and writes == self._writes:
                if len(self._versions) >= 16 * _MAX_CACHED:
                    self._versions.clear()
                self._versions[tenant, name] = versions
        return versions

    async def _description(self, tenant: str, name: str) -> str:
        versions = await self._versions_of(tenant, name)
        return (await self._load(tenant, name, versions[-1])).definition.description if versions else ""

    async def _load(self, tenant: str, name: str, version: int) -> _Cached:
        key = tenant, name, version
        if (cached := self._cached.pop(key, None)) is None:
            created_ms, description, fields = await records.agent(self._database, *key)
            if digest := fields.pop("secrets", None):
                secrets = await records.snapshots(self._database, NO_SESSION, [digest])
                fields["provider"] |= secrets.get(digest, {})  # If they were deleted, their masks refuse any run.
            cached = self._cached.pop(key, None) or _Cached(
                AgentDefinition(name, version, created_ms, description, fields)
            )
        if len(self._cached) >= _MAX_CACHED:
            del self._cached[next(iter(self._cached))]
        self._cached[key] = cached
        return cached

    def _stored(self, transaction: TenantTransaction, fields: Json) -> bytes:
        """Moves what may be a secret to a snapshot, which is encrypted if the kernel has a key for that."""
        if secrets := provider_secrets.hidden_values(fields.get("provider", {})):
            encoded = orjson.dumps(secrets)
            digest = digest_of(encoded)
            transaction.put_snapshot(NO_SESSION, digest, sealed(encoded, self._database.vault), is_secret=True)
            fields = fields | {"provider": provider_secrets.masked(fields["provider"]), "secrets": digest}
        return orjson.dumps(fields)
