"""What the server needs of each wire format."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import ValidationError

from agentkernel_server.testing._apis.answer import Answer, Stream
from agentkernel_server.testing._apis.reading import Reading, Rules, json_object
from agentkernel_server.testing._replies import Json
from agentkernel_server.testing._request import ApiName


@dataclass(frozen=True)
class Api:
    name: ApiName
    route: str
    """How the path ends."""
    stream_type: str
    rules: Rules
    read: Callable[[Json, Reading], None]
    """Raises `ValidationError` if the body has the wrong shape."""
    stream: Callable[[Answer], Stream]
    whole: Callable[[Answer], Json]
    """A body with an `error` in it goes out under status 500."""
    error: Callable[[int, str], Json]
    overflow: Callable[[int, int], Json]
    """From the input's tokens and the window."""

    def parse(self, raw: bytes, sent_raw: Callable[[str], bool] = lambda _: False) -> tuple[Json, Reading]:
        reading = Reading(self.rules, sent_raw)
        body = json_object(raw)
        if body is None:
            reading.refuse("", "The request body is not a valid JSON object in UTF-8, or holds a lone surrogate.")
            return {}, reading
        try:
            self.read(body, reading)
        except ValidationError as error:
            for problem in error.errors(include_url=False, include_input=False):
                reading.refuse(".".join(map(str, problem["loc"])), f"{problem['msg']}.")
        reading.close_calls()
        return body, reading
