"""Handlers by command name.

A handler returns the response's payload, or `None` if it responds by itself. If the command has a session, the
handler runs under that session's lock.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from agentkernel_protocol.base import Json
from agentkernel_server.commands.request import Request

Handler = Callable[[Request, Any], Awaitable[Json | None]]
H = TypeVar("H", bound=Handler)

HANDLERS: dict[str, Handler] = {}


def handles(*commands: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(commands, handler))
        return handler

    return register
