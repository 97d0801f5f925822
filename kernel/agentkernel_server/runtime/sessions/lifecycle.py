"""Forking and deleting a session."""

import copy
from collections.abc import Callable
from dataclasses import replace

from agentkernel_server.context.seeds import SUMMARY
from agentkernel_server.core import endings
from agentkernel_server.core.change import Change, note_last_message
from agentkernel_server.core.state.tool_call import PoolKey, unknown_outcome
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.runtime.sessions import child_agents
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.runtime.sessions.loading import load_visible_history
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.runtime.tools import approval_policies


async def fork(
    source: Session, target: Session, through_message_id: str | None, made: Callable[[Change], None], *, by_admin: bool
) -> None:
    """Within a turn on both. `made` may add to the target's first change."""
    old, new = source.state, target.state
    if not old.exists:
        raise KernelError("not_found", "There is no session source_session_id; session.list gives the ids.")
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
    window = await load_visible_history(queries, replace(old.row, message_count=count), rules)
    size = await queries.messages_size(old.row.session_key, count)

    new.settings = replace(copy.deepcopy(old.settings), pause_at=0, forked_from=old.session_id, agent=None)
    new.tools, new.kept_policies = await approval_policies.for_fork(source, by_admin=by_admin)
    new.provider_key, new.seeds, new.visible = old.provider_key, seeds, window
    new.row.figures = {"anchor": old.row.figures.get("anchor")}
    async with target.change() as change:
        change.transaction.copy_messages(old.row.session_key, count, size)
        change.save_copied_parts()
        approval_policies.save_kept(change)
        if last is not None:
            note_last_message(new.row.figures, last)
            if last.call_ids:
                change.append("user", [unknown_outcome(each, "the session was forked") for each in last.call_ids], None)
        made(change)


def fork_target_exists() -> KernelError:
    return KernelError("conflict", "The session new_session_id exists already; choose another id, or delete it.")


async def _last_copied(source: Session, through_message_id: str | None) -> Message | None:
    """A call's results are copied with it."""
    history = History(source)
    following = await history.after_group(await history.find(through_message_id)) if through_message_id else None
    return await history.at(following.position - 1 if following else source.state.row.message_count)


async def delete(session: Session) -> None:
    """Within a turn. Child agents go first, so that a crash leaves none without its parent."""
    for child_id in await child_agents.child_ids(session):
        child = child_agents.child_of(session, child_id)
        async with child.lock():
            if child.state.exists:
                await delete(child)
    await session.halt_model()
    address, names = session.address, list(session.state.tools)
    async with session.change() as change:
        endings.cancel_all(change, "the session was deleted")
        change.emit("session.deleted", {"session_id": address.session_id, "permanent": True})
        change.state.row.last_seq = change.seq
        change.transaction.erase()
    for name in names:
        session.services.executors.disband(PoolKey(*address, name))
