"""The decorator `hook`, shared by the async and the blocking client."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

from agentkernel_client._hooks.definitions import Hook

Function = TypeVar("Function", bound=Callable[..., Any])


class HookDecorator:
    def _add_hook(self, hook: Hook) -> None:
        raise NotImplementedError

    @overload
    def hook(self, function: Function, /, *, name: str = "", timeout_ms: int | None = None) -> Function: ...

    @overload
    def hook(self, /, *, name: str = "", timeout_ms: int | None = None) -> Callable[[Function], Function]: ...

    def hook(
        self, function: Callable[..., Any] | None = None, /, *, name: str = "", timeout_ms: int | None = None
    ) -> Any:
        """Serves a function of `(text)` or `(text, request)` as a hook. A sync function runs in a thread.

        Return None to allow the text, return a string to replace it, or raise `Blocked`. Anything else blocks it too.

        Args:
            name: The name in an agent's or a session's `hooks`. Defaults to the function's name.
            timeout_ms: How long the kernel waits for each answer. Defaults to 10 seconds.
        """

        def decorate(function: Function) -> Function:
            self._add_hook(Hook(function, name, timeout_ms))
            return function

        return decorate if function is None else decorate(function)
