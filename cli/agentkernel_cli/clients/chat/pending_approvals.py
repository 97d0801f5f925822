"""Tracks the pending approvals of a session and all its child agents."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import cast

from agentkernel_cli.clients.approvals import approvals_of, children_of
from agentkernel_client import Event, Session
from agentkernel_client.types import Approval


class PendingApprovals:
    """A child agent's approvals appear only in its own events, so this subscribes to every child too."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.waiting: dict[str, Approval] = {}
        self.titles: dict[str, str] = {}
        """The child agents' titles, by session id."""
        self.working: set[str] = set()
        """The session ids of the child agents that have an active run."""
        self._changed = changed

    def start(self, tasks: asyncio.TaskGroup) -> None:
        """Clears all state. From now on, child agents are followed in this task group."""
        self.waiting, self.titles, self.working, self._tasks = {}, {}, set(), tasks

    def _track_child(self, child: Session) -> None:
        if child.id not in self.titles:
            self.titles[child.id] = ""
            self._tasks.create_task(self._follow(child))

    async def load(self, session: Session) -> None:
        """Loads a session's approvals and children. First take the event cursor from which `on_event` will be fed."""
        approvals = await approvals_of(session, "committed")
        self._forget_approvals_of(session)
        self.waiting |= {each["approval_id"]: each for each in approvals}
        for child in await children_of(session):
            self._track_child(child)
        self._changed()

    def on_event(self, session: Session, event: Event) -> None:
        match event.type, event.payload:
            case "approval.updated", {"status": "committed", "approval_id": approval_id}:
                self.waiting[approval_id] = cast(Approval, event.payload)
            case "approval.updated", {"approval_id": approval_id}:
                self.waiting.pop(approval_id, None)
            case "agent.updated", {"agent_id": agent_id}:
                self._track_child(session.client.session(agent_id))
            case "run.started", _ if session.id in self.titles:
                self.working.add(session.id)
            case "run.completed" | "run.cancelled" | "run.failed", _:
                self.working.discard(session.id)
            case "session.deleted", _:
                self.working.discard(session.id)
                self._forget_approvals_of(session)
            case _:
                return
        self._changed()

    def _forget_approvals_of(self, session: Session) -> None:
        self.waiting = {key: each for key, each in self.waiting.items() if each["session_id"] != session.id}

    async def _follow(self, child: Session) -> None:
        state, brief = await child.state(omit_media=True), (await child.info())["session"]
        self.titles[child.id] = brief["title"] if brief else ""
        if state["active_run"]:
            self.working.add(child.id)
        await self.load(child)
        async with contextlib.aclosing(child.events(state["current_seq"])) as events:
            async for event in events:
                self.on_event(child, event)
