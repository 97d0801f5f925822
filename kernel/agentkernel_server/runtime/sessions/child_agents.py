"""Operations that also reach a session's child agents.

The caller holds the parent's lock. Locks are always taken from parent to child, so they cannot deadlock.
"""

from dataclasses import replace

from agentkernel_server.context.seeds import PIN_PREFIX, SUMMARY, Seed
from agentkernel_server.core import loop
from agentkernel_server.core.view import context_edits
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.rows import SessionRef

_INHERITED_PREFIX = "inherited:"


async def child_ids(parent: Session) -> list[str]:
    """Returns the oldest first."""
    return await parent.services.queries.children(parent.state.row.session_key) if parent.state.exists else []


def spawned_id(parent: Session, call_id: str) -> str:
    """Returns the id of the child that this call of `agent_spawn` creates."""
    return parent.address.child_id(call_id[-12:])


def child_of(parent: Session, child_id: str) -> Session:
    """Take the child's lock before the next await, or the child may be unloaded."""
    return parent.registry.session(SessionRef(parent.address.tenant, child_id))


async def cancel_with_children(session: Session, reason: str) -> None:
    await cancel_children(session, reason)
    if session.state.runs:
        await session.stop_model_call()
        async with session.change() as change:
            loop.cancel_all(change, reason)


async def cancel_children(parent: Session, reason: str) -> None:
    """Call this before cancelling the parent, so that a crash leaves no child running under a cancelled parent."""
    for child_id in await child_ids(parent):
        child = child_of(parent, child_id)
        async with child.lock():
            await cancel_with_children(child, reason)


def inherited_seeds(parent_seeds: tuple[Seed, ...]) -> tuple[Seed, ...]:
    """Returns a child's copies of the application's seeds: all but the summary and the notes of `context_pin`.

    The prefix tells a copy from the child's own seeds, and no tool of the model's removes a seed with such an id.
    """
    return tuple(
        replace(seed, seed_id=_INHERITED_PREFIX + seed.seed_id)
        for seed in parent_seeds
        if seed.kind != SUMMARY and not (seed.kind == "pin" and seed.seed_id.startswith(PIN_PREFIX))
    )


async def pass_seeds_down(parent: Session) -> None:
    """Brings the inherited seeds of all agents below the session up to date."""
    if "agents" not in parent.state.effective.toolsets and not parent.state.row.stats.agents:
        return
    for child_id in await child_ids(parent):
        child = child_of(parent, child_id)
        async with child.lock():
            if child.state.exists:
                await update_inherited_seeds(child, parent.state.seeds)


async def update_inherited_seeds(child: Session, parent_seeds: tuple[Seed, ...]) -> None:
    """The caller holds the child's lock. The child's own seeds stay."""
    state, wanted = child.state, inherited_seeds(parent_seeds)
    present = tuple(seed for seed in state.seeds if seed.seed_id.startswith(_INHERITED_PREFIX))
    if present != wanted:
        own = tuple(seed for seed in state.seeds if not seed.seed_id.startswith(_INHERITED_PREFIX))
        async with child.change() as change:
            context_edits.replace_seeds(change, wanted + own)
            context_edits.new_version(change)
    await pass_seeds_down(child)
