"""Tools, the calls that their handlers receive, and the results that they return."""

import base64
import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Unpack

from pydantic import Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from agentkernel_client._tools.docstrings import parse_docstring
from agentkernel_client.types import ToolOptions


@dataclass(slots=True, kw_only=True)
class ToolCall:
    """The current call. To receive it, annotate a handler's parameter with this class. The model does not see it."""

    call_id: str
    """The same in every delivery of this call. Use it as an idempotency key for the tool's side effects."""
    tool_name: str = ""
    input: dict[str, Any] = field(default_factory=dict)
    session_id: str = ""
    run_id: str = ""
    attempt: int = 1
    run_metadata: dict[str, Any] = field(default_factory=dict)
    session_metadata: dict[str, Any] = field(default_factory=dict)
    traceparent: str = ""
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Set when the kernel no longer waits for the result. An async handler is also cancelled; a sync one must check."""
    _report: Callable[[Any], object] | None = field(default=None, repr=False)

    def progress(self, value: Any = None) -> None:
        """Sends a progress event and restarts `timeout_ms`. Never blocks, and is safe to call from any thread."""
        if self._report is not None:
            self._report(value)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """Return this to include images or a custom error. Any other return value is used as the content."""

    content: Any = ""
    images: Sequence[bytes | str] = ()
    """Each image is a file's bytes, a data URL or base64."""
    is_error: bool = False


class InvalidInput(Exception):
    """The input matched the schema, but not the function's type hints."""


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Tool:
    """A tool with an explicit schema. `handler`, sync or async, receives the `ToolCall`."""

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
        summary, descriptions = parse_docstring(inspect.getdoc(getattr(function, "func", function)) or "")
        try:
            schema, arguments = _read_signature(function, descriptions)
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
    function: Callable[..., Any], descriptions: dict[str, str]
) -> tuple[dict[str, Any], Callable[[ToolCall], dict[str, Any]]]:
    fields: dict[str, Any] = {}
    call_parameters = []
    for name, parameter in inspect.signature(function, eval_str=True).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"A tool's parameters are given by name, and {parameter} cannot be; use Tool(...).")
        if parameter.annotation in (ToolCall, ToolCall | None):
            call_parameters.append(name)
            continue
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        # Use an alias, because a parameter may have a name that a pydantic field cannot, such as `schema` or `_id`.
        info = Field(alias=name, description=descriptions[name]) if name in descriptions else Field(alias=name)
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"given_{name}"] = (Annotated[hint, info], default)
    model = create_model("Input", **fields)
    schema = model.model_json_schema(schema_generator=_WithoutFieldTitles)
    del schema["title"]

    def arguments(call: ToolCall) -> dict[str, Any]:
        try:
            given = model.model_validate(call.input)
        except ValidationError as error:
            raise InvalidInput(describe_errors(error)) from None
        return {name.removeprefix("given_"): value for name, value in given} | dict.fromkeys(call_parameters, call)

    return schema, arguments


def describe_errors(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'value'}: {each['msg']}" for each in error.errors())


def encode_media(files: Sequence[bytes | str], noun: str) -> list[str]:
    if isinstance(files, bytes | str):
        raise TypeError(f"{noun}s is a list; put the one {noun} in brackets.")
    return [each if isinstance(each, str) else base64.b64encode(each).decode() for each in files]
