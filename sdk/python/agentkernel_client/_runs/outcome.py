"""Builds a run's result from its events, for when the session was deleted and `run.get` no longer finds the run."""

import json
import re

from agentkernel_client._transport.connection import Json

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)


class RunOutcome:
    def __init__(self, *, has_output: bool) -> None:
        self.report: Json | None = None
        """The fields of `run.get`'s response that a `Result` needs. Set by the run's last event."""
        self._has_output = has_output
        self._answer: Json = {"content": ""}
        self._last_step: Json = {}
        self._agent: Json = {}
        self._warnings: list[str] = []
        self._call_ids: set[str] = set()

    def record(self, frame: Json) -> None:
        payload = frame["payload"]
        match frame["event_type"]:
            case "run.started":
                self._agent = {name: payload.get(name) for name in ("agent", "agent_version")}
            case "session.updated":
                # Only a hand-off emits this event for a run. The event lacks the new agent's version.
                self._agent = {"agent": payload["session"].get("agent")}
            case "model.step":
                self._last_step = payload
            case "run.warning" if payload["message"] not in self._warnings:
                self._warnings.append(payload["message"])
            case "tool.call.result":
                self._call_ids.add(payload["call_id"])
            case "model.completed":
                self._answer = payload
            case "run.completed" | "run.cancelled" | "run.failed" as ending:
                self.report = {
                    "session_id": frame["session_id"],
                    "run_id": frame["run_id"],
                    "status": ending.removeprefix("run."),
                    "content": payload.get("partial_content", self._answer["content"]),
                    "output": _parse_json(self._answer["content"]) if self._has_output else None,
                    "stop_reason": self._last_step.get("stop_reason"),
                    "citations": self._answer.get("citations"),
                    "refusal": self._last_step.get("refusal"),
                    "warnings": self._warnings,
                    "tool_calls_made": len(self._call_ids),
                    **self._agent,
                    **payload,
                }


def _parse_json(answer: str) -> object:
    """Parses the answer as the kernel does, allowing a code fence. Returns `None` if the answer is not JSON."""
    fenced = _FENCED.fullmatch(answer.strip())
    try:
        return json.loads(fenced[1] if fenced else answer)
    except ValueError:
        return None
