"""Announces each approval that the session or a child agent waits for, since the watcher waits with them."""

import asyncio
import contextlib

from agentkernel_cli.clients.answer import approval_note
from agentkernel_cli.clients.chat.pending_approvals import PendingApprovals
from agentkernel_cli.terminal import to_stderr
from agentkernel_client import Session


async def announce_approvals(session: Session, tasks: asyncio.TaskGroup) -> None:
    announced: set[str] = set()

    def announce() -> None:
        nonlocal announced
        for approval_id, approval in pending.waiting.items():
            if approval_id not in announced:
                to_stderr(approval_note(approval))
                to_stderr(f"Decide with `agentkernel approvals approve {approval_id}`, or `deny`.")
        announced = set(pending.waiting)

    pending = PendingApprovals(announce)
    pending.start(tasks)
    cursor = (await session.state(omit_media=True))["current_seq"]
    await pending.load(session)
    async with contextlib.aclosing(session.events(cursor)) as events:
        async for event in events:
            pending.on_event(session, event)
