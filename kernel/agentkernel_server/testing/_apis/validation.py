"""The validation rules that the APIs share, applied while a request is parsed into turns."""

import base64
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from agentkernel_server.testing._types import Call, Failure, Json, Turn

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
VIDEO_TYPES = ("video/mp4", "video/webm", "video/quicktime", "video/mpeg")
PDF = "application/pdf"
_MAX_CACHE_MARKERS = 4
_MAGIC = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "audio/wav": re.compile(rb"RIFF....WAVE", re.DOTALL),
    PDF: re.compile(rb"%PDF-"),
}
_DATA_URL = re.compile(r"data:([^;,]+);base64,")
_ERROR_TEXT = re.compile(r"error\b", re.IGNORECASE)


@dataclass(frozen=True)
class Rules:
    """Where the APIs differ in the shared rules."""

    tool_name: str
    call_id: str
    banned_at_root: tuple[str, ...]
    unanswered: str
    """The vendor's message for calls with no result, with `{}` for the ids. `orphan` is for a result with no call."""
    orphan: str


@dataclass(frozen=True)
class Account:
    """The server's state that decides whether a request is accepted."""

    sent_raw: Callable[[str], bool] = lambda _: False
    behaves_like: Mapping[str, str] = field(default_factory=dict)
    verified_organization: bool = True


