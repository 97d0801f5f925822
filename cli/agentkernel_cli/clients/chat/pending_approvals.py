"""What a session and all the agents below it are waiting for."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import cast

from agentkernel_cli.clients.approvals import approvals_of, children_of
from agentkernel_client import Event, Session
from agentkernel_client.types import Approval


class Family:
    """A child's approvals show only in its own events, so each child is followed too."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.waiting: dict[str, Approval] = {}
        self.titles: dict[str, str] = {}
        """Of the child agents, by session id."""
        self.working: set[str] = set()
        """The child agents that have a run."""
        self._changed = changed

    def start(self, tasks: asyncio.TaskGroup) -> None:
        """Forgets all, and from now on follows children in this group."""
        self.waiting, self.titles, self.working, self._tasks = {}, {}, set(), tasks

    def _adopt(self, child: Session) -> None:
        if child.id not in self.titles:
            self.titles[child.id] = ""
            self._tasks.create_task(self._follow(child))

    async def meet(self, member: Session) -> None:
        """Call it after taking the cursor from which `hear` is given the member's events."""
        approvals = await approvals_of(member, "committed")
        self._forget_approvals_of(member)
        self.waiting |= {each["approval_id"]: each for each in approvals}
        for child in await children_of(member):
            self._adopt(child)
        self._changed()

    def hear(self, member: Session, event: Event) -> None:
        match event.type, event.payload:
            case "approval.updated", {"status": "committed", "approval_id": approval_id}:
                self.waiting[approval_id] = cast(Approval, event.payload)
            case "approval.updated", {"approval_id": approval_id}:
                self.waiting.pop(approval_id, None)
            case "agent.updated", {"agent_id": agent_id}:
                self._adopt(member.client.session(agent_id))
            case "run.started", _ if member.id in self.titles:
                self.working.add(member.id)
            case "run.completed" | "run.cancelled" | "run.failed", _:
                self.working.discard(member.id)
            case "session.deleted", _:
                self.working.discard(member.id)
                self._forget_approvals_of(member)
            case _:
                return
        self._changed()

    def _forget_approvals_of(self, member: Session) -> None:
        self.waiting = {key: each for key, each in self.waiting.items() if each["session_id"] != member.id}

    async def _follow(self, child: Session) -> None:
        state, brief = await child.state(omit_media=True), (await child.info())["session"]
        self.titles[child.id] = brief["title"] if brief else ""
        if state["active_run"]:
            self.working.add(child.id)
        await self.meet(child)
        async with contextlib.aclosing(child.events(state["current_seq"])) as events:
            async for event in events:
                self.hear(child, event)
