"""One command in hand, and its one response."""

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any

import orjson
import structlog

from agentkernel_protocol.base import Json
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.gateway.parsing import RequestId
from agentkernel_server.runtime.change import Change
from agentkernel_server.runtime.session import Session
from agentkernel_server.store.records import DEFAULT_TENANT, Address

if TYPE_CHECKING:
    from agentkernel_server.gateway.connection import Connection

log = structlog.get_logger()


def response(request_id: RequestId, success: bool, payload: Json) -> bytes:
    return orjson.dumps({"type": "response", "request_id": request_id, "success": success, "payload": payload})


class Request:
    def __init__(self, connection: "Connection", data: bytes) -> None:
        self.connection = connection
        self.peer = connection.peer
        self.registry = connection.registry
        self.services = connection.registry.services
        self.data = data
        """The frame as it came. Dropped once the command has taken effect."""
        self.command_name = ""
        self.request_id: RequestId = ""
        self.session_id = ""
        self.warnings: list[str] = []
        self.session_in_turn: Session | None = None
        self._answered = False
        connection.unanswered += 1

    @property
    def session(self) -> Session:
        """The session whose turn the handler has been given."""
        assert self.session_in_turn is not None
        return self.session_in_turn

    @property
    def address(self) -> Address:
        return Address(self.peer.tenant, self.session_id)

    @property
    def is_operator(self) -> bool:
        """Whether the client is trusted with the kernel's own providers and network."""
        return self.peer.role == "admin" and self.peer.tenant == DEFAULT_TENANT

    def respond(self, payload: Json, *, success: bool = True, after_events: bool = False) -> None:
        """`after_events` keeps the response behind the session's events, should a replay be holding those back."""
        if not self.finish():
            return
        frame = response(self.request_id, success, payload | {"warnings": self.warnings} if self.warnings else payload)
        follower = self.peer.following.get(self.session_id) if after_events else None
        if follower is not None and follower.replays:
            follower.push(frame)
        else:
            self.connection.outbox.push_paced(frame)

    def respond_first(self, change: Change, payload: Json) -> None:
        """Once the change is committed, and before the events that it goes on to cause."""
        change.then(lambda: self.respond(payload))

    def fail(self, error: Exception) -> None:
        if not isinstance(error, KernelError):
            log.error("command broke", command=self.command_name, session_id=self.session_id, exc_info=error)
            error = internal_error()
        self.respond(error.payload(), success=False)

    def finish(self) -> bool:
        """Marks the command as answered, and says whether it was not before."""
        if self._answered:
            return False
        self._answered = True
        self.connection.unanswered -= 1
        return True

    def respond_later(self, work: Coroutine[Any, Any, Json | None]) -> asyncio.Task[None]:
        """For work that must hold up no later command."""

        async def answer() -> None:
            try:
                if (payload := await work) is not None:
                    self.respond(payload)
            except Exception as error:
                self.fail(error)

        return self.connection.spawn(answer())
