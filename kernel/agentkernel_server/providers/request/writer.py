"""The base class that writes one API's request body, from bytes that are cached for each message and tool."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, groupby, takewhile
from operator import eq, itemgetter
from typing import Any, ClassVar

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.model import loose_schemas
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.config.options import Options, Refusal
from agentkernel_server.providers.config.profiles import UNKNOWN
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.request import history, media, prompted_tools, schemas
from agentkernel_server.providers.request.history import NO_CALLER, Encoded, Form, History, LeftOut
from agentkernel_server.providers.request.identifiers import wire_id, wire_name
from agentkernel_server.providers.request.settings import Settings
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.util import large_json

Item = Mapping[str, Any]
"""One entry of a request's list of messages."""

_LIMIT_FIELDS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "n_predict",
    "num_predict",
)
_ASK_FOR_JSON = "Give the final answer to this request as JSON alone, with no other text, valid under this schema: "


class Writer(ABC):
    """Writes one request. Its bytes depend only on what is stored, so a restart keeps the provider's cache."""

    max_tokens_fields: ClassVar[tuple[str, ...]]
    """The API's names for the output limit."""
    list_name: ClassVar[str] = "messages"
    has_tool_choice: ClassVar[bool] = True
    has_signed_thinking: ClassVar[bool] = False
    """Whether the API verifies the thinking that is sent back to it, and so may refuse it."""

    def __init__(
        self, config: ProviderConfig, request: ModelRequest, refusals: frozenset[Refusal], left_out: LeftOut
    ) -> None:
        self.config = config
        self.quirks = config.quirks
        self.source = config.source
        self.left_out = left_out
        self.options = Options(refusals)
        self.request = prompted_tools.rewrite_request(request) if config.tools_mode == "text_match" else request
        self.tools = self.request.tools
        self.tail = request.tail.strip()
        self.binds_thinking = config.protocol == "claude" or config.traits.is_claude
        self.history = History(
            config, self.request, self.options, is_signed=self.has_signed_thinking or self.binds_thinking
        )
        self.chosen = Settings(config, self.options)
        self.choose_thinking()
        self.tool_choice: str | None = None
        """`auto`, `none`, `required` or `named`, or None if the request has no `tool_choice`."""
        self._choice_for_one_request = ""
        asked_for_tool = self._choose_tools(request)
        self.schema = self._choose_schema()
        """The output schema in the API's form, if the API is to enforce it."""
        self._instruction = "\n\n".join(filter(None, (self._ask_for_json(), asked_for_tool)))
        self.max_tokens: int | None = None
        """The output limit in the body, `extra_body` included. It is set when the body is written."""

    @abstractmethod
    def choose_thinking(self) -> None:
        """Decides how to send the `thinking` setting, on which other parameters depend."""

    @abstractmethod
    def settings(self) -> Item:
        """Returns the body without its tools and messages."""

    @abstractmethod
    def tool(self, name: str, description: str, schema: Json) -> Item: ...

    @abstractmethod
    def user(self, content: list[Block], caller: Message) -> Sequence[Item]:
        """`caller` is the message whose calls any results answer."""

    @abstractmethod
    def assistant(self, message: Message, replay: Json) -> Sequence[Item]:
        """`replay` is empty unless the message's thinking may go back to this model."""

    @abstractmethod
    def native_schema(self, schema: Json) -> Json | None:
        """Returns the output schema for the API's own field, or None if it must be asked for in words."""

    def merged(self, items: list[Json]) -> Sequence[Item]:
        """Merges adjacent items of one role, for chat templates that require alternating roles."""
        return items

    def finish(self, items: Encoded, tail: Encoded) -> Encoded:
        """Returns the whole list. The next request may lack `tail`, so a cache breakpoint belongs before it."""
        return items + tail

    def paused_turn(self, partial: Message) -> Sequence[Item]:
        """Returns the items that make the model go on with a reply that the provider paused."""
        return [*self.assistant(partial, partial.replay), *self.user([{"type": "text", "text": "Continue."}], partial)]

    def body(self) -> bytes:
        for _ in self._render_history():
            pass
        return self._body_around_history(None)

    async def body_async(self, partial: Message | None, shown: ProviderConfig | None = None) -> bytes:
        """Like `body`, but lets other tasks run while a long history is rendered for the first time."""
        for _ in self._render_history():
            await asyncio.sleep(0)
        self.config = shown or self.config
        return self._body_around_history(partial)

    @property
    def wanted_max_tokens(self) -> int | None:
        """The output limit to send, unless the provider has refused it."""
        return self.config.max_tokens

    @property
    def chosen_max_tokens(self) -> int | None:
        """The output limit in the provider's settings. Unlike `max_tokens`, it is known before the body is written."""
        of_extra_body = _requested_tokens(self.config.extra_body, _LIMIT_FIELDS) if self.config.extra_body else None
        return max(of_extra_body or 0, self.wanted_max_tokens or 0) or None

    def replay_for(self, reply: Message) -> Json:
        """Returns what later requests must know of this one, to be stored with its reply."""
        replay: Json = {
            history.INSTRUCTION: self._instruction,
            history.FRESH_THINKING: self.options.is_refused("old_thinking"),
            history.REFUSED_MEDIA: self.left_out,
        }
        if self.history.prefix is not None and history.has_signed_data(reply):
            replay |= {history.PREFIX: self.history.prefix, history.TAIL: self.new_tail()}
        return {name: value for name, value in replay.items() if value}

    def new_tail(self) -> str:
        """Returns the tail, unless the history already ends with the same one."""
        return "" if self.tail == next(reversed(self.history.tails.values()), "") else self.tail

    def call_id(self, call_id: str, caller: Message) -> str:
        return wire_id(call_id, caller, self.source)

    @staticmethod
    def encoded(items: Sequence[Item]) -> Encoded:
        return [(item.get("role", ""), large_json.dumps(item)) for item in items]

    def _body_around_history(self, partial: Message | None) -> bytes:
        tail = "\n\n".join(filter(None, (self.new_tail(), self._choice_for_one_request)))
        items = self.finish(self.history.items + self._user_text(self._instruction), self._user_text(tail))
        if partial is not None:
            items += self.encoded(self.paused_turn(partial))
        settings = _overlaid(self.settings(), self.config.extra_body)
        settings.pop(self.list_name, None)
        self.max_tokens = _requested_tokens(settings, self.max_tokens_fields)
        parts = [orjson.dumps(settings)[:-1]]
        if tools := b",".join(self._tools()):
            parts += (b',"tools":[', tools, b"]")
        parts += (b',"%s":[' % self.list_name.encode(), b",".join(self._alternating(items)), b"]}")
        return b"".join(parts)

    def _render_history(self) -> Iterator[None]:
        config = self.config
        supported = config.supports_image, config.supports_audio, config.supports_video, config.supports_documents
        refused = self.options.is_refused("file_part"), self.options.is_refused("reasoning_fields")
        variant = repr((self.source, self.quirks.name, supported, refused))
        head = history.checksum((self.request.system.encode(), *self._tools())) if self.binds_thinking else None
        return self.history.render(self._render, variant, head, self.left_out)

    def _render(self, message: Message, caller: Message, form: Form) -> Encoded:
        if message.role == "user":
            content = media.for_model(message.content, self.config, form.left_out)
            return self.encoded(self.user(content, caller) if content else ())
        replay = message.replay if form.replay and self.history.is_own(message) else {}
        items = self.encoded(self.assistant(message, replay if form.thinking else history.without_thinking(replay)))
        tail = self._user_text(message.replay[history.TAIL]) if form.tail else []
        return self._user_text(message.replay.get(history.INSTRUCTION, "")) + tail + items

    def _user_text(self, text: str) -> Encoded:
        return self.encoded(self.user([{"type": "text", "text": text}], NO_CALLER) if text else ())

    def _alternating(self, items: Encoded) -> list[bytes]:
        roles = list(map(itemgetter(0), items))
        if not {"user", "assistant"}.intersection(compress(roles, map(eq, roles, roles[1:]))):
            return list(map(itemgetter(1), items))  # The usual case needs no Python loop over the messages.
        joined: list[bytes] = []
        for role, run in groupby(items, itemgetter(0)):
            neighbours = [data for _, data in run]
            if len(neighbours) > 1 and role in ("user", "assistant"):
                joined += map(orjson.dumps, self.merged([orjson.loads(data) for data in neighbours]))
            else:
                joined += neighbours
        return joined

    def _tools(self) -> Iterator[bytes]:
        # Known providers refuse an object with no `properties`. Other servers get the schema as it was registered.
        strict = self.quirks is not UNKNOWN
        key = (self.config.protocol, strict)
        for spec in self.tools:
            if key not in spec.rendered:
                # They also read every schema as 2020-12, whichever draft it names.
                is_old = strict and "/draft-0" in str(spec.schema.get("$schema"))
                schema = loose_schemas.standardize(spec.schema) if is_old else spec.schema
                schema = schemas.with_object_root(schema, needs_properties=strict)
                tool = self.tool(wire_name(spec.name), spec.description, schema)
                # Sorted, since a client that registers the tool again may list the same keys in another order.
                spec.rendered[key] = large_json.dumps(tool, orjson.OPT_SORT_KEYS)
            yield spec.rendered[key]
        yield from map(orjson.dumps, self.config.provider_tools)

    def _choose_schema(self) -> Json | None:
        # A native schema would also block tool calls that are written as text.
        if self.request.output_schema is None or self.config.tools_mode != "standard":
            return None
        schema = self.native_schema(self.request.output_schema)
        # A provider that refuses one schema may take another.
        is_allowed = schema and self.options.allows("output_schema", str(history.checksum([orjson.dumps(schema)])))
        return schema if is_allowed else None

    def _ask_for_json(self) -> str:
        """Asks once in each run. Third-party servers may ignore a schema, or enforce it without showing the model."""
        schema, messages = self.request.output_schema, self.request.messages
        if schema is None or (self.schema is not None and self.quirks.schema == "native"):
            return ""
        instruction = _ASK_FOR_JSON + orjson.dumps(schema).decode()
        this_run = takewhile(lambda message: message.run_id == messages[-1].run_id, reversed(messages))
        is_asked = any(instruction in message.replay.get(history.INSTRUCTION, "") for message in this_run)
        return "" if is_asked else instruction

    def _choose_tools(self, request: ModelRequest) -> str:
        """Sets `tool_choice`. Returns the instruction that takes its place if the model refuses it."""
        choice = "named" if request.forced_tool is not None else request.tool_choice
        if choice == "auto" or not (request.tools or self.config.provider_tools):
            return ""
        name = request.forced_tool or ""
        instruction = {
            "none": "Answer this request without calling a tool.",
            "required": "Call one of the tools now.",
            "named": f"Call the tool {wire_name(name) if self.tools else name} now.",
        }[choice]
        if self.has_tool_choice and choice in self.quirks.tool_choices and (self.tools or not request.tools):
            self.tool_choice = self.chosen.tool_choice(choice)
            return "" if self.tool_choice == choice else instruction
        # Small local models follow a shorter list of tools better than they follow words.
        if choice != "required":
            self.tools = [tool for tool in self.tools if tool.name == name]
        if choice != "none" or self.config.tools_mode == "text_match":
            self._choice_for_one_request = instruction
        return ""


