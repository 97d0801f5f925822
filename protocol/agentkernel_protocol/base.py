"""The model classes and field types that all payloads share."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Json = dict[str, Any]
Role = Literal["observer", "client", "admin"]
ClientRole = Literal[Role, "user"]
"""`user` is the role of a token from `token.issue`."""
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
    "blocked",
    "hook_unavailable",
]

# The largest integer that every client language can represent exactly.
MAX_INTEGER = 2**53 - 1
Count = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
Positive = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
AgentChoice = Annotated[str, Field(max_length=128, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
Account = Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
Dollars = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False, strict=True)]
AgentName = Annotated[AgentChoice, Field(min_length=1)]
RetentionDays = Annotated[float, Field(ge=0, le=100_000, allow_inf_nan=False, strict=True)]


class Params(BaseModel):
    """A payload that a client sends. Unknown fields are kept, so that the response can list them in `warnings`."""

    model_config = ConfigDict(extra="allow", defer_build=True, hide_input_in_errors=True)

    guard_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that restrict the command. If such a field is misspelt or misplaced, the command is refused."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        if isinstance(given, dict) and None in given.values():
            return {name: value for name, value in given.items() if value is not None}
        return given


class StrictParams(Params):
    """A payload that refuses unknown fields, because ignoring a field could allow more than the client meant."""

    model_config = ConfigDict(extra="forbid")


class Shape(BaseModel):
    """A payload that the kernel sends. The kernel builds plain dicts, and the tests validate them with these models."""

    model_config = ConfigDict(extra="forbid", defer_build=True)


class Result(Shape):
    """The payload of a successful response."""

    warnings: list[str] | None = None
    """Things that the caller may not expect, such as an ignored field or a dropped key. Absent if there are none."""
