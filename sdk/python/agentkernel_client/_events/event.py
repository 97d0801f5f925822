"""Events as the application receives them."""

from dataclasses import dataclass
from typing import Any

from agentkernel_client._transport.connection import Json

RUN_START_EVENTS = ("run.queued", "run.started")
RUN_END_EVENTS = ("run.completed", "run.cancelled", "run.failed")


@dataclass(slots=True)
class Event:
    """A protocol event. A tool call always has the type `tool.call.request`, whichever client runs it."""

    type: str
    payload: dict[str, Any]
    seq: int
    session_id: str
    run_id: str
    timestamp: str
    text: str = ""
    """New text of the answer. Empty for other events."""
    thinking: str = ""
    voided: str = ""
    """Text that was already streamed but has been discarded. Remove it from the end of what you display."""
    voided_thinking: str = ""


class EventDecoder:
    """Turns frames into events, and tracks which text a retry, a restart or a rejected answer discards."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._thinking: list[str] = []

    def read(self, frame: Json) -> Event:
        kind, payload = frame["event_type"], frame["payload"]
        event = Event(kind, payload, frame["event_seq"], frame["session_id"], frame["run_id"], frame["timestamp"])
        if kind == "model.delta":
            if payload["event_type"] == "text":
                event.text = payload["delta"]
                self._text.append(event.text)
            elif payload["event_type"] == "thinking":
                event.thinking = payload["delta"]
                self._thinking.append(event.thinking)
        elif kind in ("run.retrying", "run.resumed", "model.step", "run.started"):
            if kind in ("run.retrying", "run.resumed") or payload.get("rejected"):
                event.voided, event.voided_thinking = "".join(self._text), "".join(self._thinking)
            self._text, self._thinking = [], []
        elif kind == "tool.call.observed":
            event.type = "tool.call.request"
        return event
