"""The base class that reads one API's response stream."""

from abc import ABC, abstractmethod
from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.response.sse import DONE, SseParser

CONTENT_FILTER = "The provider's content filter stopped the reply."
_EVENTS_WITH_IDS = 3
"""Azure sends a filter's results first, and Anthropic may send a ping."""


class Reader(ABC):
    """Parses one response, with no I/O. Its methods raise AttemptError."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self.builder = builder
        self.complete = False
        """The whole reply has arrived, though its usage may follow."""
        self.ended = False
        """The rest of the stream can be ignored."""
        self._parser = SseParser(builder.limit.max_event_bytes)
        self._events_to_identify = _EVENTS_WITH_IDS

    @property
    def has_final_usage(self) -> bool:
        """Whether the usage that has been read, if any, covers the whole request."""
        return self.complete

    @abstractmethod
    def event(self, event: Json) -> None: ...

    def done(self) -> None:
        """Handles `[DONE]`, which ends the stream. It proves that the reply is complete only in Chat Completions."""
        self.ended = True

    def feed(self, data: bytes) -> None:
        reads = self.builder.reads
        reads.append(data)
        if documents := self._parser.feed(data):
            self._handle(documents)
            del reads[:-1]  # The next event may have begun in this read.
        elif self._parser.is_between_events:
            reads.clear()

    def close(self) -> None:
        if not self.ended:
            # Only usage follows a complete reply, so a cut there is not an error.
            rest = self._parser.close()
            self._handle(
                [item for item in rest if not (self.complete and isinstance(item, AttemptError) and item.retry)]
            )
        if not self.complete:
            raise AttemptError("transient", "its stream ended before the reply did")

    def _handle(self, documents: list[Any]) -> None:
        self.builder.lenient |= self._parser.lenient
        if self._events_to_identify:
            self._identify(documents[: self._events_to_identify])
        try:
            for document in documents:
                if self.ended:
                    return
                if type(document) is dict:
                    if document.get("error"):
                        raise classify(document)
                    self.event(document)
                elif document is DONE:
                    self.done()
                elif isinstance(document, AttemptError):
                    raise document
                elif isinstance(document, list):
                    self._handle([item for item in document if isinstance(item, dict)])
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise AttemptError("transient", "its stream has an event that this API does not define") from error

    def _identify(self, events: list[Any]) -> None:
        builder = self.builder
        self._events_to_identify -= len(events)
        for event in events:
            for place in (event.get("response"), event.get("message"), event) if type(event) is dict else ():
                if type(place) is not dict:
                    continue
                if not builder.response_id and type(place.get("id")) is str:
                    builder.response_id = place["id"]
                if not builder.response_model and type(place.get("model")) is str:
                    builder.response_model = place["model"]
            if builder.response_id and builder.response_model:
                self._events_to_identify = 0
                return
