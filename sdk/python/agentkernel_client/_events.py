"""Events as the application receives them."""

from dataclasses import dataclass
from typing import Any

from agentkernel_client._connection import Json

RUN_START_EVENTS = ("run.queued", "run.started")
RUN_END_EVENTS = ("run.completed", "run.cancelled", "run.failed")


@dataclass(frozen=True, slots=True)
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
        self._step: dict[str, list[str]] = {"text": [], "thinking": []}

    def read(self, frame: Json) -> Event:
        kind, payload = frame["event_type"], frame["payload"]
        extra = {}
        if kind == "model.delta" and (pieces := self._step.get(payload["event_type"])) is not None:
            pieces.append(payload["delta"])
            extra = {payload["event_type"]: payload["delta"]}
        elif kind in ("run.retrying", "run.resumed", "model.step", "run.started"):
            if kind in ("run.retrying", "run.resumed") or payload.get("rejected"):
                extra = {"voided": "".join(self._step["text"]), "voided_thinking": "".join(self._step["thinking"])}
            self._step = {"text": [], "thinking": []}
        elif kind == "tool.call.observed":
            kind = "tool.call.request"
        where = (frame["event_seq"], frame["session_id"], frame["run_id"], frame["timestamp"])
        return Event(kind, payload, *where, **extra)
