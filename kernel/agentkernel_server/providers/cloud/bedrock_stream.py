"""Reads Bedrock's response: the events of Anthropic Messages, each in a frame of an AWS event stream."""

import base64
from typing import Any, cast

from botocore.eventstream import EventStreamBuffer, ParserError

from agentkernel_server.providers.apis.anthropic_stream import MessagesReader
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.response.sse import read_leniently


class BedrockReader(MessagesReader):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._frames = EventStreamBuffer()
        self._is_framed: bool | None = None

    def feed(self, data: bytes) -> None:
        if self._is_framed is None:
            # A frame starts with the high byte of its length. A gateway may send server-sent events or a page instead.
            self._is_framed = data[0] <= 1
        if not self._is_framed:
            super().feed(data)
            return
        self._frames.add_data(data)
        while not self.ended and (event := self._next_event()):
            super().feed(b"data: %s\n\n" % event.replace(b"\n", b" ").replace(b"\r", b" "))

    def _next_event(self) -> bytes | None:
        try:
            for frame in self._frames:
                headers = cast("dict[str, Any]", frame.headers)  # The stubs have the wrong type.
                if headers.get(":message-type") in ("exception", "error"):
                    raise _error(headers, frame.payload)
                if headers.get(":event-type") == "chunk":
                    return base64.b64decode(read_leniently(frame.payload)["bytes"], validate=True) or b"{}"
        except (ParserError, LookupError, TypeError, ValueError):
            raise AttemptError("transient", "its stream holds a damaged frame") from None
        return None


def _error(headers: dict[str, Any], payload: bytes) -> AttemptError:
    kind = str(headers.get(":exception-type") or headers.get(":error-code"))
    try:
        detail = read_leniently(payload)
    except ValueError:
        detail = headers.get(":error-message") or payload.decode(errors="replace")
    # The other exceptions are throttling, timeouts and faults of the service, which are worth a retry.
    status = {"validationexception": 400, "accessdeniedexception": 403}.get(kind.lower(), 200)
    return classify({"detail": detail, "type": kind}, status)
