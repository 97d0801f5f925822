"""What reaches from a session down to its child agents. Turns are always taken from parent to child."""

from agentkernel_server.runtime import endings
from agentkernel_server.runtime.session import Session
from agentkernel_server.store.records import Address


async def child_ids(parent: Session) -> list[str]:
    """Within a turn. Oldest first."""
    return await parent.services.queries.children(parent.state.row.session_key) if parent.state.exists else []


def child_of(parent: Session, child_id: str) -> Session:
    """Take a turn on it before the next await."""
    return parent.owner.session(Address(parent.address.tenant, child_id))


async def cancel_with_children(session: Session, reason: str) -> None:
    """Within a turn."""
    await cancel_children(session, reason)
    if session.state.runs:
        await session.halt_model()
        async with session.change() as change:
            endings.cancel_all(change, reason)


async def cancel_children(parent: Session, reason: str) -> None:
    """Before the parent's own change, so that a crash in between leaves no child running under a cancelled parent."""
    for child_id in await child_ids(parent):
        child = child_of(parent, child_id)
        async with child.turn():
            await cancel_with_children(child, reason)
