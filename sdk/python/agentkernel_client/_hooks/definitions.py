"""A hook's function, and how its outcome becomes an answer."""

import asyncio
import inspect
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from agentkernel_client._errors import log
from agentkernel_client._threads import in_thread
from agentkernel_client._transport.connection import Json

_MAX_REASON_LENGTH = 4096
# The reason is stored, so it quotes neither the text nor an exception's message, which may repeat the text.
FAILED: Json = {"action": "block", "reason": "The hook failed; see the log of the process that serves it."}


class Blocked(Exception):
    """Raise this in a hook to block the text. The reason is stored and shown, so it must not quote the text."""


@dataclass(frozen=True, slots=True, kw_only=True)
class HookRequest:
    """Where the text comes from. A hook receives this if it declares a second parameter."""

    name: str
    point: Literal["input", "tool_result", "output"]
    tool_name: str | None = None
    """Set at the point `tool_result`."""
    session_id: str = ""
    run_id: str = ""
    """Empty if the text belongs to no run yet."""
    run_metadata: dict[str, Any] = field(default_factory=dict)
    session_metadata: dict[str, Any] = field(default_factory=dict)


class Hook:
    def __init__(self, function: Callable[..., Any], name: str, timeout_ms: int | None) -> None:
        if not callable(function):
            raise TypeError(f"{function!r} is not a function; to name a hook, write hook(name=...).")
        self.name = name or getattr(function, "__name__", "")
        if self.name in ("", "<lambda>"):
            raise TypeError(f"{function!r} has no name for an agent to choose it by; give name=.")
        self.registration: Json = {"name": self.name} | ({} if timeout_ms is None else {"timeout_ms": timeout_ms})
        self._function = function
        self._takes_request = _takes_request(function, self.name)

    async def screen(self, text: str, request: HookRequest) -> Json:
        """Returns the fields of `hook.result`."""
        call = partial(self._function, text, request) if self._takes_request else partial(self._function, text)
        try:
            value = call() if inspect.iscoroutinefunction(self._function) else await in_thread(call, self.name)
            if inspect.isawaitable(value):
                value = await value
        except Blocked as blocked:
            return {"action": "block", "reason": str(blocked)[:_MAX_REASON_LENGTH]}
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            message = "The hook %r raised %s at %s:%s, so the text was blocked."
            log.error(message, self.name, type(error).__name__, place.filename, place.lineno)
            return FAILED
        if not isinstance(value, str | None):
            message = "The hook %r returned %s, so the text was blocked; return a string or None."
            log.error(message, self.name, type(value).__name__)
            return FAILED
        return {"action": "allow"} if value in (None, text) else {"action": "replace", "text": value}


def _takes_request(function: Callable[..., Any], name: str) -> bool:
    signature = inspect.signature(function)
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    takes_request = len(kinds) > 1 and kinds[1] <= inspect.Parameter.POSITIONAL_OR_KEYWORD
    try:
        signature.bind(*(("text", "request") if takes_request else ("text",)))
    except TypeError as error:
        raise TypeError(f"The hook {name} cannot be called ({error}); declare (text) or (text, request).") from None
    return takes_request
