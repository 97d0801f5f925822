"""One session of a folder: read and checked in full, then turned into one transaction."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

import orjson
from pydantic import ValidationError

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.context import Configure
from agentkernel_protocol.payloads.providers import ProviderUpdate
from agentkernel_protocol.payloads.sessions import Update
from agentkernel_server.context.seeds import Seed, known_kind
from agentkernel_server.context.tokens import estimate_tool
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core import parent_limits
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool
from agentkernel_server.core.state.tool_call import unknown_outcome
from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.importer import rust
from agentkernel_server.importer.events import EventLog
from agentkernel_server.importer.jsonl import InvalidRecord, error_location
from agentkernel_server.importer.messages import RuleReader, append, read_messages
from agentkernel_server.importer.records import GateRecord, ParentLinkRecord, SettingsRecord, Summary, UsageRecord
from agentkernel_server.importer.split import CONTEXT, SessionRecords
from agentkernel_server.model import loose_schemas, tool_globs
from agentkernel_server.model.messages import Message
from agentkernel_server.model.stats import SessionStats
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.runtime.events.delta_buffer import RESERVED_AHEAD
from agentkernel_server.runtime.json_schema import compile
from agentkernel_server.store.event_codec import EventContext, envelope
from agentkernel_server.store.rows import EventRow, SessionRow
from agentkernel_server.store.session_files.mirror import EVENTS, MESSAGES, SUMMARY
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.store.vault import Vault
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.text_tokens import estimate_text
from agentkernel_server.util.timestamps import timestamp

_INTERRUPTED = KernelError(
    "interrupted",
    "The run was unfinished when its session was imported; session.retry continues it.",
    retryable=True,
    stage="run",
)


@dataclass(slots=True)
class Folder:
    state: SessionState
    messages: list[Message]
    log: EventLog
    is_torn: bool
    notes: list[str]
    """Warnings about what was left out."""

    @classmethod
    def read(
        cls, records: SessionRecords, row: SessionRow, catalog: Catalog, inherited: Iterable[GateRecord] = ()
    ) -> "Folder":
        """`row` is the session's new row, not yet stored. `inherited` has the gates of a child agent's ancestors."""
        path, summary, is_rust = records.path, records.summary, records.is_rust
        notes = [f"{each.path}, line {each.torn_line} was cut short, and is left out." for each in records.torn]
        messages = read_messages(records.of(MESSAGES))
        log = EventLog(records.of(EVENTS), is_rust=is_rust)
        if is_rust:
            rust.translate(records, messages[0].message_id if messages else "")
        state = SessionState(row, context_id=summary.context.context_id or new_id("ctx"))
        state.context_version = summary.context.version
        with error_location(path / SUMMARY, "metadata" if is_rust else "settings"):
            state.settings = _settings(summary)
        with error_location(path / SUMMARY, "metadata.provider_config" if is_rust else "settings.provider"):
            state.settings.provider = _provider(state.settings.provider, catalog)
            state.provider_key = state.settings.provider.pop("api_key", "")
        with error_location(path / SUMMARY, "gates"):
            state.kept_policies = {gate.tool_name: _policy(gate) for gate in summary.gates}
        for index, stored in enumerate(summary.tools):
            try:
                with error_location(path / SUMMARY, f"metadata.tools.{index}" if is_rust else f"tools.{index}"):
                    tool = _tool(rust.tool_payload(stored) if is_rust else stored)
                state.tools[tool.spec.name] = tool
            except SetupError as error:
                notes.append(f"{error} The session is imported without this tool.")
                _keep_gate_of_unusable_tool(state, stored)
        # An admin's registration in the child itself has lifted the ancestors' gate.
        own = [] if is_rust else [each for each in summary.tools if not each.get("owner")]
        lifted = [each.get("tool_name") for each in own if each.get("by_admin")]
        with error_location(path / SUMMARY, "the gates of its ancestors"):
            for gate in inherited:
                if gate.tool_name not in lifted:
                    _add_policy(state, gate.tool_name, _policy(gate))
        with error_location(path / SUMMARY, "settings.agent"):
            link = ParentLinkRecord.model_validate(summary.settings.get("agent") or {})
        parent_limits.keep_in_copy(state, link.tools, link.ask_first)
        state.seeds = tuple(
            Seed(seed.seed_id, known_kind(seed.kind), seed.content, seed.enabled, seed.priority, seed.position)
            for seed in {seed.seed_id: seed for seed in summary.seeds}.values()
        )
        with error_location(path / (CONTEXT if is_rust else SUMMARY)):
            is_torn = any(each.path.name == MESSAGES for each in records.torn)
            reader = RuleReader(messages, is_rust=is_rust, is_torn=is_torn)
            rules = reader.rules(summary.context.rules, state.seeds, log.context_updates())
        _close_open_calls(messages, log)
        state.visible = VisibleHistory(rules, messages)
        row.status = "active" if summary.status == "paused" else summary.status
        row.created_ms, row.updated_ms = summary.created_at, summary.updated_at
        row.stats = _stats(state, messages, summary.usage)
        # An export does not say which `end` seeds were removed, so the model gets only the present ones.
        row.stats.tails_removed_through = len(messages)
        return cls(state, messages, log, bool(records.torn), records.notes + notes)

    def transaction(self, vault: Vault, taken_run_ids: Container[str]) -> SessionTransaction:
        state, row = self.state, self.state.row
        transaction = SessionTransaction(row)
        state.put_settings(transaction, vault)
        transaction.put_document("context", state.context_document())
        state.put_search_terms(transaction)
        for name, tool in state.tools.items():
            transaction.put_tool(name, tool.stored())
        for name, policy in state.kept_policies.items():
            transaction.put_gate(name, policy.stored(name))
        for message in self.messages:
            transaction.append_message(message)
        for event in self.log.rows(row):
            transaction.append_event(event)
            row.last_seq = event.last_seq
        if not row.events_bytes:
            _emit(transaction, events.SESSION_CREATED({"session_id": row.session_id, "auto_created": False}))
        if self.log.open_runs or self.is_torn:
            # The other kernel may have sent events that its files do not have.
            row.last_seq += RESERVED_AHEAD
        for run in self.log.open_runs.values():
            run.status, run.finished_ms = "failed", now_ms()
            _emit(transaction, events.RUN_FAILED(run.set_failure(_INTERRUPTED)), run)
            if run.run_id not in taken_run_ids:
                transaction.put_run(run.run_id, run, finished=True)
        # With no lines to append, the files are written from the database. A running kernel may safely do the same.
        transaction.message_lines, transaction.event_lines, transaction.rewrites_summary = [], [], True
        transaction.seal(1)
        return transaction


def _settings(summary: Summary) -> SessionSettings:
    """Validates the settings as the commands do. A child agent's link to its parent is not imported."""
    given: Json = {}
    stored = {name: value for name, value in summary.settings.items() if name != "agent"}
    for model in (SettingsRecord, Update, Configure):
        given |= model.model_validate(stored).model_dump(include=set(model.model_fields), exclude_none=True)
    given |= {"title": summary.title, "metadata": summary.metadata}
    tool_globs.check_choices(given.get("shared_tools", ()))
    return SessionSettings(**{name: given[name] for name in SessionSettings.names_copied_to("import") if name in given})


