"""A tool: its name, its schema, its options and its handler."""

import inspect
from collections.abc import Callable
from typing import Any, Unpack

from agentkernel_client._tools.arguments import Arguments
from agentkernel_client._tools.calls import ToolCall
from agentkernel_client._tools.docstrings import parse_docstring
from agentkernel_client._tools.signatures import read_signature
from agentkernel_client.types import ToolOptions


class Tool:
    """A tool with an explicit schema. `handler`, sync or async, receives the `ToolCall`.

    A tool without a handler is external: each call waits until any client gives its result to `answer`.
    """

    def __init__(
        self,
        name: str,
        handler: Callable[[ToolCall], Any] | None = None,
        *,
        description: str = "",
        schema: dict[str, Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        if options.get("external", handler is None) != (handler is None):
            raise TypeError(f"Give {name} either a handler or external=True. A handler can return call.detach().")
        self.name = name
        self.description = description
        self.schema = schema or {"type": "object"}
        self.options = options
        if handler is None:
            self.options["external"] = True
        else:
            self.options.setdefault("ack", not options.get("idempotent"))
        # A request can still arrive for an external tool, if the kernel sent it before the tool became external.
        self.handler: Callable[[ToolCall], Any] = self._detach if handler is None else handler

    async def _detach(self, call: ToolCall) -> object:
        return call.detach(timeout_ms=self.options.get("timeout_ms", 0))

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """The schema comes from the type hints, and the descriptions from the docstring.

        The model neither sees nor sets the arguments that a `functools.partial` has bound. With `external=True`, the
        function only describes the tool, and is never called.
        """
        signature = read_signature(function)
        name = name or signature.name
        if not name or name == "<lambda>":
            raise TypeError(f"{function!r} has no name for the model to call it by; give name=.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} yields, but a tool has one result; return it, and use ToolCall.progress.")
        summary, descriptions = parse_docstring(signature.docstring)
        arguments = Arguments(name, signature, descriptions)

        def run(call: ToolCall) -> Any:
            return function(**arguments.of(call))

        async def run_async(call: ToolCall) -> Any:
            return await run(call)

        handler = run_async if inspect.iscoroutinefunction(function) else run
        return cls(
            name,
            None if options.get("external") else handler,
            description=summary if description is None else description,
            schema=arguments.schema,
            **options,
        )
