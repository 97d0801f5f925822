"""The interface that each wire format implements for the server."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ValidationError

from agentkernel_server.testing._apis.answer import Answer, Stream
from agentkernel_server.testing._apis.validation import Account, ParsedRequest, Rules, json_object
from agentkernel_server.testing._types import ApiName, Json


@dataclass(frozen=True)
class Api:
    name: ApiName
    route: str
    """The suffix of the request path."""
    rules: Rules
    read: Callable[[Json, ParsedRequest], None]
    """Raises `ValidationError` if the body has the wrong shape."""
    stream: Callable[[Answer], Stream]
    response_body: Callable[[Answer], Json]
    """Builds the response that is not streamed. A body with an `error` is sent with status 500."""
    error: Callable[[int, str], Json]
    overflow: Callable[[int, int], Json]
    """Builds the context overflow error from the input token count and the context window."""
    stream_type: str = "text/event-stream"

    def parse(self, raw: bytes, account: Account) -> tuple[Json, ParsedRequest]:
        body = json_object(raw)
        parsed = ParsedRequest(self.rules, account, str((body or {}).get("model", "")))
        if body is None:
            parsed.refuse("", "The request body is not a valid JSON object in UTF-8, or holds a lone surrogate.")
            return {}, parsed
        try:
            self.read(body, parsed)
        except ValidationError as error:
            for problem in error.errors(include_url=False, include_input=False):
                parsed.refuse(".".join(map(str, problem["loc"])), f"{problem['msg']}.")
        parsed.close_calls()
        return body, parsed
