"""Handlers by command name.

A handler gives the response's payload, or `None` if it has arranged to answer otherwise. If the command has a
session, the handler runs during a turn on it.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from agentkernel_protocol.base import Json, Params
from agentkernel_server.commands.request import Request

Handler = Callable[[Request, Any], Awaitable[Json | None]]
H = TypeVar("H", bound=Handler)

HANDLERS: dict[str, Handler] = {}


def handles(*commands: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        HANDLERS.update(dict.fromkeys(commands, handler))
        return handler

    return register


async def handle(request: Request, params: Params) -> None:
    try:
        if (payload := await HANDLERS[request.command_name](request, params)) is not None:
            request.respond(payload)
    except Exception as error:
        request.fail(error)
    request.data = b""
