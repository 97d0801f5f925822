"""Reads a session, its visible history and its budgets from the database."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.providers import KEY_MASK
from agentkernel_server.context.rules import Rules
from agentkernel_server.context.seeds import Seed, has_summary
from agentkernel_server.context.stored_rules import load_rules
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.model import provider_secrets
from agentkernel_server.model.stored import all_fields
from agentkernel_server.runtime.billing.tree_budgets import Budgets
from agentkernel_server.runtime.services import Services
from agentkernel_server.runtime.sessions.long_histories import visible_history_of
from agentkernel_server.store.queries import Queries, records
from agentkernel_server.store.rows import GATE_DOCUMENT, SessionRef, SessionRow


async def load_visible_history(queries: Queries, row: SessionRow, rules: Rules) -> VisibleHistory:
    spans = rules.shown_spans(1, row.message_count)
    return await visible_history_of(await queries.messages_in(row, spans, rules.keep_recent), rules)


def _unknown_fields(stored: Json, known: Json) -> Json:
    return {name: stored[name] for name in stored.keys() - known.keys()}


async def load_state(queries: Queries, budgets: Budgets, address: SessionRef) -> SessionState:
    stored = await queries.session(address)
    state = SessionState(stored.row)
    if not state.exists:
        return state
    context = stored.documents["context"]
    state.settings = SessionSettings.restore(stored.documents["settings"])
    state.provider_key, values = provider_secrets.unpack(stored.documents.get("provider_key", ""))
    state.settings.provider = provider_secrets.unmasked(state.settings.provider, values)
    state.tools = {tool["tool_name"]: Tool.restore(tool) for tool in stored.tools}
    kept = (body for name, body in stored.documents.items() if name.startswith(GATE_DOCUMENT))
    state.kept_policies = {each["tool_name"]: ApprovalPolicy.restore(each) for each in kept}
    state.seeds = tuple(Seed(**all_fields(Seed, seed)) for seed in context["seeds"])
    state.context_id, state.context_version = context["context_id"], context["version"]
    known, rules = state.context_document(), context["rules"]
    state.unknown_context = _unknown_fields(context, known) | {"rules": _unknown_fields(rules, known["rules"])}
    # Format 1 stored `context_evict` as exclusions, which only the events tell apart from the application's own.
    may_have_format_1_eviction = "compaction" not in rules and rules["excluded"] and has_summary(state.seeds)
    updates = await queries.context_updates(state.row.session_key) if may_have_format_1_eviction else ()
    state.visible = await load_visible_history(queries, state.row, load_rules(rules, state.seeds, updates))
    runs = sorted((Run.restore(run) for run in stored.unfinished_runs), key=lambda run: run.place)
    state.active = next((run for run in runs if run.status == "running"), None)
    if state.active and state.active.refused_view:
        # During a rolling upgrade, a node of the first release may have paused the run.
        state.active.refused_view = provider_secrets.masked_fingerprint(state.active.refused_view)
    state.queue = [run for run in runs if run.status == "queued"]
    state.approvals = {each["approval_id"]: Approval.restore(each) for each in stored.open_approvals}
    state.budgets = {run.budget_run_id: await budgets.get(run.budget_run_id) for run in runs if run.budget_run_id}
    for call_id in state.active.call_ids if state.active else ():
        state.calls[call_id] = Call.restore(await queries.call(state.row.session_key, call_id) or {})
    return state


async def load_references(services: Services, state: SessionState) -> None:
    """Reads the agent definitions and provider settings that the session and its unfinished runs refer to."""
    await load_agents(services, state)
    for run in state.runs:
        if run.agent and run.agent_version:
            run.use_agent(await services.agents.version(state.row.tenant, run.agent, run.agent_version))
        run.provider = await load_run_provider(services, state, run)


async def load_agents(services: Services, state: SessionState) -> None:
    tenant, settings = state.row.tenant, state.settings
    if settings.agent_name:
        state.linked_agent = await services.agents.find(tenant, settings.agent_name, settings.agent_version)
    if settings.handed_off_from:
        state.first_agent = await services.agents.find(tenant, settings.handed_off_from)


async def load_run_provider(services: Services, state: SessionState, run: Run) -> Json | None:
    if not (digest := run.provider_snapshot):
        return None
    found = await records.snapshots(services.database, state.row.session_key, [digest])
    # If the operator has deleted the encrypted values, a mask fails the run. It must not go to another provider.
    provider: Json = found.get(digest, {"extra_body": {KEY_MASK: KEY_MASK}})
    return provider