class ParsedRequest:
    """Collects a request's turns and validation problems. `where` is always a path in the request body."""

    def __init__(self, rules: Rules, account: Account, model: str) -> None:
        self.account = account
        self.requested_model = model
        self.model = account.behaves_like.get(model, model)
        """The model whose rules apply."""
        self.problems: list[str] = []
        """What is wrong for any model."""
        self.refusals: list[Failure] = []
        """What this model or account does not accept."""
        self.betas: dict[str, str] = {}
        """The `anthropic-beta` value that each field of the request needs."""
        self.digest: str | None = None
        """The digest of the conversation, if the model binds its thinking to it."""
        self.paused_searches: list[str] = []
        self.system: list[str] = []
        self.tools: dict[str, Json] = {}
        self.turns: list[Turn] = []
        self.callable_tools: list[str] = []
        self.must_call = False
        self.forced_name: str | None = None
        self.output_schema: Json | None = None
        self.stream = False
        self.sent_raw = account.sent_raw
        """Whether an id or signature came from a `Raw` reply. The server accepts any value that it sent itself."""
        self._rules = rules
        self._provider_tools: set[str] = set()
        self._call_ids: set[str] = set()
        self._waiting: list[tuple[str | None, str]] = []
        self._waiting_at = ""

    def refuse(self, where: str, problem: str) -> None:
        self.problems.append(f"{where}: {problem}" if where else problem)

    def model_refuses(self, message: str, body: Any = None) -> None:
        """`body` is the vendor's error body, where that differs from the API's usual one."""
        self.refusals.append(Failure(400, message, body=body))

    def provider_tool(self, where: str, name: str | None = None) -> None:
        """Adds a tool that the provider runs. Only Claude's have names."""
        if name:
            self._check_unique(where, name)
        self._provider_tools.add(name or "")

    def tool(self, where: str, name: str, schema: Json | None, *, strict: bool | None = None) -> None:
        self._check_name(where, name)
        self._check_unique(where, name)
        self.tools[name] = schema or {}
        if schema is not None:
            self.check_schema(where, schema, closed=bool(strict))

    def tool_choice(self, mode: str | None, name: str | None = None) -> None:
        """`mode` is auto, none or required. Call this after `tool`."""
        if mode and not self.tools and not self._provider_tools:
            self.refuse("tool_choice", "'tool_choice' is only allowed when 'tools' are specified.")
        elif name is not None and name not in self.tools and name not in self._provider_tools:
            self.refuse("tool_choice", f"Tool {name!r} not found in the provided tools.")
        self.must_call = mode == "required"
        self.forced_name = name
        self.callable_tools = [] if mode == "none" else [tool for tool in self.tools if name in (None, tool)]

    def check_schema(self, where: str, schema: Json, *, closed: bool = False) -> None:
        if schema.get("type") != "object":
            self.refuse(where, "Invalid schema: the top level must have type 'object'.")
        if banned := [word for word in self._rules.banned_at_root if word in schema]:
            self.refuse(where, f"Invalid schema: {banned[0]!r} is not supported at the top level.")
        if not isinstance(schema.get("properties", {}), dict) or not isinstance(schema.get("required", []), list):
            self.refuse(where, "Invalid schema: 'properties' must be an object and 'required' an array.")
        if closed:
            self.check_closed(where, schema)

    def check_closed(self, where: str, schema: Json) -> None:
        if any(part.get("additionalProperties") is not False for part in _objects_in(schema)):
            self.refuse(where, "Invalid schema: 'additionalProperties' must be false on every object.")

    def check_all_required(self, where: str, schema: Json) -> None:
        for part in _objects_in(schema):
            properties, required = part.get("properties", {}), part.get("required", [])
            if isinstance(properties, dict) and isinstance(required, list):
                for name in properties:
                    if name not in required:
                        self.refuse(where, f"Invalid schema: 'required' must list every property. Missing {name!r}.")

    def check_cache_markers(self, ttls: Sequence[str]) -> None:
        if len(ttls) > _MAX_CACHE_MARKERS:
            self.refuse("", f"A maximum of 4 blocks with cache_control may be provided. Found {len(ttls)}.")
        if "5m" in ttls and "1h" in ttls[ttls.index("5m") :]:
            self.refuse("", "A cache_control block with ttl '1h' must not come after one with ttl '5m'.")

    def instructions(self, where: str, texts: Sequence[str]) -> None:
        self.close_calls()
        self._check_content(where, texts, has_more=False)
        self.system.extend(texts)

    def user(self, where: str, texts: Sequence[str], media: Sequence[str] = ()) -> None:
        self.close_calls()
        self._check_content(where, texts, has_more=bool(media))
        self.turns.append(Turn("user", "\n".join(texts), media=list(media)))

    def assistant(self, where: str, texts: Sequence[str], *, has_more: bool, join: bool = False) -> None:
        """`has_more`: the message has content besides text. `join`: merge with a directly preceding assistant turn."""
        self._check_content(where, texts, has_more=has_more)
        if not (join and self.turns and self.turns[-1].role == "assistant"):
            self.close_calls()
            self.turns.append(Turn("assistant"))
        turn = self.turns[-1]
        turn.text = "\n".join(text for text in (turn.text, *texts) if text)

    def call(self, where: str, call_id: str | None, name: str, arguments: Json | str) -> None:
        """Adds to the assistant turn that was read last."""
        self._check_name(where, name)
        if call_id is not None:
            if not re.fullmatch(self._rules.call_id, call_id) and not self.sent_raw(call_id):
                self.refuse(where, f"The id {call_id!r} does not match the pattern '^{self._rules.call_id}$'.")
            # Some servers restart their ids on each turn, but none can tell two calls of one turn apart.
            in_this_turn = any(call_id == waiting for waiting, _ in self._waiting)
            if in_this_turn or (call_id in self._call_ids and not self.sent_raw(call_id)):
                self.refuse(where, f"Tool call ids must be unique; {call_id!r} is repeated.")
            self._call_ids.add(call_id)
        if isinstance(arguments, str):
            decoded = json_object(arguments)
            if decoded is None:
                self.refuse(where, "The arguments of a tool call must be a JSON object.")
            else:
                arguments = decoded
        self.turns[-1].calls.append(Call(name, arguments))
        self._waiting.append((call_id, name))
        self._waiting_at = where

    def result(
        self,
        where: str,
        call_id: str | None,
        texts: Sequence[str],
        media: Sequence[str] = (),
        *,
        name: str | None = None,
        is_error: bool | None = None,
    ) -> None:
        """Only Ollama may leave out the id, or give a name."""
        for index, (waiting_id, waiting_name) in enumerate(self._waiting):
            if (call_id is None or waiting_id in (None, call_id)) and name in (None, waiting_name):
                del self._waiting[index]
                break
        else:
            self.refuse(where, self._rules.orphan.format(call_id or name or "(no id)"))
        self._check_content(where, texts, has_more=bool(media))
        text = "\n".join(texts)
        failed = bool(_ERROR_TEXT.match(text)) if is_error is None else is_error
        self.turns.append(Turn("tool", text, is_error=failed, media=list(media)))

    def close_calls(self) -> None:
        """Reports calls that have no result. Called before each message that is not a result, and at the end."""
        if self._waiting:
            ids = ", ".join(call_id or name for call_id, name in self._waiting)
            self.refuse(self._waiting_at, self._rules.unanswered.format(ids))
            self._waiting = []

    def media(self, where: str, data: str, declared: str | None, allowed: Collection[str]) -> str:
        """Checks base64 data and returns its media type. Unknown formats pass, so tests need no real files."""
        try:
            content = base64.b64decode(data, validate=True)
        except ValueError:
            content = b""
        if not content:
            self.refuse(where, "Invalid base64 data.")
        found = next((kind for kind, magic in _MAGIC.items() if magic.match(content)), None)
        kind = declared or found
        if kind and kind not in allowed:
            self.refuse(where, f"Unsupported media type {kind!r}; expected one of {', '.join(allowed)}.")
        elif found and found != kind:
            self.refuse(where, f"The data was given as {kind} but appears to be {found}.")
        return kind or "application/octet-stream"

    def data_url(self, where: str, url: str, allowed: Collection[str]) -> str:
        if match := _DATA_URL.match(url):
            return self.media(where, url[match.end() :], match[1], allowed)
        self.refuse(where, "Expected a base64 data URL with a media type.")
        return "application/octet-stream"

    def image_url(self, where: str, url: str, allowed: Collection[str] = IMAGE_TYPES) -> str:
        return "image/*" if url.startswith(("http://", "https://")) else self.data_url(where, url, allowed)

    def video_url(self, where: str, url: str) -> str:
        return "video/*" if url.startswith(("http://", "https://")) else self.data_url(where, url, VIDEO_TYPES)

    def _check_unique(self, where: str, name: str) -> None:
        if name in self.tools or name in self._provider_tools:
            self.refuse(where, f"Tool names must be unique; {name!r} is repeated.")

    def _check_name(self, where: str, name: str) -> None:
        if not re.fullmatch(self._rules.tool_name, name):
            self.refuse(where, f"The tool name {name!r} does not match the pattern '^{self._rules.tool_name}$'.")

    def _check_content(self, where: str, texts: Sequence[str], *, has_more: bool) -> None:
        if not texts and not has_more:
            self.refuse(where, "Content must be non-empty.")
        elif not all(texts):
            self.refuse(where, "Text content blocks must be non-empty.")


def json_object(text: str | bytes) -> Json | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def subschemas(schema: Any) -> Iterator[Json]:
    """Yields a schema, or each of a list of schemas, and every schema inside."""
    if isinstance(schema, list):
        for item in schema:
            yield from subschemas(item)
    elif isinstance(schema, dict):
        yield schema
        for word in ("items", "prefixItems", "anyOf", "allOf", "oneOf"):
            yield from subschemas(schema.get(word))
        for word in ("properties", "$defs", "definitions"):
            if isinstance(schema.get(word), dict):
                yield from subschemas(list(schema[word].values()))


def _objects_in(schema: Json) -> Iterator[Json]:
    for part in subschemas(schema):
        kind = part.get("type")
        if kind == "object" or (isinstance(kind, list) and "object" in kind):
            yield part
