"""A session in memory: all that is stored of it, except the history that the model does not see."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import is_not
from typing import Any, TypeVar, cast

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import Rules
from agentkernel_server.context.seeds import SUMMARY, Seed
from agentkernel_server.context.stored_rules import dump_rules
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.budget import Budget
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.model import provider_secrets
from agentkernel_server.model.messages import Message, message_wire
from agentkernel_server.model.stored import to_stored
from agentkernel_server.store.repeats import RepeatEncoder
from agentkernel_server.store.rows import SessionRow
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.store.vault import Vault
from agentkernel_server.util.timestamps import timestamp

T = TypeVar("T")


@dataclass(slots=True)
class SessionState:
    row: SessionRow
    settings: SessionSettings = field(default_factory=SessionSettings)
    provider_key: str = ""
    linked_agent: AgentDefinition | None = None
    """The definition that a new run would use. The runtime reads it again whenever a run may start."""
    first_agent: AgentDefinition | None = None
    """After a hand-off: the agent that a client chose. A model must not be able to shed its hooks or its retention."""
    tools: dict[str, Tool] = field(default_factory=dict)
    """Replace this dict rather than change it, because `cache` detects changes by identity."""
    kept_policies: dict[str, ApprovalPolicy] = field(default_factory=dict)
    """By name, the approval policies of tools that have been unregistered."""
    seeds: tuple[Seed, ...] = ()
    visible: VisibleHistory = field(default_factory=lambda: VisibleHistory(Rules()))
    context_id: str = ""
    context_version: int = 0
    active: Run | None = None
    queue: list[Run] = field(default_factory=list)
    calls: dict[str, Call] = field(default_factory=dict)
    """The calls of the active run's current step, in order."""
    approvals: dict[str, Approval] = field(default_factory=dict)
    """The open approvals."""
    budgets: dict[str, Budget] = field(default_factory=dict)
    """The budgets that its unfinished runs share with other agents."""
    unheld_since: dict[str, int] = field(default_factory=dict)
    """Since when each open call has had no executor. It is not stored, so a restart begins the grace period again."""
    screened_calls: set[str] = field(default_factory=set)
    """The open calls whose results have arrived and wait for a hook. They neither time out nor are delivered again."""
    answering_clients: set[weakref.ref[Any]] = field(default_factory=set)
    """The connections that have detached a call of the current step, or answered a detached one. More results may come
    from them. A step may last for days, and must not keep closed connections in memory."""
    repeats: RepeatEncoder = field(default_factory=RepeatEncoder)
    cache: dict[str, Any] = field(default_factory=dict)
    """Values computed from the fields above."""
    unknown_context: Json = field(default_factory=dict)
    """The fields of the `context` document, and of its `rules`, that this release does not know."""

    @property
    def session_id(self) -> str:
        return self.row.session_id

    @property
    def exists(self) -> bool:
        return self.row.epoch > 0

    @property
    def rules(self) -> Rules:
        return self.visible.rules

    @property
    def runs(self) -> list[Run]:
        """The unfinished runs."""
        return [self.active, *self.queue] if self.active else self.queue

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self.calls.values() if call.state != "settled"]

    def place_in_step(self, call: Call) -> int:
        places: dict[str, int] = self.cache.get("call_places", {})
        if call.call_id not in places:
            places = self.cache["call_places"] = {call_id: place for place, call_id in enumerate(self.calls)}
        return places.get(call.call_id, 0)

    @property
    def provider_override(self) -> Json:
        return self.settings.provider | {"api_key": self.provider_key} if self.provider_key else self.settings.provider

    @property
    def agent(self) -> AgentDefinition | None:
        """The definition that applies now. A run keeps the one that it started with."""
        return self.active.definition if self.active else self.linked_agent

    @property
    def provider_layers(self) -> tuple[Json, Json, Json]:
        """The overrides of the agent, the session and the active run. A later one wins."""
        agent, run = self.agent, self.active
        return agent.provider if agent else {}, self.provider_override, (run and run.provider) or {}

    @property
    def effective(self) -> SessionSettings:
        """The settings in `REPLACED_WHOLE` as they apply now: the run's, the session's own, or else the agent's."""
        run = self.active
        agent, run_tools = (run.definition, run.shared_tools) if run else (self.linked_agent, None)
        if agent is None and run_tools is None:
            return self.settings
        sources = self.settings, agent, run_tools
        return self.cached("effective", sources, partial(_layered, *sources))

    @property
    def retaining_first_agent(self) -> AgentDefinition | None:
        first = self.first_agent
        return first if first and first.fields.get("retention_days") else None

    def cached(self, name: str, sources: tuple[Any, ...], compute: Callable[[], T]) -> T:
        """Computes the value again only when one of its sources has been replaced."""
        entry: tuple[tuple[Any, ...], T] | None = self.cache.get(name)
        if entry is None or any(map(is_not, entry[0], sources)):
            entry = self.cache[name] = (sources, compute())
        return entry[1]

    def unfinished_run(self, run_id: str) -> Run | None:
        return next((run for run in self.runs if run.run_id == run_id), None)

    def put_settings(self, transaction: SessionTransaction, vault: Vault, *, for_format_1: bool = False) -> None:
        """Stores the provider's key and other secrets apart from the settings, which go into `session.json`."""
        settings = self.settings
        if values := {} if for_format_1 else provider_secrets.hidden_values(settings.provider):
            settings = replace(settings, provider=provider_secrets.masked(settings.provider))
        if settings.agent is None:  # A child agent is deleted with its root.
            agent = (
                (first.name, None)
                if (first := self.retaining_first_agent)
                else (settings.agent_name, settings.agent_version)
            )
            transaction.put_retention(settings.retention_days, *agent)
        transaction.put_document("settings", settings.stored(for_format_1=for_format_1))
        if (text := provider_secrets.pack(self.provider_key, values)) or not transaction.creates:
            transaction.put_document("provider_key", vault.seal(text))

    def put_search_terms(self, transaction: SessionTransaction) -> None:
        settings = self.settings
        transaction.put_search_terms(settings.title, settings.metadata, settings.account, settings.agent_name)

    def context_document(self) -> Json:
        return self.unknown_context | {
            "context_id": self.context_id,
            "version": self.context_version,
            "rules": self.unknown_context.get("rules", {}) | dump_rules(self.rules),
            "seeds": list(map(to_stored, self.seeds)),
        }

    def active_context(self) -> events.ActiveContext:
        rules = self.rules
        summaries = [seed.seed_id for seed in self.seeds if seed.kind == SUMMARY and seed.enabled]
        trimmed = rules.trim["mode"] != "none" or rules.compaction is not None
        return {
            "context_id": self.context_id,
            "session_id": self.session_id,
            "mode": "compacted" if summaries and (trimmed or rules.excluded) else "sliding" if trimmed else "full",
            "rules": {
                "exclude_ranges": _id_pairs(rules.excluded),
                "results_only_ranges": _id_pairs(rules.muted),
                "trim": cast(events.Trim, rules.trim),
                "compacted_through_message_id": rules.compaction.through_id if rules.compaction else None,
                "base_seed_ids": summaries,
            },
            "created_at": timestamp(self.row.created_ms),
            "version": self.context_version,
        }

    def description(self) -> events.Session:
        extras = {"session_type": "chat", "active_context_id": self.context_id, "metadata": self.settings.metadata}
        if self.settings.agent_name:
            extras["agent"] = self.settings.agent_name
        return cast(events.Session, session_brief(self.row, self.settings.title) | extras)

    def message_wire(self, message: Message, *, omit_media: bool) -> Json:
        hidden, excluded = not self.visible.shows(message), self.rules.excludes(message)
        return message_wire(message, self.session_id, hidden=hidden, excluded=excluded, omit_media=omit_media)

    def seed_wire(self, seed: Seed) -> events.Seed:
        return {
            "seed_id": seed.seed_id,
            "session_id": self.session_id,
            "kind": seed.kind,
            "content": seed.content,
            "enabled": seed.enabled,
            "priority": seed.priority,
            "position": seed.position,
        }


def _layered(own: SessionSettings, agent: AgentDefinition | None, run_tools: list[str] | None) -> SessionSettings:
    given = agent.session_settings() if agent else {}
    given = {name: value for name, value in given.items() if not own.is_own(name)}
    if run_tools is not None:
        given["shared_tools"] = run_tools
    return replace(own, **given)


def session_brief(row: SessionRow, title: str) -> Json:
    return {
        "session_id": row.session_id,
        "type": "chat",
        "title": title,
        "status": row.status,
        "created_at": timestamp(row.created_ms),
        "updated_at": timestamp(row.updated_ms),
    }


def _id_pairs(ranges: tuple[Range, ...]) -> list[list[str]]:
    return [[each.start_id, each.end_id] for each in ranges]
