"""What a tool is, what its handler is given, and what it may give back."""

import base64
import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Unpack

from pydantic import Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from agentkernel_client import _docstrings
from agentkernel_client.types import ToolOptions


@dataclass(slots=True, kw_only=True)
class ToolCall:
    """The call in hand. A handler gets it by annotating a parameter with this class, which the model never sees."""

    call_id: str
    """The same in every delivery of this call, so it serves as an idempotency key for the tool's own effects."""
    tool_name: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    session_id: str = ""
    run_id: str = ""
    attempt: int = 1
    run_metadata: dict[str, Any] = field(default_factory=dict)
    session_metadata: dict[str, Any] = field(default_factory=dict)
    traceparent: str = ""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set once the result is no longer awaited. An async handler is also cancelled; a thread must look."""
    _report: Callable[[Any], object] | None = field(default=None, repr=False)

    def progress(self, value: Any = None) -> None:
        """Tells the session's readers, and restarts `timeout_ms`. It never waits, and any thread may call it."""
        if self._report is not None:
            self._report(value)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """For a result with images, or an error in words of your own. Any other return value is the content."""

    content: Any = ""
    images: Sequence[bytes | str] = ()
    """Files' bytes, data URLs or base64."""
    is_error: bool = False


class InvalidInput(Exception):
    """Input that passed the schema, but not the function's own types."""


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Tool:
    """A tool whose schema you have already. `handler`, sync or async, is given the `ToolCall`."""

    def __init__(
        self,
        name: str,
        handler: Callable[[ToolCall], Any],
        *,
        description: str = "",
        schema: dict[str, Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        self.name = name
        self.handler = handler
        self.description = description
        self.schema = schema or {"type": "object"}
        self.options = options
        self.options.setdefault("ack", not options.get("idempotent"))

    @classmethod
    def from_function(
        cls,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> "Tool":
        """The schema comes from the type hints, and the descriptions from the docstring."""
        name = name or getattr(function, "__name__", "")
        if not name or name == "<lambda>":
            raise TypeError(f"{function!r} has no name for the model to call it by; give name=.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} yields, but a tool has one result; return it, and use ToolCall.progress.")
        # A functools.partial has the docstring of its class.
        summary, notes = _docstrings.parse(inspect.getdoc(getattr(function, "func", function)) or "")
        try:
            schema, arguments = _read_signature(function, notes)
        except (NameError, PydanticUserError) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise TypeError(f"No schema can be made for {name} ({reason}); use JSON or pydantic types.") from error

        def run(call: ToolCall) -> Any:
            return function(**arguments(call))

        async def run_async(call: ToolCall) -> Any:
            return await run(call)

        handler = run_async if inspect.iscoroutinefunction(function) else run
        return cls(name, handler, description=summary if description is None else description, schema=schema, **options)


def _read_signature(
    function: Callable[..., Any], notes: dict[str, str]
) -> tuple[dict[str, Any], Callable[[ToolCall], dict[str, Any]]]:
    fields: dict[str, Any] = {}
    wants_call = []
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"A tool's parameters are given by name, and {parameter} cannot be; use Tool(...).")
        if parameter.annotation in (ToolCall, ToolCall | None):
            wants_call.append(name)
            continue
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        # Under an alias, since a parameter may have a name that a model may not, such as `schema` or `_id`.
        naming = Field(alias=name, description=notes[name]) if name in notes else Field(alias=name)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"given_{name}"] = (Annotated[hint, naming], default)
    model = create_model("Input", **fields)
    schema = model.model_json_schema(schema_generator=_WithoutFieldTitles)
    del schema["title"]

    def arguments(call: ToolCall) -> dict[str, Any]:
        try:
            given = model.model_validate(call.input)
        except ValidationError as error:
            raise InvalidInput(problems_of(error)) from None
        return {name.removeprefix("given_"): value for name, value in given} | dict.fromkeys(wants_call, call)

    return schema, arguments


def problems_of(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors())


def encoded(images: Sequence[bytes | str]) -> list[str]:
    if isinstance(images, bytes | str):
        raise TypeError("images is a list; put the one image in brackets.")
    return [each if isinstance(each, str) else base64.b64encode(each).decode() for each in images]
