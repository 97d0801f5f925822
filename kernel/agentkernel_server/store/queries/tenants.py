"""The SQL that reads what belongs to a tenant as a whole."""

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.store.queries.reader import Reader


class TenantQueries(Reader):
    async def tenant_counts(self, tenant: str) -> tuple[int, int]:
        """Returns the number of sessions, and of distinct tool names among session tools and shared tools."""
        [(sessions, tools)] = await self._fetch(
            "SELECT (SELECT count(*) FROM sessions WHERE tenant = ?), (SELECT count(*) FROM ("
            "SELECT name FROM tools JOIN sessions USING (session_key) WHERE tenant = ? "
            "UNION SELECT name FROM shared_tools WHERE tenant = ?) AS names)",
            *[tenant] * 3,
            scan=True,
        )
        return sessions, tools

    async def system_prompts(self) -> dict[str, str]:
        rows = await self._fetch("SELECT tenant, system_prompt FROM tenants WHERE system_prompt IS NOT NULL")
        return {tenant: prompt.decode() for tenant, prompt in rows}

    async def tenants_with_hooks(self) -> set[str]:
        return {tenant for (tenant,) in await self._fetch("SELECT tenant FROM tenants WHERE has_hooks = 1")}

    async def shared_tools(self) -> list[tuple[str, Json]]:
        rows = await self._fetch("SELECT tenant, body FROM shared_tools")
        return [(tenant, orjson.loads(body)) for tenant, body in rows]
