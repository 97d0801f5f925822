"""What homes and hosts tell each other. Nodes of two releases run side by side, so fields are only ever appended."""

from typing import Literal

from msgspec import Struct

from agentkernel_protocol.base import Role
from agentkernel_server.runtime.events.bus import Registration

Standing = dict[tuple[Registration, str], bytes]
"""A guest's ties to one session, each with its terms as JSON. A call's terms say whether the client has its request."""

REPORTED = b'"reported"'
"""The terms of a call whose result the client has sent. It needs no `tool.call.cancelled` for that call."""

Attempt = Literal["first", "in doubt", "done"]
"""Whether a command has been sent before, and if so whether it is known to have taken effect."""


class _Message(Struct, tag=True, array_like=True, gc=False):
    pass


class ClientIdentity(Struct, array_like=True, frozen=True):
    connection_id: str
    tenant: str
    role: Role


class Open(_Message):
    """Begins a visit to a session, as it stood at `cursor`."""

    client: ClientIdentity
    session_id: str
    visit: int
    cursor: int
    standing: Standing


class ForwardCommand(_Message, tag="Run"):
    connection_id: str
    session_id: str
    number: int
    attempt: Attempt
    frame: bytes


class SharedToolChanged(_Message, tag="Share"):
    """The client has registered a shared tool at its home, or with no terms has withdrawn it."""

    client: ClientIdentity
    tool_name: str
    terms: bytes | None


class Sync(_Message):
    """Asks to be told when all before it has been taken in."""

    number: int
    reload_prompts: bool


class Room(_Message):
    """The client has room again for this much of a replay."""

    connection_id: str
    size: int
    unread_bytes: int = 0
    """The size of the live events that still wait at the home."""


class Leave(_Message):
    connection_id: str
    for_good: bool
    """Otherwise the socket is closing, and commands that were read from it are still to come."""


class Yield(_Message):
    """Asks for the lease of an idle tree."""

    tree: str


class Frames(_Message):
    connection_id: str
    paced: bool
    frames: list[bytes]


class Tied(_Message):
    """A change of standing. With no terms the tie has ended."""

    connection_id: str
    session_id: str
    tie: Registration
    name: str
    terms: bytes | None
    current_seq: int | None


class Opened(_Message):
    """All that the client had missed has been sent."""

    connection_id: str
    session_id: str
    visit: int


class Done(_Message):
    """The command has taken effect, and will be answered later."""

    connection_id: str
    number: int


class Moved(_Message):
    """The visit is over, and commands that have not been answered were not run."""

    connection_id: str
    session_id: str
    visit: int


class Overflowed(_Message):
    connection_id: str


class Synced(_Message):
    number: int


ToHost = Open | ForwardCommand | SharedToolChanged | Sync | Room | Leave | Yield
ToHome = Frames | Tied | Opened | Done | Moved | Overflowed | Synced


class Parcel(Struct, array_like=True):
    """What one node has for another at one moment. It arrives whole or not at all."""

    sender: str
    to_host: bool
    line: int
    count: int
    """Its place on the line, from 0. `HANG_UP` ends the line."""
    messages: list[ToHost | ToHome]


HANG_UP = -1
