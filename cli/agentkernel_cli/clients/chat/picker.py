"""The session picker."""

from datetime import datetime
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from agentkernel_cli.clients.agents.reference import AgentReference
from agentkernel_cli.terminal import one_line
from agentkernel_client import Client, KernelError, Session
from agentkernel_client.types import SessionSummary

_MAX_SESSIONS = 100


class Picker(ModalScreen[Session]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
    ]

    def __init__(self, kernel: Client, agent: AgentReference | None) -> None:
        super().__init__()
        self._kernel, self._agent = kernel, agent

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title, box.border_subtitle = "Sessions", "Enter opens, Esc closes"
            yield Input(placeholder="Search titles and ids", compact=True)
            yield OptionList(compact=True)

    def on_mount(self) -> None:
        self.query_one(OptionList).can_focus = False
        self._search("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._search(event.value.strip())

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).action_select()

    def action_move(self, by: int) -> None:
        listing = self.query_one(OptionList)
        (listing.action_cursor_down if by > 0 else listing.action_cursor_up)()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if self._agent and event.option_id is None:
            self.dismiss(self._agent.session(self._kernel))
        else:
            self.dismiss(self._kernel.session(event.option_id))

    @work(exclusive=True)
    async def _search(self, query: str) -> None:
        listing = self.query_one(OptionList).clear_options()
        if not query:
            listing.add_option(Option(Content.styled("New session", "bold"))).highlighted = 0
        try:
            page = await self._kernel.session_list(limit=_MAX_SESSIONS, query=query)
        except KernelError as error:
            listing.add_option(Option(Content(one_line(str(error))), disabled=True))
            return
        # One run can make fifty child agents, which would bury the conversations.
        found = [
            each for each in page["sessions"] if query or (each["message_count"] and not each["parent_session_id"])
        ]
        listing.add_options([Option(_described(each), each["session_id"]) for each in found])
        if page["total"] > len(page["sessions"]):
            listing.add_option(Option("There are older sessions; search to find them.", disabled=True))
        if query and found:
            listing.highlighted = 0
        elif query:
            listing.add_option(Option("No session matches.", disabled=True))


def _described(session: SessionSummary) -> Content:
    when, count = datetime.fromisoformat(session["updated_at"]).astimezone(), session["message_count"]
    facts = [f"{when:%d %b %H:%M}", f"{count:,} message{'s' * (count != 1)}"]
    facts += ["child agent"] if session["parent_session_id"] else []
    title, about = one_line(session["title"] or session["session_id"]), " · ".join([*facts, session["summary"]])
    return Content.assemble((title, "bold"), "\n  ", (one_line(about), "dim"))
