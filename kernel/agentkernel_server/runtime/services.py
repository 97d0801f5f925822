"""What all sessions share. This is also the core's `Environment`."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from agentkernel_server.core.state.tool import Tool
from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.options import Refusal
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.runtime.agent_definitions import AgentDefinitions
from agentkernel_server.runtime.billing.caps import Caps
from agentkernel_server.runtime.billing.totals import TotalsWriter
from agentkernel_server.runtime.billing.tree_budgets import Budgets
from agentkernel_server.runtime.events.bus import EventBus
from agentkernel_server.runtime.hooks.pools import HookPools
from agentkernel_server.runtime.json_schema.validator import Schemas
from agentkernel_server.runtime.memory import Memory
from agentkernel_server.runtime.observer import Observer
from agentkernel_server.runtime.step_limiter import StepLimiter
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.runtime.tools.shared import SharedTools
from agentkernel_server.runtime.user_runs import UserRuns
from agentkernel_server.settings import Settings
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.transaction import TenantTransaction
from agentkernel_server.store.vault import Vault
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.tasks import Signals

_MAX_SHARED_SNAPSHOTS = 50_000


@dataclass(slots=True)
class Services:
    settings: Settings
    database: Store
    queries: Queries
    catalog: Catalog
    providers: Providers
    bus: EventBus
    executors: Executors
    shared_tools: SharedTools
    hooks: HookPools
    budgets: Budgets
    caps: Caps
    totals: TotalsWriter
    observer: Observer
    agents: AgentDefinitions
    memory: Memory
    shared_snapshots: set[str] = field(default_factory=set)
    schemas: Schemas = field(default_factory=Schemas)
    spawn_locks: WeakValueDictionary[int, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    """By the session key of a tree's root. A lock is kept only while a spawn holds it or waits for it."""
    system_prompts: dict[str, str] = field(default_factory=dict)
    """The default prompt of each tenant that has set one."""
    step_limiter: StepLimiter = field(default_factory=StepLimiter)
    user_runs: UserRuns = field(default_factory=UserRuns)
    feed_changes: Signals[str] = field(default_factory=Signals)
    """By tenant. Only this node's commits signal."""
    schedule_changes: Signals[None] = field(default_factory=Signals)
    draining: bool = False

    @property
    def vault(self) -> Vault:
        return self.database.vault

    @property
    def has_format_1_nodes(self) -> bool:
        return self.database.has_format_1_nodes

    new_id = staticmethod(new_id)

    def refusals_of(self, config: ProviderConfig) -> frozenset[Refusal]:
        return self.providers.refusals_of(config)

    def note_shared_snapshots(self, digests: set[str]) -> None:
        if len(self.shared_snapshots) > _MAX_SHARED_SNAPSHOTS:
            self.shared_snapshots.clear()
        self.shared_snapshots |= digests

    def shared_tools_of(self, tenant: str) -> Mapping[str, Tool]:
        return self.shared_tools.of(tenant)

    async def set_default_prompt(self, tenant: str, prompt: str) -> None:
        transaction = TenantTransaction(tenant)
        transaction.put_system_prompt(prompt)
        await self.database.commit(transaction)
        self.system_prompts[tenant] = prompt

    def default_prompt(self, tenant: str) -> str:
        return self.system_prompts.get(tenant, self.settings.system_prompt)
