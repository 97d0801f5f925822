"""The base class that writes one API's request body, from bytes that are cached for each message and tool."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, groupby, takewhile
from operator import eq, itemgetter
from typing import Any, ClassVar

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.providers import Effort
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.config.profiles import UNKNOWN
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import Feature
from agentkernel_server.providers.request import media, prompted_tools, schemas
from agentkernel_server.providers.request.identifiers import wire_id, wire_name
from agentkernel_server.providers.types import ModelRequest

Item = Mapping[str, Any]
"""One entry of a request's list of messages."""

FRESH_THINKING = "fresh_thinking"
"""A key in a message's replay: the provider refused the thinking of earlier messages, so it is never sent again."""
JSON_INSTRUCTION = "asked"
"""A key in a message's replay: the instruction sent before this message. It is resent to keep the prompt cache."""

_LIMIT_FIELDS = (
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "max_new_tokens",
    "n_predict",
    "num_predict",
)
_RENDER_BATCH = 200
_ASK_FOR_JSON = "Give the final answer to this request as JSON alone, with no other text, valid under this schema: "


class Writer(ABC):
    """Writes one request. Its bytes depend only on what is stored, so a restart keeps the provider's cache."""

    max_tokens_fields: ClassVar[tuple[str, ...]]
    """The API's names for the output limit."""
    list_name: ClassVar[str] = "messages"
    has_tool_choice: ClassVar[bool] = True
    has_signed_thinking: ClassVar[bool] = False
    """Whether the API verifies the thinking that is sent back to it, and so may refuse it."""

    def __init__(self, config: ProviderConfig, request: ModelRequest, disabled: frozenset[Feature]) -> None:
        self.config = config
        self.quirks = config.quirks
        self.source = config.source
        self.disabled = disabled
        self.optional_features: set[Feature] = set()
        """The features in this request that can be disabled if the server refuses them."""
        self.request = prompted_tools.rewrite_request(request) if config.tools_mode == "text_match" else request
        self.tools = self.request.tools
        self.tail = "\n\n".join(filter(None, (request.tail.strip(), self._ask_for_tool(request))))
        self.schema = request.output_schema if self._uses_native_schema() else None
        """The output schema, if the API is to enforce it."""
        self.json_instruction = self._ask_for_json()
        """Text that this request adds after the history. It must be stored with the reply."""
        self.thinking_start = self._find_thinking_start()
        """The index of the first message whose thinking may be sent."""
        self.max_tokens: int | None = None
        """The output limit in the body, `extra_body` included. It is set when the body is written."""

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
    def takes_schema(self, schema: Json) -> bool: ...

    def merged(self, items: list[Json]) -> Sequence[Item]:
        """Merges adjacent items of one role, for chat templates that require alternating roles."""
        return items

    def finish(self, items: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
        """Adds the items that go before and after the history."""
        return items + self._user_text(self.tail)

    def body(self) -> bytes:
        history: list[tuple[str, bytes]] = []
        for _ in self._add_history(history):
            pass
        return self._body_around(history)

    async def body_async(self) -> bytes:
        """Like `body`, but lets other tasks run while a long history is rendered for the first time."""
        history: list[tuple[str, bytes]] = []
        for _ in self._add_history(history):
            await asyncio.sleep(0)
        return self._body_around(history)

    def _body_around(self, history: list[tuple[str, bytes]]) -> bytes:
        items = self.finish(history + self._user_text(self.json_instruction))
        settings = _overlaid(self.settings(), self.config.extra_body)
        settings.pop(self.list_name, None)
        self.max_tokens = _requested_tokens(settings, self.max_tokens_fields)
        parts = [orjson.dumps(settings)[:-1]]
        if self.tools:
            parts += (b',"tools":[', b",".join(self._tools()), b"]")
        parts += (b',"%s":[' % self.list_name.encode(), b",".join(self._alternating(items)), b"]}")
        return b"".join(parts)

    def may_use(self, feature: Feature) -> bool:
        if feature not in self.disabled:
            self.optional_features.add(feature)
        return feature not in self.disabled

    def call_id(self, call_id: str, caller: Message) -> str:
        return wire_id(call_id, caller, self.source)

    def effort(self) -> Effort | None:
        """Returns the `thinking` setting as a level, for the APIs that take no budget. None if thinking is off."""
        thinking = self.config.thinking
        if isinstance(thinking, str):
            return thinking
        if isinstance(thinking, bool) or thinking is None:
            return "medium" if thinking else None
        return "low" if thinking < 4096 else "medium" if thinking < 16_384 else "high"

    @staticmethod
    def encoded(items: Sequence[Item]) -> list[tuple[str, bytes]]:
        return [(item.get("role", ""), orjson.dumps(item)) for item in items]

    def _add_history(self, items: list[tuple[str, bytes]]) -> Iterator[None]:
        """Yields whenever other tasks should get a chance to run."""
        config, messages = self.config, self.request.messages
        form = (self.source, self.quirks.name, config.supports_image, config.supports_audio, config.supports_documents)
        keys = (repr((*form, False)), repr((*form, True)))
        caller = _NO_CALLER
        for index, message in enumerate(messages):
            with_thinking = index >= self.thinking_start or message.role == "user"
            cached = message.rendered.get("request")
            # Cache only one rendering, or each change of model would leave a copy of every image in memory.
            if cached is None or cached[0] != keys[with_thinking]:
                rendered = self._render(message, caller, with_thinking)
                cached = message.rendered["request"] = keys[with_thinking], rendered
                if index % _RENDER_BATCH == _RENDER_BATCH - 1:
                    yield
            items += cached[1]
            if message.call_ids:
                caller = message

    def _render(self, message: Message, caller: Message, with_thinking: bool) -> list[tuple[str, bytes]]:
        if message.role == "user":
            content = media.for_model(message.content, self.config)
            return self.encoded(self.user(content, caller) if content else ())
        own = with_thinking and message.replay.get("source") == self.source
        items = self.encoded(self.assistant(message, message.replay if own else {}))
        return self._user_text(message.replay.get(JSON_INSTRUCTION, "")) + items

    def _user_text(self, text: str) -> list[tuple[str, bytes]]:
        return self.encoded(self.user([{"type": "text", "text": text}], _NO_CALLER) if text else ())

    def _find_thinking_start(self) -> int:
        messages = self.request.messages
        if not self.has_signed_thinking:
            return 0
        if not self.may_use("old_thinking"):
            return len(messages)
        for index in range(len(messages) - 1, 0, -1):
            if FRESH_THINKING in messages[index].replay and messages[index].replay["source"] == self.source:
                return index
        return 0

    def _alternating(self, items: list[tuple[str, bytes]]) -> list[bytes]:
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
                schema = schemas.with_object_root(spec.schema, needs_properties=strict)
                tool = self.tool(wire_name(spec.name), spec.description, schema)
                # Sorted, since a client that registers the tool again may list the same keys in another order.
                spec.rendered[key] = orjson.dumps(tool, option=orjson.OPT_SORT_KEYS)
            yield spec.rendered[key]

    def _uses_native_schema(self) -> bool:
        # A native schema would also block tool calls that are written as text.
        if self.request.output_schema is None or self.config.tools_mode != "standard":
            return False
        return self.takes_schema(self.request.output_schema) and self.may_use("native_schema")

    def _ask_for_json(self) -> str:
        """Asks once in each run. Third-party servers may ignore a schema, or enforce it without showing the model."""
        schema, messages = self.request.output_schema, self.request.messages
        if schema is None or (self.schema is not None and self.quirks.schema == "native"):
            return ""
        instruction = _ASK_FOR_JSON + orjson.dumps(schema).decode()
        this_run = takewhile(lambda message: message.run_id == messages[-1].run_id, reversed(messages))
        return "" if any(message.replay.get(JSON_INSTRUCTION) == instruction for message in this_run) else instruction

    def _ask_for_tool(self, request: ModelRequest) -> str:
        """Emulates `tool_choice` where there is none: narrows `self.tools`, and returns an instruction."""
        if not request.tools or (self.has_tool_choice and self.tools):
            return ""
        if request.forced_tool is not None:
            self.tools = [tool for tool in self.tools if tool.name == request.forced_tool]
            return f"Call the tool {wire_name(request.forced_tool) if self.tools else request.forced_tool} now."
        if request.tool_choice == "none":
            self.tools = ()
            return "Answer without calling a tool." if self.config.tools_mode == "text_match" else ""
        return "Call one of the tools now." if request.tool_choice == "required" else ""


_NO_CALLER = Message("assistant", [])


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
