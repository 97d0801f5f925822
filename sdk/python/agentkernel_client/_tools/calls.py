"""The call that a handler receives, and the results that it can return."""

import base64
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentkernel_client._json import to_json_value


@dataclass(frozen=True, slots=True)
class Detached:
    """What `ToolCall.detach` returns."""

    timeout_ms: int


@dataclass(slots=True, kw_only=True)
class ToolCall:
    """The current call. To receive it, annotate a handler's parameter with this class. The model does not see it."""

    call_id: str
    """The same in every delivery of this call. Use it as an idempotency key for the tool's side effects."""
    tool_name: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    session_id: str = ""
    run_id: str = ""
    attempt: int = 1
    run_metadata: dict[str, Any] = field(default_factory=dict)
    session_metadata: dict[str, Any] = field(default_factory=dict)
    traceparent: str = ""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set when the kernel no longer waits for the result. An async handler is also cancelled; a sync one must check."""
    _report: Callable[[Any], object] | None = field(default=None, repr=False)
    _detached: Detached | None = field(default=None, repr=False)

    def progress(self, value: Any = None) -> None:
        """Sends a progress event and restarts `timeout_ms`. Never blocks, and is safe to call from any thread."""
        if self._report is not None:
            self._report(value)

    def detach(self, *, timeout_ms: int | None = 0) -> Detached:
        """Return this to end the handler and leave the call open, until any client gives its result to `answer`.

        After `timeout_ms` the call's outcome is unknown. With 0 or None, the call waits until its run ends.
        """
        if timeout_ms is not None and (not isinstance(timeout_ms, int) or timeout_ms < 0):
            raise ValueError(f"timeout_ms is {timeout_ms!r}; give a whole number of milliseconds, or 0 for no limit.")
        self._detached = Detached(timeout_ms or 0)
        return self._detached


@dataclass(frozen=True, slots=True)
class ToolResult:
    """Return this to include images or a custom error. Any other return value is used as the content."""

    content: Any = ""
    images: Sequence[bytes | str] = ()
    """Each image is a file's bytes, a data URL or base64."""
    is_error: bool = False


def result_payload(value: Any) -> dict[str, Any]:
    """The result is sent as text, so that integers of any size reach the model exactly."""
    result = value if isinstance(value, ToolResult) else ToolResult(value)
    text = result.content
    if not isinstance(text, str):
        text = json.dumps(to_json_value(text), ensure_ascii=False, separators=(",", ":"))
    return {"result": text, "images": encode_media(result.images, "image"), "is_error": result.is_error}


def encode_media(files: Sequence[bytes | str], noun: str) -> list[str]:
    if isinstance(files, bytes | str):
        raise TypeError(f"{noun}s is a list; put the one {noun} in brackets.")
    return [each if isinstance(each, str) else base64.b64encode(each).decode() for each in files]
