"""Events as a reader gets them."""

from dataclasses import dataclass
from typing import Any

from agentkernel_client._link import Json

RUN_OPENINGS = ("run.queued", "run.started")
RUN_ENDINGS = ("run.completed", "run.cancelled", "run.failed")


@dataclass(frozen=True, slots=True)
class Event:
    """One of the protocol's events. A tool call is always `tool.call.request`, whoever runs it."""

    type: str
    payload: dict[str, Any]
    seq: int
    session_id: str
    run_id: str
    timestamp: str
    text: str = ""
    """New text of the answer; empty for any other event."""
    thinking: str = ""
    voided: str = ""
    """The end of the text so far, which is no part of the answer after all: take it off the screen."""
    voided_thinking: str = ""


class Transcript:
    """Turns frames into events, and knows which text a retry, a restart or a rejected answer voids."""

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
