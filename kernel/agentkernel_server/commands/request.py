"""One command in hand, and its one response."""

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Protocol

import orjson
import structlog

from agentkernel_protocol.base import Json
from agentkernel_server.core.change import Change
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.sessions.registry import Registry
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef

if TYPE_CHECKING:
    from agentkernel_server.commands.idempotency import IdempotencyRecord

log = structlog.get_logger()

RequestId = str | int | float


def response(request_id: RequestId, success: bool, payload: Json) -> bytes:
    return orjson.dumps({"type": "response", "request_id": request_id, "success": success, "payload": payload})


class Sink(Protocol):
    is_open: bool

    @property
    def has_room(self) -> bool: ...

    async def room(self) -> None: ...

    def push_paced(self, frame: bytes) -> None: ...


class Caller(Protocol):
    """A connection, or in a cluster the guest that stands for one."""

    peer: Client
    registry: Registry
    unanswered: int
    last_replay: asyncio.Task[None] | None

    @property
    def outbox(self) -> Sink: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...


class Request:
    def __init__(self, connection: Caller, data: bytes) -> None:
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
        self.locked_session: Session | None = None
        self.receipt_key = ""
        """Set where another node may send the command again, so that a repeat finds what it did."""
        self.is_repeat = False
        self.receipt: IdempotencyRecord | None = None
        self.is_answered = False
        connection.unanswered += 1

    @property
    def session(self) -> Session:
        """The session whose turn the handler has been given."""
        assert self.locked_session is not None
        return self.locked_session

    @property
    def address(self) -> SessionRef:
        return SessionRef(self.peer.tenant, self.session_id)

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
        self.save_response(change, payload)
        change.then(lambda: self.respond(payload))

    def save_response(self, change: Change, payload: Json) -> Json:
        """For a command that would do harm, or get another answer, if it were carried out twice."""
        if self.receipt_key:
            change.transaction.put_receipt(self.receipt_key, b"", payload)
        return payload

    def fail(self, error: Exception) -> None:
        if not isinstance(error, KernelError):
            log.error("command broke", command=self.command_name, session_id=self.session_id, exc_info=error)
            error = internal_error()
        self.respond(error.payload(), success=False)

    def finish(self) -> bool:
        """Marks the command as answered, and says whether it was not before."""
        if self.is_answered:
            return False
        self.is_answered = True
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
