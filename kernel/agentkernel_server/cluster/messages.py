"""The messages between nodes.

Nodes of two releases run side by side. A message is an array of its tag and its fields, so never change a tag or the
order of fields, and add only fields that come last and have a default.
"""

from typing import Literal

from msgspec import Struct

from agentkernel_protocol.base import ClientRole
from agentkernel_server.model.users import User
from agentkernel_server.runtime.events.bus import Registration

Registrations = dict[tuple[Registration, str], bytes]
"""A client's registrations with one session, as JSON values by kind and name. A call's is true once it is delivered."""

RESULT_SENT = b'"reported"'
"""The value of a call whose result the client has sent. The client needs no `tool.call.cancelled` for that call."""

Attempt = Literal["first", "in doubt", "done"]
"""Whether a command has been sent before, and if so whether it is known to have taken effect."""


class ClientIdentity(Struct, array_like=True, frozen=True):
    connection_id: str
    tenant: str
    role: ClientRole
    user: User | None = None
    is_http: bool = False
    answers_sync: bool = False
    """Whether the client's node knows `SyncCommands`. A node cannot read a batch that has an unknown message."""


class _Message(Struct, array_like=True, gc=False):
    pass


class Attach(_Message, tag="Open"):
    """Attaches a client to a session, restores its registrations, and replays the events after `cursor`."""

    identity: ClientIdentity
    session_id: str
    attachment_id: int
    cursor: int
    registrations: Registrations


class ForwardCommand(_Message, tag="Run"):
    connection_id: str
    session_id: str
    number: int
    attempt: Attempt
    frame: bytes


class SharedToolChanged(_Message, tag="Share"):
    """The client has registered a shared tool or a hook on its edge node, or has withdrawn it if `value` is `None`."""

    identity: ClientIdentity
    tool_name: str
    value: bytes | None
    kind: Registration = "pool"


class HookAnswered(_Message, tag="HookAnswered"):
    """It belongs to no session's queue of commands, so it waits for none of them."""

    connection_id: str
    result: bytes


class Sync(_Message, tag="Sync"):
    """Asks for a `Synced` once all earlier messages have been processed."""

    number: int
    reload_prompts: bool


class WindowUpdate(_Message, tag="Room"):
    """The client has room for `size` more bytes of paced frames. `unread_bytes` of live events wait on the edge."""

    connection_id: str
    size: int
    unread_bytes: int = 0


class ClientClosed(_Message, tag="Leave"):
    """The client's socket has closed. Until `is_final`, commands that were already read from it may still arrive."""

    connection_id: str
    is_final: bool
    is_node_stopping: bool = False


class CommandsSynced(_Message, tag="CommandsSynced"):
    connection_id: str
    number: int


class RequestLease(_Message, tag="Yield"):
    tree: str


class Frames(_Message, tag="Frames"):
    """Frames for a client. Paced frames (responses and replayed events) are confirmed with a `WindowUpdate`."""

    connection_id: str
    paced: bool
    frames: list[bytes]


class RegistrationChanged(_Message, tag="Tied"):
    """A registration was added or updated, or was removed if `value` is `None`."""

    connection_id: str
    session_id: str
    kind: Registration
    name: str
    value: bytes | None
    current_seq: int | None


class Attached(_Message, tag="Opened"):
    """All the events that the client had missed have been sent."""

    connection_id: str
    session_id: str
    attachment_id: int


class CommandApplied(_Message, tag="Done"):
    """The session's next command may be sent, and this command's response will come later."""

    connection_id: str
    number: int
    has_effect: bool = True
    """False while the command waits for a hook."""


class Detached(_Message, tag="Moved"):
    """The attachment has ended. Commands that have no response were not run."""

    connection_id: str
    session_id: str
    attachment_id: int


class Overflowed(_Message, tag="Overflowed"):
    connection_id: str


class SyncCommands(_Message, tag="SyncCommands"):
    """Asks for a `CommandsSynced` once the session's commands that have reached the edge have taken effect."""

    connection_id: str
    session_id: str
    number: int


class Synced(_Message, tag="Synced"):
    number: int


ToOwner = (
    Attach
    | ForwardCommand
    | SharedToolChanged
    | HookAnswered
    | Sync
    | WindowUpdate
    | ClientClosed
    | CommandsSynced
    | RequestLease
)
ToClient = Frames | RegistrationChanged | Attached | CommandApplied | Detached | Overflowed | SyncCommands
ToEdge = ToClient | Synced

CLOSE_LINK = -1


class Batch(Struct, array_like=True):
    """Messages that are sent together, and arrive whole or not at all. `seq` counts from 0, or is `CLOSE_LINK`."""

    sender: str
    to_owner: bool
    link: int
    seq: int
    messages: list[ToOwner | ToEdge]