def blocks_with_extras(message: Message, replay: Json) -> Iterator[tuple[Block | None, Json]]:
    """Yields each block with its provider data, and skips blank text. An item that only the provider can read, such as
    encrypted reasoning, is yielded in its place with None for the block."""
    opaque, extras = replay.get("opaque", ()), replay.get("extras", {})
    for index, block in enumerate([*message.content, None]):
        yield from ((None, item) for place, item in opaque if place == index)
        if block is not None and (block["type"] != "text" or block["text"].strip()):
            yield block, extras.get(str(index), {})


def joined_text(content: list[Block]) -> str:
    return "\n\n".join(block["text"] for block in content if block["type"] == "text" and block["text"].strip())


def _overlaid(settings: Item, extra: Json) -> Json:
    result = dict(settings)
    for name, value in extra.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict) and isinstance(result.get(name), dict):
            result[name] = _overlaid(result[name], value)
        else:
            result[name] = value
    return result


def _requested_tokens(settings: Mapping[str, Any], own_fields: tuple[str, ...]) -> int | None:
    """Returns the output limit in a request body, or None if a server might apply none.

    Only the API's own fields set a limit. Another field can raise it, since some servers prefer that field.
    """
    options = settings.get("options")
    places = (settings, options) if isinstance(options, dict) else (settings,)
    found = [(name, place[name]) for place in places for name in _LIMIT_FIELDS if place.get(name) is not None]
    if not any(name in own_fields for name, _ in found):
        return None
    if not all(type(value) in (int, float) and value >= 1 for _, value in found):
        return None  # Local servers take -1 for no limit.
    return int(max(value for _, value in found))
