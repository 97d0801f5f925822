"""The base class that reads one API's response stream."""

from abc import ABC, abstractmethod
from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.response.sse import DONE, SseParser


class Reader(ABC):
    """Parses one response, with no I/O. Its methods raise Failure."""

    def __init__(self, draft: ReplyBuilder) -> None:
        self.draft = draft
        self.whole = False
        """The reply is all here, though its usage may follow."""
        self.ended = False
        """Nothing more is wanted."""
        self._framer = SseParser(draft.limit.max_event_bytes)

    @abstractmethod
    def event(self, event: Json) -> None: ...

    def done(self) -> None:
        """`[DONE]` was read. It ends the stream, but proves a whole reply in only one API."""
        self.ended = True

    def feed(self, read: bytes) -> None:
        self._take(self._framer.feed(read))

    def close(self) -> None:
        if not self.ended:
            # What follows a whole reply is only its usage, so it is no loss if that is cut.
            rest = self._framer.close()
            self._take([item for item in rest if not (self.whole and isinstance(item, AttemptError) and item.retry)])
        if not self.whole:
            raise AttemptError("transient", "its stream ended before the reply did")

    def _take(self, documents: list[Any]) -> None:
        self.draft.lenient |= self._framer.lenient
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
                    self._take([item for item in document if isinstance(item, dict)])
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise AttemptError(
                "transient", "its stream holds an event of a shape that this protocol has not"
            ) from error
