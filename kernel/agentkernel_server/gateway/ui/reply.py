"""Turns the events of one run into the updates that both protocols send. It does no I/O."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from agentkernel_protocol.base import Json


def step_id_of(run_id: str, number: int) -> str:
    """A step has one id in the stream and in history, since a stored message's id is unknown until the step ends."""
    return f"{run_id}-{number}"


@dataclass(slots=True)
class Call:
    call_id: str
    tool_name: str
    input: Json = field(default_factory=dict)
    """Empty if the token may not see it."""
    is_external: bool = False
    approval: Json | None = None
    is_settled: bool = False
    result: str | None = None
    """None if the token may not see it."""
    is_error: bool = False

    @property
    def needs_approval(self) -> bool:
        return self.approval is not None and self.approval["status"] == "committed"

    @property
    def was_approved(self) -> bool:
        return self.approval is not None and self.approval["status"] == "approved"

    @property
    def was_denied(self) -> bool:
        return self.approval is not None and self.approval["status"] == "denied"

    @property
    def error_text(self) -> str:
        return self.result or ("The call was denied." if self.was_denied else "The tool failed.")


@dataclass(slots=True)
class Delta:
    kind: Literal["text", "thinking"]
    text: str
    step_id: str


@dataclass(slots=True)
class InputDelta:
    call_id: str
    tool_name: str
    text: str


@dataclass(slots=True)
class Retracted:
    """The deltas since the last `StepEnded` are void."""


@dataclass(slots=True)
class StepEnded:
    """A model call has ended. Its tool calls follow."""

    step_id: str
    citations: list[Json]


@dataclass(slots=True)
class CallStarted:
    call: Call


@dataclass(slots=True)
class CallSettled:
    call: Call


@dataclass(slots=True)
class WaitingForPage:
    """The run can go on only when the page has answered these calls, or decided their approvals."""

    calls: list[Call]


@dataclass(slots=True)
class Ended:
    stop_reason: str
    """The model's, or `cancelled`."""


@dataclass(slots=True)
class Failed:
    code: str
    message: str


Update = Delta | InputDelta | Retracted | StepEnded | CallStarted | CallSettled | WaitingForPage | Ended | Failed


class Reply:
    def __init__(self, run_id: str, *, can_approve: bool) -> None:
        self.run_id = run_id
        self.calls: dict[str, Call] = {}
        """The calls of the latest step."""
        self.unknown_outcomes: list[str] = []
        """The ids of the run's external calls that ended with no result."""
        self.has_ended = False
        self._can_approve = can_approve
        self._has_deltas = False
        self._stop_reason = ""
        self._step = 1

    @property
    def waiting(self) -> list[Call]:
        """The calls that the page can answer or approve."""
        unsettled = (call for call in self.calls.values() if not call.is_settled)
        return [call for call in unsettled if (self._can_approve if call.needs_approval else call.is_external)]

    def read(self, event: Json) -> Iterator[Update]:
        name, payload = event["event_type"], event["payload"]
        if name == "session.deleted" and not self.has_ended:
            self.has_ended = True
            yield Failed("not_found", "The conversation was deleted.")
        if event["run_id"] != self.run_id or self.has_ended:
            return
        match name:
            case "model.delta":
                self._has_deltas = True
                yield Delta(payload["event_type"], payload["delta"], step_id_of(self.run_id, self._step))
            case "tool.input.delta":
                self._has_deltas = True
                yield InputDelta(payload["call_id"], payload["tool_name"], payload["delta"])
            case "run.retrying" | "run.resumed":
                yield from self._retract()
            case "model.step" if payload.get("rejected"):
                yield from self._retract()
            case "model.step":
                self.calls, self._has_deltas, self._stop_reason = {}, False, payload["stop_reason"]
                yield StepEnded(step_id_of(self.run_id, self._step), payload.get("citations") or [])
                self._step += 1
            case "tool.call.observed" | "tool.call.detached" | "tool.call.result":
                yield from self._on_call(name, payload)
            case "approval.updated" if payload["mode"] == "blocking":
                yield from self._on_call(name, payload)
            case "run.completed" | "run.cancelled":
                self.has_ended = True
                yield Ended(self._stop_reason if name == "run.completed" else "cancelled")
            case "run.failed":
                self.has_ended = True
                yield from self._retract()
                yield Failed(payload["code"], payload["error"])

    def _retract(self) -> Iterator[Update]:
        if self._has_deltas:
            self._has_deltas = False
            yield Retracted()

    def _on_call(self, name: str, payload: Json) -> Iterator[Update]:
        is_new = payload["call_id"] not in self.calls
        call = self.calls.setdefault(payload["call_id"], Call(payload["call_id"], payload["tool_name"]))
        call.input = payload.get("input", call.input)
        call.is_external |= bool(payload.get("external"))
        if name == "approval.updated":
            call.approval = payload
        if is_new:
            yield CallStarted(call)
        if name == "tool.call.result":
            call.is_settled, call.result, call.is_error = True, payload.get("result"), payload["is_error"]
            if call.is_external and payload.get("code") == "outcome_unknown":
                self.unknown_outcomes.append(call.call_id)
            yield CallSettled(call)
