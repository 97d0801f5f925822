"""What OpenAI's two APIs share."""

from typing import Literal

from agentkernel_server.testing._apis.answer import Answer
from agentkernel_server.testing._apis.validation import ParsedRequest
from agentkernel_server.testing._types import Json

BANNED_AT_ROOT = ("oneOf", "anyOf", "allOf", "enum", "not")
FORMAT_NAME = r"^[a-zA-Z0-9_-]{1,64}$"
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


def error(status: int, message: str, code: str | None = None, param: str | None = None) -> Json:
    kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code or _CODES.get(status)}}


def citations(answer: Answer) -> list[Json]:
    """Cites each search over the whole text."""
    span = {"start_index": 0, "end_index": len(answer.text)}
    return [{"url": search.url, "title": search.title, **span} for search in answer.searches if answer.text]


def read_tool(parsed: ParsedRequest, where: str, name: str, schema: Json | None, strict: bool | None) -> None:
    parsed.tool(where, name, schema, strict=strict)
    if strict and schema:
        parsed.check_all_required(where, schema)


def read_output_schema(parsed: ParsedRequest, where: str, schema: Json, strict: bool | None) -> None:
    parsed.output_schema = schema
    parsed.check_schema(where, schema, closed=bool(strict))
    if strict:
        parsed.check_all_required(where, schema)
