"""What all sessions share."""

import asyncio
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from agentkernel_server.providers.client import Providers
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.runtime.events.bus import EventBus
from agentkernel_server.runtime.json_schema.validator import Schemas
from agentkernel_server.runtime.observer import Observer
from agentkernel_server.runtime.sessions.loading import Budgets
from agentkernel_server.runtime.sessions.step_limiter import StepLimiter
from agentkernel_server.runtime.tools.executors import Executors
from agentkernel_server.runtime.tools.shared import SharedTools
from agentkernel_server.settings import Settings
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import Queries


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
    budgets: Budgets
    observer: Observer
    schemas: Schemas = field(default_factory=Schemas)
    spawn_locks: WeakValueDictionary[int, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    """By the session key of a tree's root. A lock is kept only while a spawn holds it or waits for it."""
    system_prompts: dict[str, str] = field(default_factory=dict)
    """The tenants' defaults."""
    step_limiter: StepLimiter = field(default_factory=StepLimiter)
    draining: bool = False
    """The kernel is stopping: nothing new is started or handed over."""

    def default_prompt(self, tenant: str) -> str:
        return self.system_prompts.get(tenant, self.settings.system_prompt)
