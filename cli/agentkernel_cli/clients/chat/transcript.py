"""Displays a session: first its stored history, then its live events."""

from collections.abc import Iterator, Sequence
from typing import Any

from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Button

from agentkernel_cli.clients.chat.entries import Answer, Foldable, Notice, Thought, ToolCard, UserMessage
from agentkernel_cli.clients.detached import detached_calls, detached_note
from agentkernel_cli.clients.notes import refusal_note, sources_note, warning_note
from agentkernel_client import Event, KernelError, Session
from agentkernel_client.types import Message, SessionState, ToolResultBlock

_PAGE = 30
_WELCOME = "Type a message and press Enter. Ctrl+J starts a new line."


class Transcript(VerticalScroll, can_focus=False):
    def __init__(self) -> None:
        super().__init__()
        self.unfolded = False
        self._cards: dict[str, ToolCard] = {}
        self._step: list[Widget] = []
        """The widgets for the model's unfinished step. A retry removes them."""
        self._results: dict[str, ToolResultBlock] = {}
        """Tool results whose calls are in a message that is not drawn yet."""
        self._undrawn_messages = 0

    async def draw(self, session: Session, state: SessionState) -> None:
        await self.remove_children()
        self._cards, self._step, self._results = {}, [], {}
        self._undrawn_messages = state["context"]["message_count"]
        await self._prepend(state["recent_messages"][::-1])
        if not state["recent_messages"]:
            await self.mount(Notice(_WELCOME).add_class("welcome"))
        if state["partial_text"]:
            (await self._writing(Answer)).write(state["partial_text"])
        self.anchor()
        # A step's results are added to the history together, so fetch the results that have arrived so far.
        pending = {call["call_id"] for call in state["pending_tools"]}
        for call_id, card in list(self._cards.items()):
            if card.state == "running" and call_id not in pending:
                try:
                    call = await session.client.tool_call_status(call_id=call_id)
                except KernelError as error:
                    if error.code != "not_found":
                        raise
                    # Imported history may have a call that this kernel never made.
                    card.settle("", True, "outcome_unknown")
                else:
                    if call["state"] == "settled":
                        card.settle(call.get("result") or "", bool(call.get("is_error")), call.get("code"))
        for detached in await detached_calls(session, state):
            await self._show_call("tool.call.detached", dict(detached))

    async def draw_earlier(self, session: Session) -> None:
        if self._undrawn_messages:
            page, last = divmod(self._undrawn_messages - 1, _PAGE)
            messages = (await session.messages(page=page, limit=_PAGE, order="asc", omit_media=True))["messages"]
            await self._prepend(messages[: last + 1])
            self._undrawn_messages = page * _PAGE
            self.release_anchor()

    async def _prepend(self, messages: Sequence[Message]) -> None:
        await self.query("#earlier").remove()
        self._undrawn_messages -= len(messages)
        entries = [entry for message in messages for entry in self._entries_of(message)]
        for call_id in self._results.keys() & self._cards.keys():
            result = self._results.pop(call_id)
            self._cards[call_id].settle(result["content"], result["is_error"])
        if self._undrawn_messages:
            label = f"Show earlier messages ({self._undrawn_messages:,})"
            entries.insert(0, Button(label, id="earlier", compact=True))
        await self.mount_all(entries, before=0 if self.children else None)

    def _entries_of(self, message: Message) -> Iterator[Widget]:
        if message["metadata"].get("output_rejected"):
            yield Notice("An answer did not fit the output schema.")
            return
        if message["metadata"].get("output_repair"):
            return
        for block in message["content"]:
            if block["type"] == "text":
                yield UserMessage(block["text"]) if message["role"] == "user" else Answer(block["text"])
            elif block["type"] == "thinking":
                if block["thinking"].strip():
                    yield self._folded_like_the_rest(Thought(block["thinking"]))
            elif block["type"] == "tool_use":
                card = self._cards[block["id"]] = ToolCard(block["name"])
                card.begin(block["input"])
                yield self._folded_like_the_rest(card)
            elif block["type"] == "tool_result":
                self._results[block["tool_use_id"]] = block
            else:
                yield Notice(f"Attached: {block['type']}.")
        texts = (block for block in message["content"] if block["type"] == "text")
        if sources := sources_note(citation for block in texts for citation in block.get("citations") or ()):
            yield Notice(sources)
        if message["metadata"].get("interrupted"):
            yield Notice("Stopped.")

    def _folded_like_the_rest(self, entry: Widget) -> Widget:
        if isinstance(entry, Foldable):
            entry.unfolded = self.unfolded
        return entry

    def toggle_details(self) -> None:
        self.unfolded = not self.unfolded
        for entry in self.query(Foldable):
            entry.unfold(self.unfolded)

    def note(self, text: str, *, is_error: bool = False) -> None:
        if self.is_attached:
            self.mount(Notice(text, is_error=is_error))

    def mark_waiting(self, call_id: str) -> None:
        if (card := self._cards.get(call_id)) and card.state == "running":
            card.state = "needs approval"
            card.changed()

    async def show(self, event: Event) -> None:
        payload = event.payload
        if event.text:
            (await self._writing(Answer)).write(event.text)
        elif event.thinking:
            (await self._writing(Thought)).write(event.thinking)
        elif event.type == "message.added":
            await self.query(".welcome").remove()
            await self.mount(
                UserMessage(payload["content"]) if payload["role"] == "user" else Answer(payload["content"])
            )
        elif event.type in ("run.retrying", "run.resumed") or (event.type == "model.step" and payload.get("rejected")):
            await self._discard_step(Widget)
        elif event.type == "model.step":
            self._step = []
            if sources := sources_note(payload.get("citations") or ()):
                self.note(sources)
        elif event.type in ("run.cancelled", "run.failed"):
            await self._discard_step(ToolCard)
        elif "call_id" in payload and "tool_name" in payload:
            await self._show_call(event.type, payload)
        if words := _notice_for(event):
            self.note(words, is_error=event.type == "run.failed" or "refusal" in payload)

    async def _show_call(self, kind: str, payload: dict[str, Any]) -> None:
        if kind == "approval.updated" and payload["mode"] == "deferred":
            return
        if (card := self._cards.get(payload["call_id"])) is None:
            card = self._cards[payload["call_id"]] = ToolCard(payload["tool_name"])
            await self.mount(self._folded_like_the_rest(card))
            if kind == "tool.input.delta":
                self._step.append(card)
        if kind == "tool.input.delta":
            card.write(payload["delta"])
        elif kind == "tool.call.request":
            # Redeeming an approval turns that call into the approved one.
            card.tool_name = payload["tool_name"]
            card.begin(payload["input"])
        elif kind == "approval.updated" and payload["status"] == "committed":
            card.begin(payload["input"], "needs approval")
        elif kind == "tool.call.detached":
            card.begin(payload["input"], "waiting")
            self.note(f"{detached_note(payload['tool_name'], payload['call_id'])}. Esc stops the run.")
        elif kind == "tool.call.progress":
            card.progress(payload["progress"])
        elif kind == "tool.call.result":
            card.settle(payload["result"], payload["is_error"], payload.get("code"))

    async def _writing(self, kind: type[Answer] | type[Thought]) -> Answer | Thought:
        if self._step and isinstance(entry := self._step[-1], kind):
            return entry
        self._step.append(new := kind())
        await self.mount(self._folded_like_the_rest(new))
        return new

    async def _discard_step(self, kind: type[Widget]) -> None:
        discarded, self._step = [entry for entry in self._step if isinstance(entry, kind)], []
        self._cards = {call_id: card for call_id, card in self._cards.items() if card not in discarded}
        await self.remove_children(discarded)


def _notice_for(event: Event) -> str:
    match event.type, event.payload:
        case "run.failed", {"code": "context_overflow"}:
            return "The conversation no longer fits the model's context. Start a new one with Ctrl+O."
        case "run.failed", {"error": error}:
            return f"{error}\nCtrl+R tries again."
        case "run.cancelled", _:
            return "Stopped."
        case "run.warning", {"message": message}:
            return warning_note(message)
        case "model.step", {"refusal": reason}:
            return refusal_note(reason)
        case "run.retrying", {"error": error, "stage": stage} if stage != "thinking":
            return f"Trying again. {error}"
        case "run.resumed", {"reason": "restart"}:
            return "The kernel restarted, and the run continues."
        case "run.paused", _:
            return "The context is full, and the run waits for it to be compacted."
        case "model.step", {"stop_reason": "max_tokens"}:
            return "The answer was cut short; raise the provider's max_tokens."
        case "session.deleted", _:
            return "Another client has deleted this session. Sending a message creates it again."
    return ""
