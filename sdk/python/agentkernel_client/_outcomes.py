"""How a run ended, from its events alone. The kernel forgets a run when its session is deleted."""

import json
import re

from agentkernel_client._link import Json

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)


class Outcome:
    def __init__(self, *, has_output: bool) -> None:
        self.report: Json | None = None
        """What a `Result` needs of `run.get`'s answer, once the run's last event is noted."""
        self._has_output = has_output
        self._content = ""
        self._stop_reason: str | None = None
        self._call_ids: set[str] = set()

    def note(self, frame: Json) -> None:
        payload = frame["payload"]
        match frame["event_type"]:
            case "model.step":
                self._stop_reason = payload["stop_reason"]
            case "tool.call.result":
                self._call_ids.add(payload["call_id"])
            case "model.completed":
                self._content = payload["content"]
            case "run.completed" | "run.cancelled" | "run.failed" as ending:
                self.report = {
                    "session_id": frame["session_id"],
                    "run_id": frame["run_id"],
                    "status": ending.removeprefix("run."),
                    "content": payload.get("partial_content", self._content),
                    "output": _json_in(self._content) if self._has_output else None,
                    "stop_reason": self._stop_reason,
                    "tool_calls_made": len(self._call_ids),
                    **payload,
                }


def _json_in(answer: str) -> object:
    """As the kernel reads it, which allows a code fence. A run that was not completed has none."""
    fenced = _FENCED.fullmatch(answer.strip())
    try:
        return json.loads(fenced[1] if fenced else answer)
    except ValueError:
        return None
