"""Forking and deleting a session."""

from collections.abc import Callable
from dataclasses import replace

from agentkernel_protocol import typed_events as events
from agentkernel_server.context.seeds import SUMMARY, Seed
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core import agent_choice, loop, parent_limits
from agentkernel_server.core.builtin_specs import HANDOFF_TOOL_NAMES, RESULT_READ
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import WakeParent
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool_call import PoolKey, unknown_outcome
from agentkernel_server.core.view import context_limits
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.config import recorded
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.sessions import child_agents
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.runtime.sessions.loading import load_visible_history
from agentkernel_server.runtime.sessions.past_steps import PastStep
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store import jobs
from agentkernel_server.store.queries import dependent_forks


async def fork(
    source: Session, target: Session, at: PastStep | str | None, made: Callable[[Change], None], *, by_admin: bool
) -> None:
    """`at` is a step, or the id of the last message to copy. `made` may add to the target's first change.

    The caller holds both sessions' locks.
    """
    old, new = source.state, target.state
    if not old.exists:
        raise KernelError("not_found", "There is no session source_session_id; session.list returns the ids.")
    if new.exists:
        raise fork_target_exists()
    queries = source.services.queries
    if isinstance(at, PastStep):
        last = await History(source).at(at.state.row.message_count)
        seeds, visible, stats = at.state.seeds, at.state.visible, at.state.row.stats
    else:
        last = await _last_copied(source, at)
        seeds, visible, stats = *await _view_through(source, last), old.row.stats
    count = last.position if last else 0
    size = await queries.messages_size(old.row.session_key, count)

    new.settings = replace(old.settings.copy_for("fork"), forked_from=old.session_id)
    await approval_policies.copy_to_fork(old, new, source.services, by_admin=by_admin)
    new.provider_key, new.seeds, new.visible = old.provider_key, seeds, visible
    if isinstance(at, PastStep):
        _use_settings_of(at, new, source.services.catalog)
        # The step's agent may be from before the session had these, and a fork must not escape them.
        for agent in filter(None, (old.first_agent, old.agent)):
            new.settings.hooks = agent.hooks | new.settings.hooks
            if new.settings.retention_days is None:
                new.settings.retention_days = agent.fields.get("retention_days")
    else:
        new.row.stats.anchor, new.row.stats.anchor_source = stats.anchor, stats.anchor_source
        new.row.stats.offers_result_read = stats.offers_result_read
    if (link := old.settings.agent) is not None:
        parent_limits.keep_in_copy(new, link["tools"], link["ask_first"])
    new.row.stats.tails_removed_through = min(stats.tails_removed_through, count)
    await target.refresh_agent()
    context_limits.inherit_pausing(new, old.settings)
    async with target.change() as change:
        change.transaction.copy_messages(old.row.session_key, count, size)
        change.save_copied_parts()
        if last is not None:
            new.row.stats.note_message(last)
            if last.call_ids:
                change.append("user", [unknown_outcome(each, "the session was forked") for each in last.call_ids], None)
        made(change)


async def _view_through(source: Session, last: Message | None) -> tuple[tuple[Seed, ...], VisibleHistory]:
    old, count = source.state, last.position if last else 0
    rules, seeds = old.rules.including(last, None, results_only=False), old.seeds
    if rules.summarises(count + 1):
        # The summary describes messages that the fork never had.
        rules, seeds = rules.without_summary(count + 1), tuple(seed for seed in seeds if seed.kind != SUMMARY)
    if rules.trim_floor > count + 1:
        rules = rules.uncut()
    return seeds, await load_visible_history(source.services.queries, replace(old.row, message_count=count), rules)


def _use_settings_of(step: PastStep, state: SessionState, catalog: Catalog) -> None:
    """Makes what the step was given the fork's own, so that it follows no change of the tenant or the agent."""
    settings, now = state.settings, catalog.resolve(step.provider)
    agent_choice.link(state, step.agent, pinned=True)
    provider = step.own_provider | recorded.differences(step.attempt.config, now)
    # No key is on record. The present one is used if the step had a key for the same origin.
    if not settings.provider.get("key_origin") == step.provider.get("key_origin") == now.origin:
        state.provider_key = ""
    settings.provider = provider
    settings.system_prompt, settings.shared_tools = step.state.settings.system_prompt, []
    settings.set("toolsets", step.toolsets)
    tools = step.state.tools.values()
    approval_policies.replace_tools_of_fork(state, [tool for tool in tools if not tool.builtin])
    builtins = {tool.tool_name: tool.spec.schema for tool in tools if tool.builtin}
    state.row.stats.offers_result_read = RESULT_READ.tool_name in builtins
    settings.forked_step = {
        "message_count": step.state.row.message_count,
        "options": step.run_options,
        "agent": [settings.agent_name, settings.agent_version],
        "handoff_schemas": {name: builtins[name] for name in HANDOFF_TOOL_NAMES if name in builtins},
    }


def fork_target_exists() -> KernelError:
    return KernelError("conflict", "The session new_session_id exists already; choose another id, or delete it.")


async def _last_copied(source: Session, through_message_id: str | None) -> Message | None:
    """Returns the fork's last message. A call's results are copied with the call."""
    history = History(source)
    following = await history.after_group(await history.find(through_message_id)) if through_message_id else None
    return await history.at(following.position - 1 if following else source.state.row.message_count)


async def delete(session: Session) -> list[int]:
    """The caller holds the session lock. Children are deleted first, so a crash leaves no child without a parent.

    Returns the keys of the forks that go with the session. Another node may have them, so jobs delete them.
    """
    forks = []
    for child_id in await child_agents.child_ids(session):
        child = child_agents.child_of(session, child_id)
        async with child.lock():
            if child.state.exists:
                forks += await delete(child)
    await session.model_calls.stop(all_summaries=True)
    own_forks = await dependent_forks.of_session(session.services.database, session.state.row)
    address, names = session.address, list(session.state.tools)
    async with session.change() as change:
        loop.cancel_all(change, "the session was deleted")
        for approval in list(change.state.approvals.values()):  # So that the feed tells an inbox to drop them.
            change.set_approval(approval, "cancelled")
        change.emit(events.SESSION_DELETED({"session_id": address.session_id, "permanent": True}))
        change.state.row.last_seq = change.seq
        change.transaction.erase()
        for key in own_forks:
            change.transaction.add(jobs.ADD, f"{jobs.DELETE_SESSION}/{key}/")
        change.effects.append(WakeParent())
    for name in names:
        session.services.executors.remove_pool(PoolKey(*address, name))
    return forks + own_forks
