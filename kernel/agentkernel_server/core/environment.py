"""What the core needs from outside a session. The runtime provides it, and a test can provide its own."""

from collections.abc import Mapping
from typing import Protocol

from agentkernel_server.core.effects import Assignment, Executor
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool import Delivery, Tool
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.providers.config.options import Refusal
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.settings import Settings
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.store.vault import Vault


class ExecutorTable(Protocol):
    """Which connections can run which tools, and which of them hold which calls."""

    @property
    def disconnected_ms(self) -> int:
        """When executors on another node were last unable to reach this node, or 0."""

    def holder(self, call_id: str) -> Executor | None:
        """Returns the connection that is now responsible for the call."""

    def recipients(self, call_id: str) -> list[Executor]:
        """Returns the connections that may be running the call, or keeping it until they have a free slot."""

    def candidates(self, address: SessionRef, call: Call) -> tuple[list[Executor], Delivery]:
        """Returns the connections that can run the call, and the delivery mode that would apply."""

    def choose(self, candidates: list[Executor], call_id: str) -> Executor | None:
        """Returns the least busy candidate that has room for a request."""

    def is_idle(self, executor: Executor, for_ms: int) -> bool:
        """Returns whether the connection has been running no call for that long."""

    def assign(self, address: SessionRef, assignment: Assignment) -> None:
        """Applies an assignment. It is the only way in which the core changes the table."""


class Tracer(Protocol):
    def trace_flags(self, run: Run) -> str:
        """Returns whether a starting run's trace is sampled, which executors must also be told."""

    def parent_span_id(self, run: Run, own_id: str) -> str:
        """Returns the parent span for work that the run, or its call with the id `own_id`, passes on."""


class Environment(Protocol):
    settings: Settings
    catalog: Catalog
    shared_snapshots: set[str]
    """Digests of snapshots that belong to no session, and that are known to be stored."""
    draining: bool
    """Whether the kernel is stopping. No run, model call or tool call is then started."""

    @property
    def executors(self) -> ExecutorTable: ...

    @property
    def observer(self) -> Tracer: ...

    @property
    def vault(self) -> Vault: ...

    @property
    def has_format_1_nodes(self) -> bool:
        """Whether rows must be written so that nodes of the first release can read them."""

    def new_id(self, prefix: str, *, ordered: bool = False) -> str:
        """Returns a new id. With `ordered`, it sorts after all earlier ones."""

    def refusals_of(self, config: ProviderConfig) -> frozenset[Refusal]:
        """Returns the parameters that the model is known to refuse."""

    def default_prompt(self, tenant: str) -> str: ...

    def shared_tools_of(self, tenant: str) -> Mapping[str, Tool]:
        """Returns the same mapping for as long as the tools are unchanged."""