def _provider(given: Json, catalog: Catalog) -> Json:
    override = dict(catalog.merge({}, ProviderUpdate.model_validate(given)))
    if type(window := given.get("earlier_window")) is int and window > 0:
        override["earlier_window"] = window
    return override


def _tool(stored: Json) -> Tool:
    tool = Tool.restore(stored | {"owner": ""})
    try:
        tool.spec.schema = _usable_schema(tool.spec.schema)
        compile.Compiled(tool.policy.when or {})
    except compile.Unusable as error:
        raise InvalidRecord(
            f"a schema of {tool.spec.name[:80]!r} is not usable ({error}); register the tool again."
        ) from None
    return tool


def _policy(gate: GateRecord) -> ApprovalPolicy:
    try:
        compile.Compiled(gate.approval_when or {})
    except compile.Unusable as error:
        raise InvalidRecord(f"approval_when of {gate.tool_name[:80]!r} is not usable ({error}); correct it.") from None
    return ApprovalPolicy(gate.approval, gate.approval_when)


def _keep_gate_of_unusable_tool(state: SessionState, stored: object) -> None:
    """A gate belongs to the name. If its own fields are unusable too, every call needs approval."""
    if not isinstance(stored, dict) or stored.get("approval") in (None, "never"):
        return
    try:
        policy = _policy(GateRecord.model_validate(stored))
    except (ValidationError, InvalidRecord):
        policy = ApprovalPolicy("blocking")
    if isinstance(name := stored.get("tool_name"), str):
        _add_policy(state, name, policy)


def _add_policy(state: SessionState, name: str, policy: ApprovalPolicy) -> None:
    if (tool := state.tools.get(name)) is not None:
        state.tools[name] = replace(tool, policy=tool.policy.combined_with(policy))
    else:
        state.kept_policies[name] = policy.combined_with(state.kept_policies.get(name, ApprovalPolicy()))


def _usable_schema(schema: Json) -> Json:
    try:
        compile.Compiled(schema)
    except compile.Unusable:
        schema = loose_schemas.standardize(schema)
        compile.Compiled(schema)
    return schema


def _close_open_calls(messages: list[Message], log: EventLog) -> None:
    if not messages or not (last := messages[-1]).call_ids:
        return
    results = [log.results.get(each) or unknown_outcome(each, "the session was imported") for each in last.call_ids]
    append(messages, Message("user", results, new_id("msg"), last.run_id, created_at=timestamp(now_ms())))


def _stats(state: SessionState, messages: list[Message], usage: UsageRecord) -> SessionStats:
    texts = [state.settings.system_prompt or "", *(seed.content for seed in state.seeds if seed.enabled)]
    tools = sum(estimate_tool(tool.spec) for tool in state.tools.values())
    stats = SessionStats(
        usage=usage.model_dump(include=set(UsageRecord.model_fields), exclude_unset=True),
        estimated_tokens=state.visible.tokens + tools + sum(map(estimate_text, texts)),
    )
    for message in messages:
        stats.note_message(message)
        stats.offers_result_read |= any("shown" in block for block in message.content)
    return stats


def _emit(transaction: SessionTransaction, event: events.Event, run: Run | None = None) -> None:
    row = transaction.row
    row.last_seq += 1
    origin = EventContext.of(row.session_key, row.session_id, *((run.run_id, run.trace_id) if run else ()))
    body = orjson.dumps(envelope(origin, event[0], row.last_seq, timestamp(now_ms()), event[1]))
    transaction.append_event(EventRow(row.last_seq, row.last_seq, body))
