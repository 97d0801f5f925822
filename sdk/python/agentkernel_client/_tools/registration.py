"""Methods for registering tools, shared by `Client` and `Session`."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar, Unpack, overload

from agentkernel_client._tools.definitions import Tool
from agentkernel_client._tools.registry import Registry
from agentkernel_client.types import ToolOptions

Function = TypeVar("Function", bound=Callable[..., Any])


class ToolDecorator:
    def _add(self, tool: Tool) -> None:
        raise NotImplementedError

    @overload
    def tool(
        self, function: Function, /, *, name: str = "", description: str | None = None, **options: Unpack[ToolOptions]
    ) -> Function: ...

    @overload
    def tool(
        self, /, *, name: str = "", description: str | None = None, **options: Unpack[ToolOptions]
    ) -> Callable[[Function], Function]: ...

    def tool(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str = "",
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> Any:
        """Registers a function as a tool: on a session for that session, on a client for all of the tenant's sessions.

        The schema comes from its type hints and docstring. A sync function runs in a thread.
        """

        def decorate(function: Function) -> Function:
            self._add(Tool.from_function(function, name=name, description=description, **options))
            return function

        return decorate if function is None else decorate(function)


class ToolRegistration(ToolDecorator):
    def __init__(self, registry: Registry, owner: str) -> None:
        self._registry = registry
        self._owner = owner

    def _add(self, tool: Tool) -> None:
        self._registry.add_unawaited(self._owner, tool)

    async def register(self, tool: Tool | Callable[..., Any]) -> None:
        """Like `tool`, but also accepts a `Tool`, and waits for the kernel to confirm the registration."""
        # Shielded, so that the kernel and the registry agree even if the caller is cancelled.
        await asyncio.shield(
            self._registry.add(self._owner, tool if isinstance(tool, Tool) else Tool.from_function(tool))
        )

    async def unregister(self, name: str) -> None:
        """Removes a session's tool, or stops serving a shared tool. Calls in flight finish."""
        await self._registry.remove(self._owner, name)
