"""Forking and deleting a session."""

from collections.abc import Callable
from dataclasses import replace

from agentkernel_protocol import typed_events as events
from agentkernel_server.context.seeds import SUMMARY
from agentkernel_server.core import loop
from agentkernel_server.core.change import Change
from agentkernel_server.core.effects import WakeParent
from agentkernel_server.core.state.tool_call import PoolKey, unknown_outcome
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.sessions import child_agents
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.runtime.sessions.loading import load_visible_history
from agentkernel_server.runtime.sessions.session import Session


async def fork(
    source: Session, target: Session, through_message_id: str | None, made: Callable[[Change], None], *, by_admin: bool
) -> None:
    """The caller holds both sessions' locks. `made` may add to the target's first change."""
    old, new = source.state, target.state
    if not old.exists:
        raise KernelError("not_found", "There is no session source_session_id; session.list returns the ids.")
    if new.exists:
        raise fork_target_exists()
    last = await _last_copied(source, through_message_id)
    count = last.position if last else 0
    rules, seeds = old.rules.including(last, None, results_only=False), old.seeds
    if rules.summarises(count + 1):
        # The summary describes messages that the fork never had.
        rules, seeds = rules.without_summary(count + 1), tuple(seed for seed in seeds if seed.kind != SUMMARY)
    if rules.trim_floor > count + 1:
        rules = rules.uncut()
    queries = source.services.queries
    visible = await load_visible_history(queries, replace(old.row, message_count=count), rules)
    size = await queries.messages_size(old.row.session_key, count)

    new.settings = replace(old.settings.copy_for("fork"), forked_from=old.session_id)
    await approval_policies.copy_to_fork(old, new, source.services, by_admin=by_admin)
    new.provider_key, new.seeds, new.visible = old.provider_key, seeds, visible
    new.row.stats.anchor = old.row.stats.anchor
    new.row.stats.offers_result_read = old.row.stats.offers_result_read
    new.row.stats.tails_removed_through = min(old.row.stats.tails_removed_through, count)
    async with target.change() as change:
        change.transaction.copy_messages(old.row.session_key, count, size)
        change.save_copied_parts()
        if last is not None:
            new.row.stats.note_message(last)
            if last.call_ids:
                change.append("user", [unknown_outcome(each, "the session was forked") for each in last.call_ids], None)
        made(change)


def fork_target_exists() -> KernelError:
    return KernelError("conflict", "The session new_session_id exists already; choose another id, or delete it.")


async def _last_copied(source: Session, through_message_id: str | None) -> Message | None:
    """Returns the fork's last message. A call's results are copied with the call."""
    history = History(source)
    following = await history.after_group(await history.find(through_message_id)) if through_message_id else None
    return await history.at(following.position - 1 if following else source.state.row.message_count)


async def delete(session: Session) -> None:
    """The caller holds the session lock. Children are deleted first, so a crash leaves no child without a parent."""
    for child_id in await child_agents.child_ids(session):
        child = child_agents.child_of(session, child_id)
        async with child.lock():
            if child.state.exists:
                await delete(child)
    await session.stop_model_call()
    address, names = session.address, list(session.state.tools)
    async with session.change() as change:
        loop.cancel_all(change, "the session was deleted")
        change.emit(events.SESSION_DELETED({"session_id": address.session_id, "permanent": True}))
        change.state.row.last_seq = change.seq
        change.transaction.erase()
        change.effects.append(WakeParent())
    for name in names:
        session.services.executors.remove_pool(PoolKey(*address, name))
