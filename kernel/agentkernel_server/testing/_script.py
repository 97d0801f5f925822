"""A script file: JSON Lines of replies, used in order or chosen by a rule."""

import asyncio
import json
import re
from collections import deque
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from agentkernel_server.errors import SetupError
from agentkernel_server.testing._apis.strict_model import StrictModel
from agentkernel_server.testing._types import Call, Failure, Json, Raw, Reply, Request, Search, Turn

_LAST = "{{last}}"
# Not str.splitlines, which also splits at characters that a JSON string may hold.
_LINE_END = re.compile(r"\r\n|\r|\n")
# Pydantic ends a path with the member of a union that it tried.
_UNION_MEMBER = re.compile(r"\.(str|dict\[.*)$")
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Status = Annotated[int, Field(ge=200, le=599)]
Headers = dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], Annotated[str, Field(pattern=r"^[ -~]*$")]]


class _When(StrictModel):
    role: Literal["user", "assistant", "tool"] | None = None
    contains: str = ""
    matches: str = ""
    tool: str | None = None
    model: str | None = None

    @field_validator("matches")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"not a regular expression ({error})") from None
        return pattern

    def applies_to(self, request: Request) -> bool:
        last = _last_turn(request)
        return (
            self.role in (None, last.role)
            and self.model in (None, request.model)
            and self.contains in last.text
            and re.search(self.matches, last.text) is not None
            and (self.tool is None or self.tool in _tools_answered(request))
        )


class _Call(StrictModel):
    name: str
    input: Json | str = Field(default_factory=dict)


class _Search(StrictModel):
    query: str
    url: str
    title: str = ""
    cited_text: str = ""


class _Failure(StrictModel):
    status: Status
    message: str = ""
    headers: Headers = Field(default_factory=dict)
    body: Any = None


class _Raw(StrictModel):
    body: str | list[str]
    status: Status = 200
    headers: Headers = Field(default_factory=dict)
    abort: bool = False


class _Line(StrictModel):
    when: _When | None = None
    wait: Seconds = 0
    text: str | list[str] = ""
    thinking: str | list[str] = ""
    calls: list[_Call] = Field(default_factory=list)
    searches: list[_Search] = Field(default_factory=list)
    refusal: str = ""
    commentary: str = ""
    stop_reason: str | None = None
    input_tokens: int | None = Field(None, ge=0)
    output_tokens: int | None = Field(None, ge=0)
    cache_read_tokens: int = Field(0, ge=0)
    cache_write_tokens: int = Field(0, ge=0)
    reasoning_tokens: int | None = Field(None, ge=0)
    report_usage: bool = True
    delay: Seconds | None = None
    cut: bool = False
    failure: _Failure | None = None
    raw: _Raw | None = None

    @model_validator(mode="after")
    def _is_one_reply(self) -> Self:
        given = self.model_fields_set - {"when", "wait"}
        if not given:
            raise ValueError("the line holds no reply; give it text, calls, failure or raw")
        if (self.failure or self.raw) and len(given) > 1:
            raise ValueError(f"{' and '.join(sorted(given))} cannot share a line")
        self.reply("", 0)  # A Reply has checks of its own, which should fail now and not at the first request.
        return self

    def reply(self, last: str, default_delay: float) -> Reply | Failure | Raw:
        if self.failure:
            return Failure(**dict(self.failure))
        if self.raw:
            return Raw(**dict(self.raw))
        text = self.text
        text = text.replace(_LAST, last) if isinstance(text, str) else [part.replace(_LAST, last) for part in text]
        calls = [Call(call.name, call.input) for call in self.calls]
        searches = [Search(**dict(search)) for search in self.searches]
        delay = default_delay if self.delay is None else self.delay
        other_fields = self.model_dump(exclude={"when", "wait", "failure", "raw", "text", "calls", "searches", "delay"})
        return Reply(text=text, calls=calls, searches=searches, delay=delay, **other_fields)


class Script:
    def __init__(self, path: Path, default_delay: float) -> None:
        lines = _read(path)
        self._in_order = deque(line for line in lines if line.when is None)
        self._rules = [(line.when, line) for line in lines if line.when is not None]
        self._default_delay = default_delay

    async def respond(self, request: Request) -> Reply | Failure | Raw | None:
        matching = (line for when, line in self._rules if when.applies_to(request))
        line = self._in_order.popleft() if self._in_order else next(matching, None)
        if line is None:
            return None
        if line.wait:
            await asyncio.sleep(line.wait)
        return line.reply(_last_turn(request).text, self._default_delay)


def _last_turn(request: Request) -> Turn:
    return request.turns[-1] if request.turns else Turn("user")


def _tools_answered(request: Request) -> list[str]:
    if _last_turn(request).role != "tool":
        return []
    return next([call.name for call in turn.calls] for turn in reversed(request.turns) if turn.calls)


def _read(path: Path) -> list[_Line]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SetupError(f"Cannot read the script {path} ({error.strerror}); check the path.") from None
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{path}, line {number}: this is not UTF-8; save the file as UTF-8.") from None
    numbered = enumerate(_LINE_END.split(text), start=1)
    lines = [_parse(f"{path}, line {number}", line) for number, line in numbered if line.strip()]
    if not lines:
        raise SetupError(f'The script {path} is empty; give it one reply a line, such as {{"text": "Hello"}}.')
    return lines


def _parse(where: str, line: str) -> _Line:
    try:
        value = json.loads(line)
    except json.JSONDecodeError as error:
        problem = f"not JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
        raise SetupError(f"{where}: {problem}; write each reply as one line of JSON.") from None
    if not isinstance(value, str | dict):
        raise SetupError(f'{where}: a reply is a string or an object, such as {{"text": "Hello"}}.')
    try:
        return _Line.model_validate({"text": value} if isinstance(value, str) else value)
    except ValidationError as error:
        first = error.errors()[0]
        field = _UNION_MEMBER.sub("", ".".join(map(str, first["loc"])))
        problem = "there is no such field" if first["type"] == "extra_forbidden" else first["msg"]
        if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
            problem += f"; use {', '.join(_Line.model_fields)}"
        parts = (where, field, problem.removeprefix("Value error, ").removesuffix("."))
        raise SetupError(f"{': '.join(part for part in parts if part)}.") from None
