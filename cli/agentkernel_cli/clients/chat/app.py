"""The chat's screen and keys."""

import asyncio
from collections.abc import Awaitable
from typing import ClassVar

from textual import on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widgets import Button, Footer, Static

from agentkernel_cli.clients.agents.reference import AgentReference
from agentkernel_cli.clients.chat.picker import Picker
from agentkernel_cli.clients.chat.prompts import ApprovalPrompt, Composer
from agentkernel_cli.clients.chat.session_controller import SessionController
from agentkernel_cli.clients.chat.transcript import Transcript
from agentkernel_cli.clients.tools.options import NO_TOOLS, ToolOptions
from agentkernel_cli.terminal import one_line
from agentkernel_client import KernelError, Session
from agentkernel_client.types import SessionSize

_METER_CELLS = 10


class Chat(App[None]):
    CSS_PATH = "chat.tcss"
    AUTO_FOCUS = "Composer, Input"
    ENABLE_COMMAND_PALETTE = False
    # Disables tooltips, because Textual parses the tooltip of a Markdown table cell as markup.
    TOOLTIP_DELAY = 1e9
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "stop", "Stop", priority=True),
        Binding("ctrl+o", "pick", "Sessions", priority=True),
        Binding("ctrl+t", "details", "Details", priority=True),
        Binding("ctrl+q", "quit", "Quit", priority=True),
        Binding("ctrl+c", "interrupt", show=False, priority=True),
        Binding("ctrl+r", "retry", show=False, priority=True),
        Binding("ctrl+y", "decide(True)", show=False, priority=True),
        # No priority, or this key would be handled before the last characters of a quickly typed reason.
        Binding("ctrl+n", "decide(False)", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]

    def __init__(
        self, session: Session, tool_options: ToolOptions = NO_TOOLS, agent: AgentReference | None = None
    ) -> None:
        """`agent` is for the new sessions that the user opens."""
        super().__init__()
        self.failure: KernelError | None = None
        """The error that ended the chat, if any."""
        self._kernel, self._tool_options, self._agent = session.client, tool_options, agent
        self._transcript, self._prompt, self._composer = Transcript(), ApprovalPrompt(), Composer()
        self._lines = {name: Static(id=name) for name in ("title", "model", "unread", "activity", "meter")}
        self.controller = self._controller_for(session)
        self._controller_tasks: list[asyncio.Task[None]] = []
        """The current controller's task is last. Earlier tasks may still be releasing their tools."""
        self._was_connected, self._was_busy = True, False

    def compose(self) -> ComposeResult:
        yield Horizontal(self._lines["title"], self._lines["model"], id="top")
        yield self._transcript
        yield self._lines["unread"]
        yield self._prompt
        yield Horizontal(self._lines["activity"], self._lines["meter"], id="status")
        yield self._composer
        yield Footer()

    def on_mount(self) -> None:
        self._start_controller()
        self.set_interval(0.25, self._check_connection)
        self._draw_status()

    async def on_unmount(self) -> None:
        """Waits for the tools to be released. Textual would cancel a worker without waiting, so these are tasks."""
        if self._controller_tasks:
            self._controller_tasks[-1].cancel()
            await asyncio.wait(self._controller_tasks)

    def _controller_for(self, session: Session) -> SessionController:
        return SessionController(
            session, self._tool_options, self._transcript, self._draw_status, self._composer.restore_draft
        )

    def _start_controller(self) -> None:
        if self._controller_tasks:
            self._controller_tasks[-1].cancel()
        earlier = [task for task in self._controller_tasks if not task.done()]
        self._controller_tasks = [*earlier, asyncio.create_task(self._run_controller(self.controller, earlier))]

    async def _run_controller(self, controller: SessionController, earlier: list[asyncio.Task[None]]) -> None:
        try:
            if earlier:
                await asyncio.wait(earlier)
            await controller.run()
        except KernelError as error:
            self.failure = error
            self.exit(return_code=1)
        except Exception as error:
            # Raised in the app's own task, it restores the terminal and shows the traceback.
            self.call_later(_raise, error)

    def _open(self, session: Session | None) -> None:
        if session is not None and session.id != self.controller.session.id:
            for text in reversed(self.controller.unsent):
                self._composer.restore_draft(text)
            self.controller = self._controller_for(session)
            self._start_controller()
            self._draw_status()

    def _check_connection(self) -> None:
        """Polls, because the SDK has no event for a lost connection."""
        if self._kernel.is_connected != self._was_connected:
            self._draw_status()

    def _draw_status(self) -> None:
        controller = self.controller
        if not self._prompt.is_attached or not self.is_running:
            return
        self._was_connected = self._kernel.is_connected
        self._prompt.ask(list(controller.approvals.waiting.values()), controller.approvals.titles)
        lines = {
            "title": Content(
                one_line(controller.title or (controller.session.id if controller.has_history else "New session"))
            ),
            "model": Content(one_line(controller.model)),
            "unread": Content("\n".join(f"Next: {one_line(text)}" for text in controller.unread)),
            "activity": self._activity(),
            "meter": _meter(controller.size if self._kernel.is_connected else None),
        }
        for name, content in lines.items():
            if content != self._lines[name].content:
                self._lines[name].update(content)
        self._lines["unread"].display = bool(controller.unread)
        self._composer.placeholder = "Steer the model while it works" if controller.activity else "Message"
        if controller.is_busy != self._was_busy:
            self._was_busy = controller.is_busy
            self.refresh_bindings()

    def _activity(self) -> Content:
        controller = self.controller
        if not self._kernel.is_connected:
            return Content.styled("Lost the connection to the kernel. Reconnecting…", "$text-error bold")
        if controller.read_error:
            return Content.styled(one_line(controller.read_error), "$text-error")
        if controller.approvals.waiting:
            return Content.styled("Waiting for your decision", "$text-warning")
        if not controller.is_ready:
            return Content("Opening…" if self._tool_options == NO_TOOLS else "Starting tools…")
        count = len(controller.approvals.working)
        doing = [f"{controller.activity}…"] if controller.activity else []
        doing += [f"{count} child agent{'s' * (count > 1)} at work"] if count else []
        return Content.styled(" · ".join(doing), "$text-primary") if doing else Content("Ready")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if isinstance(self.screen, Picker):
            return action in ("quit", "interrupt")
        if action == "decide":
            return self._prompt.approval is not None
        return self.controller.is_busy if action == "stop" else True

    def _attempt(self, command: Awaitable[object]) -> None:
        """Runs the command in a worker, so that keys still work while the kernel is unreachable."""

        async def attempt() -> None:
            try:
                await command
            except KernelError as error:
                self._transcript.note(str(error), is_error=True)

        self.run_worker(attempt())

    def on_composer_submitted(self, event: Composer.Submitted) -> None:
        self._transcript.anchor()
        self.controller.send(event.text)

    @on(Button.Pressed, "#earlier")
    def _show_earlier(self, event: Button.Pressed) -> None:
        event.button.disabled = True
        self._composer.focus()
        self._attempt(self._transcript.draw_earlier(self.controller.session))

    def action_stop(self) -> None:
        self._attempt(self.controller.session.cancel())

    def action_retry(self) -> None:
        self._attempt(self.controller.retry())

    def action_interrupt(self) -> None:
        if selected := self.screen.get_selected_text() or self._composer.selected_text:
            self.copy_to_clipboard(selected)
            self.clear_selection()
        elif self.controller.is_busy and self._kernel.is_connected:
            self.action_stop()
        elif self._composer.text:
            self._composer.clear()
        else:
            self.exit()

    def action_pick(self) -> None:
        self.push_screen(Picker(self._kernel, self._agent), self._open)

    def action_details(self) -> None:
        self._transcript.toggle_details()

    def action_page(self, direction: int) -> None:
        """Scrolls the approval's input first, and the transcript once that input has reached its end."""
        asked = self._prompt.query_one(VerticalScroll)
        room = asked.max_scroll_y - asked.scroll_y if direction > 0 else asked.scroll_y
        pane = asked if self._prompt.display and room else self._transcript
        (pane.scroll_page_down if direction > 0 else pane.scroll_page_up)(animate=False)

    def action_decide(self, approve: bool) -> None:
        if self._prompt.approval is not None and self._prompt.is_answerable:
            self._prompt.allow_answer(False)
            # Approving keeps the draft, because only the reason for a denial is sent to the model.
            reason = "" if approve else self._composer.take().strip()
            self._attempt(self._decide(self._prompt.approval["approval_id"], approve, reason))

    async def _decide(self, approval_id: str, approve: bool, reason: str) -> None:
        try:
            decided = await self._kernel.approval_decide(approval_id=approval_id, approve=approve, reason=reason)
        except KernelError as error:
            if error.code == "not_found":
                self.controller.approvals.waiting.pop(approval_id, None)
                self._draw_status()
            self._prompt.allow_answer(True)
            raise
        is_on_a_card = (decided["session_id"], decided["mode"]) == (self.controller.session.id, "blocking")
        if not (decided["accepted"] and is_on_a_card):
            already = "" if decided["accepted"] else "already "
            self._transcript.note(f"The call of {one_line(decided['tool_name'])} was {already}{decided['status']}.")


def _raise(error: Exception) -> None:
    raise error


def _meter(size: SessionSize | None) -> Content:
    if size is None:
        return Content()
    percent = size["usage_percent"]
    full = min(round(percent * _METER_CELLS / 100), _METER_CELLS)
    colour = "$text-error" if percent >= 95 else "$text-warning" if percent >= 80 else "$text-success"
    numbers = f" {percent}% · {size['estimated_tokens']:,} of {size['window_tokens']:,}"
    return Content.assemble("Context ", ("━" * full, colour), ("━" * (_METER_CELLS - full), "$foreground 20%"), numbers)
