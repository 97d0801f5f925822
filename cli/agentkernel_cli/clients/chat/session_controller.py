"""Connects the chat to one session: follows its events, serves its tools, and sends messages in order."""

import asyncio
import contextlib
from collections.abc import Callable

from agentkernel_cli.clients.agents.reference import warn_of_own_settings
from agentkernel_cli.clients.chat.pending_approvals import PendingApprovals
from agentkernel_cli.clients.chat.transcript import Transcript
from agentkernel_cli.clients.tools.options import NO_TOOLS, ToolOptions, session_tools
from agentkernel_client import Event, KernelError, Session
from agentkernel_client.types import SessionSize

_TITLE_LENGTH = 80
_STOP_SECONDS = 5
# Textual lays out every entry on each change, so a longer transcript is redrawn with only its newest messages.
_MAX_ENTRIES = 300
_FATAL_CODES = ("unauthorized", "forbidden", "closed", "internal")
_PHASES = {"model": "Working", "waiting": "Running tools", "paused": "Paused"}
_ACTIVITIES = {
    **dict.fromkeys(("run.started", "run.resumed", "model.delta"), "Working"),
    **dict.fromkeys(("run.completed", "run.cancelled", "run.failed", "session.deleted"), ""),
    "tool.call.request": "Running tools",
    "run.retrying": "Trying again",
    "run.paused": "Paused",
}


class SessionController:
    def __init__(
        self,
        session: Session,
        tool_options: ToolOptions,
        transcript: Transcript,
        changed: Callable[[], None],
        restore_draft: Callable[[str], None],
    ) -> None:
        self.session = session
        self.title = self.model = ""
        self.size: SessionSize | None = None
        self.activity = ""
        """What the run is doing; empty if there is no active run."""
        self.is_ready = False
        self.read_error = ""
        """Why the session cannot be read now; empty if it can."""
        self.approvals = PendingApprovals(changed)
        self.unsent: list[str] = []
        self.unread: list[str] = []
        """Messages typed here that are not in the history yet. A steering message waits for the model's next step."""
        self._tool_options = tool_options
        self._transcript = transcript
        self._changed = changed
        self._restore_draft = restore_draft
        self._has_sent = False
        self._drawn, self._typed, self._outdated = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def has_history(self) -> bool:
        return bool(self._has_sent or (self.size and self.size["message_count"]))

    @property
    def is_busy(self) -> bool:
        return bool(self.activity or self.approvals.working)

    def send(self, text: str) -> None:
        self.unsent.append(text)
        self.unread.append(text)
        self._typed.set()
        self._changed()

    async def retry(self) -> None:
        await self.session.call("session.retry", {"wait": False})
        self._has_sent = True

    async def run(self) -> None:
        """Runs until cancelled. Raises a `KernelError` only if retrying cannot help."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_following())
                tasks.create_task(self._serve())
        except* KernelError as errors:
            raise errors.exceptions[0] from None

    async def _serve(self) -> None:
        await self._drawn.wait()
        await warn_of_own_settings(self.session, self._transcript.note)
        async with session_tools(self.session, self._tool_options, self._transcript.note):
            self.is_ready = True
            self._outdated.set()
            try:
                while await self._typed.wait():
                    self._typed.clear()
                    while self.unsent:
                        await self._send_next()
            finally:
                await self._cancel_run_using_our_tools()

    async def _send_next(self) -> None:
        text = self.unsent[0]
        try:
            if not (self.has_history or self.title):
                await self.session.update(title=" ".join(text.split())[:_TITLE_LENGTH])
            await self.session.call("session.send", {"message": text, "if_busy": "steer", "wait": False})
            self._has_sent = True
        except KernelError as error:
            self._transcript.note(f"Your message was not sent. {error}", is_error=True)
            self._mark_read(text)
            self._restore_draft(text)
        del self.unsent[0]
        self._changed()

    async def _cancel_run_using_our_tools(self) -> None:
        if self._has_sent and self._tool_options != NO_TOOLS and self.session.client.is_connected:
            with contextlib.suppress(KernelError, TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    await self.session.cancel()
                    self.activity = ""

    async def _keep_following(self) -> None:
        """The SDK reconnects by itself. After a very long outage, or if the kernel lost its data, this reloads all."""
        while True:
            try:
                async with asyncio.TaskGroup() as tasks:
                    self.approvals.start(tasks)
                    tasks.create_task(self._keep_details_fresh())
                    await self._follow()
            except* KernelError as errors:
                error = errors.exceptions[0]
                assert isinstance(error, KernelError)
                if error.code in _FATAL_CODES:
                    raise error from None
                self.read_error = "" if error.code == "unreachable" else str(error)
                self._changed()
            await asyncio.sleep(1)

    async def _follow(self) -> None:
        while True:
            state = await self.session.state(omit_media=True)
            await self._transcript.draw(self.session, state)
            self.activity = _PHASES.get(run["phase"], "Working") if (run := state["active_run"]) else ""
            self.unread, self.read_error = list(self.unsent), ""
            await self._refresh_details()
            await self.approvals.load(self.session)
            for approval in self.approvals.waiting.values():
                self._transcript.mark_waiting(approval["call_id"])
            self._drawn.set()
            async with contextlib.aclosing(self.session.events(state["current_seq"])) as events:
                async for event in events:
                    await self._transcript.show(event)
                    self._on_event(event)
                    if event.type == "run.started" and len(self._transcript.children) > _MAX_ENTRIES:
                        break

    def _on_event(self, event: Event) -> None:
        self.approvals.on_event(self.session, event)
        if event.type == "message.added":
            self._mark_read(event.payload["content"])
        if not event.type.endswith((".delta", ".progress")):
            self._outdated.set()
        if (activity := _ACTIVITIES.get(event.type, self.activity)) != self.activity:
            self.activity = activity
            self._changed()

    def _mark_read(self, text: str) -> None:
        if text in self.unread:
            self.unread.remove(text)
            self._changed()

    async def _keep_details_fresh(self) -> None:
        while await self._outdated.wait():
            self._outdated.clear()
            await self._refresh_details()

    async def _refresh_details(self) -> None:
        info = await self.session.info()
        self.title = info["session"]["title"] if info["session"] else ""
        if self.session.agent not in (None, info["handed_off_from"] or info["agent"]):
            # The next message sets the agent, so the session's present model is not the one that will answer.
            self.model = self.session.agent or ""
        else:
            self.model = " · ".join(filter(None, (info["agent"], info["settings"]["provider"]["model"]["value"])))
        self.size = await self.session.get()
        self._changed()
