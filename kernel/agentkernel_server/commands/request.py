"""One command from a client, and its single response."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Protocol

import orjson
import structlog

from agentkernel_protocol.base import Json
from agentkernel_protocol.commands import COMMANDS, Command
from agentkernel_server.commands.users import visibility
from agentkernel_server.core.change import Change
from agentkernel_server.errors import KernelError, internal_error
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.hooks.screening import Screening
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef
from agentkernel_server.util import large_json

log = structlog.get_logger()

RequestId = str | int | float


def response(request_id: RequestId, success: bool, payload: Json | orjson.Fragment) -> bytes:
    return large_json.dumps({"type": "response", "request_id": request_id, "success": success, "payload": payload})


def needs_connection(what: str) -> KernelError:
    return KernelError("invalid_request", f"{what} needs a connection; send the command over the WebSocket at /ws.")


@dataclass(frozen=True, slots=True)
class IdempotencyRecord:
    key: str | None = None
    fingerprint: bytes = b""
    earlier_answer: Json | None = None

    def save(self, change: Change, answer: Json) -> None:
        if self.key is not None:
            change.transaction.put_receipt(self.key, self.fingerprint, answer)


class ResponseSink(Protocol):
    is_open: bool

    @property
    def has_room(self) -> bool: ...

    async def room(self) -> None: ...

    def push_paced(self, frame: bytes) -> None: ...


class Caller(Protocol):
    """What a request needs from its transport, such as a WebSocket connection or a client of another node."""

    client: Client
    registry: Registry
    unanswered: int
    last_replay: asyncio.Task[None] | None

    @property
    def outbox(self) -> ResponseSink: ...

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...


class Request:
    def __init__(self, caller: Caller, data: bytes) -> None:
        self.caller = caller
        self.client = caller.client
        self.registry = caller.registry
        self.services = caller.registry.services
        self.data = data
        """The raw frame. It is dropped once the command has taken effect."""
        self.command_name = ""
        self.request_id: RequestId = ""
        self.session_id = ""
        self.unless_deleted_since: int | None = None
        self.warnings: list[str] = []
        self.locked_session: Session | None = None
        self.receipt_key = ""
        """Set if a cluster may retry the command. The response is stored under this key."""
        self.is_repeat = False
        self.receipt: IdempotencyRecord | None = None
        self.screening, self.result_screening = Screening(), Screening()
        """The answers of `input` hooks, and of `tool_result` hooks."""
        self.waiting_for_hook: asyncio.Task[None] | None = None
        """Set once the command has had to wait. It has had no effect until this task is done."""
        self.is_answered = False
        caller.unanswered += 1

    @property
    def command(self) -> Command:
        return COMMANDS[self.command_name]

    @property
    def needs_session_lock(self) -> bool:
        return bool(self.session_id) and self.command.scope != "tenant"

    @property
    def needs_receipt(self) -> bool:
        return bool(self.receipt_key) and self.command.repeat in ("receipt", "never")

    @property
    def session(self) -> Session:
        assert self.locked_session is not None
        return self.locked_session

    @property
    def address(self) -> SessionRef:
        return SessionRef(self.client.tenant, self.session_id)

    @property
    def is_admin(self) -> bool:
        return self.client.role == "admin"

    @property
    def is_operator(self) -> bool:
        """Whether the client is trusted with the kernel's own providers and network."""
        return self.is_admin and self.client.tenant == DEFAULT_TENANT

    def check_has_connection(self, what: str) -> None:
        if self.client.is_http:
            raise needs_connection(what)

    def respond(self, payload: Json, *, success: bool = True, after_events: bool = False, for_users: str = "") -> None:
        """`after_events` queues the response behind any live events that a replay is holding back."""
        if not self.finish():
            return
        if user := self.client.user:
            payload = (
                visibility.result(user, self.command_name, payload)
                if success
                else visibility.failure(payload, for_users)
            )
        elif self.warnings:
            payload = payload | {"warnings": [*self.warnings, *payload.get("warnings", ())]}
        frame = response(self.request_id, success, payload)
        subscriber = self.client.following.get(self.session_id) if after_events else None
        if subscriber is not None and subscriber.replays:
            subscriber.push(frame)
        else:
            self.caller.outbox.push_paced(frame)

    async def commit(self, write: Callable[[Change], Json]) -> Json:
        """Runs `write` as one change of the session, and returns its result, which is the command's response.

        If the command table asks for a receipt, the response is stored in the same transaction.
        """
        async with self.session.change() as change:
            return self.save_response(change, write(change))

    def respond_first(self, change: Change, payload: Json) -> None:
        """Responds after the commit, but before the events that the rest of the change emits."""
        self.save_response(change, payload)
        change.then(lambda: self.respond(payload))

    def save_response(self, change: Change, payload: Json) -> Json:
        """Stores the receipt, if one is needed. Call it directly only if the runtime opens the change."""
        if self.needs_receipt:
            change.transaction.put_receipt(self.receipt_key, b"", payload)
        return payload

    def fail(self, error: Exception) -> None:
        if not isinstance(error, KernelError):
            log.error(
                "command failed unexpectedly", command=self.command_name, session_id=self.session_id, exc_info=error
            )
            error = internal_error()
        self.respond(error.payload(), success=False, for_users=error.for_users)

    def finish(self) -> bool:
        """Marks the command as answered, and returns false if it already was."""
        if self.is_answered:
            return False
        self.is_answered = True
        self.caller.unanswered -= 1
        return True

    def respond_later(self, work: Coroutine[Any, Any, Json | None]) -> asyncio.Task[None]:
        """Responds with the result of background work, so that later commands do not wait for it."""

        async def answer() -> None:
            try:
                if (payload := await work) is not None:
                    self.respond(payload)
            except Exception as error:
                self.fail(error)

        return self.caller.spawn(answer())
