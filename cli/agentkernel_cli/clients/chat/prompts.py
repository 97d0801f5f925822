"""The input widgets: the message box, and the approval prompt above it."""

from dataclasses import dataclass

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.message import Message
from textual.timer import Timer
from textual.widgets import Button, Static, TextArea

from agentkernel_cli.terminal import exact, input_lines, one_line, readable
from agentkernel_client.types import Approval

# A key or a click that was meant for the last question must not answer the next.
_READING_SECONDS = 0.5


class Composer(TextArea):
    @dataclass
    class Submitted(Message):
        text: str

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False)

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            if self.text.strip():
                self.post_message(self.Submitted(self.take()))
        elif event.key in ("ctrl+j", "shift+enter"):
            self.insert("\n")
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.text = readable(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def take(self) -> str:
        text = self.text
        self.clear()
        return text

    def restore_draft(self, text: str) -> None:
        self.insert(f"{text}\n" if self.text else text, (0, 0))


class ApprovalPrompt(Vertical):
    """Never takes the focus, so that typing cannot answer the prompt by accident."""

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self.approval: Approval | None = None
        self.is_answerable = False
        self._reading: Timer | None = None

    def compose(self) -> ComposeResult:
        yield Static(id="question")
        with VerticalScroll():
            yield Static(id="input")
        with Horizontal():
            yield Button("Approve ^y", "success", id="approve", compact=True, action="app.decide(True)")
            yield Button("Deny ^n", "error", id="deny", compact=True, action="app.decide(False)")
            yield Static("To give a reason for denying, type it first.", id="hint")

    def ask(self, waiting: list[Approval], agents: dict[str, str]) -> None:
        approval = waiting[0] if waiting else None
        self.display = approval is not None
        self.border_title = "Approval needed" + (f" (1 of {len(waiting)})" if len(waiting) > 1 else "")
        earlier, self.approval = self.approval, approval
        if approval is None:
            self.is_answerable = False
        elif earlier is None or earlier["approval_id"] != approval["approval_id"]:
            self._draw(approval, agents.get(approval["session_id"]))
            self.allow_answer(False)
            self._reading = self.set_timer(_READING_SECONDS, lambda: self.allow_answer(True))

    def allow_answer(self, allowed: bool) -> None:
        if self._reading is not None:
            self._reading.stop()
        self.is_answerable = allowed
        for button in self.query(Button):
            button.disabled, button.can_focus = not allowed, False

    def _draw(self, approval: Approval, agent: str | None) -> None:
        who = "The model" if agent is None else f"The child agent “{one_line(agent)}”"
        question = Content.assemble(f"{who} wants to call ", (exact(approval["tool_name"]), "bold"))
        if approval["reason"]:
            question += Content(f". Its reason: {one_line(approval['reason'])}")
        self.query_one("#question", Static).update(question)
        self.query_one("#input", Static).update(Content("\n".join(input_lines(approval["input"])) or "(no input)"))
        self.query_one(VerticalScroll).scroll_home(animate=False)

    def on_mount(self) -> None:
        self.watch(self.query_one(VerticalScroll), "show_vertical_scrollbar", self._warn_of_more)

    def _warn_of_more(self, is_cut: bool) -> None:
        self.border_subtitle = "There is more input: PgDn shows it" if is_cut else ""
