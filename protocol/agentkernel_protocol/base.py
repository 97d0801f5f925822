"""The model classes and field types that all payloads share."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Json = dict[str, Any]
Role = Literal["observer", "client", "admin"]
Code = Literal[
    "parse_error",
    "unknown_command",
    "invalid_request",
    "not_found",
    "conflict",
    "session_busy",
    "forbidden",
    "limit_exceeded",
    "overloaded",
    "storage_error",
    "internal",
    "provider_not_configured",
    "provider_auth",
    "provider_quota",
    "provider_error",
    "context_overflow",
    "tool_loop",
    "budget_exceeded",
    "output_invalid",
    "interrupted",
]

# The largest integer that every client language holds exactly.
MAX_INTEGER = 2**53 - 1
Count = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
Positive = Annotated[int, Field(ge=1, le=MAX_INTEGER)]


class Params(BaseModel):
    """What a client sends. Unknown fields are kept aside, to be named in `warnings`."""

    model_config = ConfigDict(extra="allow", defer_build=True, hide_input_in_errors=True)

    guard_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that restrict the command. One that is misspelt or misplaced is refused, not ignored with a warning."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if isinstance(given, dict) and None in given.values():
            return {name: value for name, value in given.items() if value is not None}
        return given


class StrictParams(Params):
    """For input that would allow more than was meant if a field were ignored. Unknown fields are refused."""

    model_config = ConfigDict(extra="forbid")


class Shape(BaseModel):
    """What the kernel sends. It writes plain dicts, and the tests hold every frame to these models."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Result(Shape):
    """The payload of a successful response."""

    warnings: list[str] | None = None
    """What the caller may not expect, such as an ignored field or a dropped key; absent if there is nothing."""
