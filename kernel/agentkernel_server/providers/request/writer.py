"""What the wire APIs share: a writer joins a request from cached bytes, and a reader fills a draft from reads."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, groupby, takewhile
from operator import eq, itemgetter
from typing import Any, ClassVar

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.providers import Effort
from agentkernel_server.model.messages import Block, Message, ToolSpec
from agentkernel_server.providers.config.profiles import UNKNOWN
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import Feature
from agentkernel_server.providers.request import media, prompted_tools, schemas
from agentkernel_server.providers.request.identifiers import wire_id, wire_name
from agentkernel_server.providers.response.reply_limit import requested_tokens
from agentkernel_server.providers.types import ModelRequest

Item = Mapping[str, Any]
"""One entry of a request's list of messages."""

FRESH_THINKING = "fresh_thinking"
"""In a message's replay: the provider refused the thinking before it, which is therefore never sent again."""
ASKED = "asked"
"""In a message's replay: words of the kernel's that came before it, and stay there for the provider's cache."""

_RENDERED_TOGETHER = 200
_ASK_FOR_JSON = "Give the final answer to this request as JSON alone, with no other text, valid under this schema: "


class Writer(ABC):
    """Writes one request. Its bytes depend only on what is stored, so a restart keeps the provider's cache."""

    path: ClassVar[str]
    max_tokens_fields: ClassVar[tuple[str, ...]]
    """The API's names for the output limit."""
    list_name: ClassVar[str] = "messages"
    has_tool_choice: ClassVar[bool] = True

    def __init__(self, config: ProviderConfig, request: ModelRequest, without: frozenset[Feature]) -> None:
        self.config = config
        self.quirks = config.quirks
        self.source = config.source
        self.without = without
        self.used: set[Feature] = set()
        """The features in this request that it could do without."""
        self.request = prompted_tools.in_words(request) if config.tools_mode == "text_match" else request
        self.tools = self.request.tools
        self.tail = "\n\n".join(filter(None, (request.tail.strip(), self._ask_for_tool(request))))
        self.schema = request.output_schema if request.output_schema is not None and self._is_native() else None
        """The output schema, if the API is to enforce it."""
        self.asked = self._ask_for_json()
        """Words that this request adds after the history, and that its reply must keep."""
        self.fresh_from = self._fresh_from()
        """The index of the first message whose thinking may be sent."""
        self.max_tokens: int | None = None
        """The output limit in the body, `extra_body` included. It is set when the body is written."""

    @abstractmethod
    def settings(self) -> Item:
        """The body, but for its tools and messages."""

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
        """Neighbours of one role as one, for the chat templates that demand turns."""
        return items

    def finish(self, items: list[tuple[str, bytes]]) -> list[tuple[str, bytes]]:
        """Adds what goes around the history."""
        return items + self._said(self.tail)

    def body(self) -> bytes:
        history: list[tuple[str, bytes]] = []
        for _ in self._add_history(history):
            pass
        return self._body_around(history)

    async def body_in_steps(self) -> bytes:
        """The same, but lets other tasks run while a long history is rendered for the first time."""
        history: list[tuple[str, bytes]] = []
        for _ in self._add_history(history):
            await asyncio.sleep(0)
        return self._body_around(history)

    def _body_around(self, history: list[tuple[str, bytes]]) -> bytes:
        items = self.finish(history + self._said(self.asked))
        settings = _overlaid(self.settings(), self.config.extra_body)
        settings.pop(self.list_name, None)
        self.max_tokens = requested_tokens(settings, self.max_tokens_fields)
        parts = [orjson.dumps(settings)[:-1]]
        if self.tools:
            parts += (b',"tools":[', b",".join(self._tools()), b"]")
        parts += (b',"%s":[' % self.list_name.encode(), b",".join(self._alternating(items)), b"]}")
        return b"".join(parts)

    def may_use(self, feature: Feature) -> bool:
        if feature not in self.without:
            self.used.add(feature)
        return feature not in self.without

    def call_id(self, call_id: str, caller: Message) -> str:
        return wire_id(call_id, caller, self.source)

    def effort(self) -> Effort | None:
        """The `thinking` setting, when it is on, for the APIs that take only a level."""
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
        """Yields where a pause is due."""
        config, messages = self.config, self.request.messages
        form = (self.source, self.quirks.name, config.supports_image, config.supports_audio, config.supports_documents)
        keys = (repr((*form, False)), repr((*form, True)))
        caller = _NOBODY
        for index, message in enumerate(messages):
            with_thinking = index >= self.fresh_from or message.role == "user"
            cached = message.rendered.get("request")
            # One form is kept, as a change of model would otherwise leave a copy of every image behind.
            if cached is None or cached[0] != keys[with_thinking]:
                cached = message.rendered["request"] = (
                    keys[with_thinking],
                    self._render(message, caller, with_thinking),
                )
                if index % _RENDERED_TOGETHER == _RENDERED_TOGETHER - 1:
                    yield
            items += cached[1]
            if message.call_ids:
                caller = message

    def _render(self, message: Message, caller: Message, with_thinking: bool) -> list[tuple[str, bytes]]:
        if message.role == "user":
            content = media.fitted(message.content, self.config)
            return self.encoded(self.user(content, caller) if content else ())
        own = with_thinking and message.replay.get("source") == self.source
        items = self.encoded(self.assistant(message, message.replay if own else {}))
        return self._said(message.replay.get(ASKED, "")) + items

    def _said(self, text: str) -> list[tuple[str, bytes]]:
        return self.encoded(self.user([{"type": "text", "text": text}], _NOBODY) if text else ())

    def _fresh_from(self) -> int:
        messages = self.request.messages
        if self.config.protocol not in ("claude", "openai_responses"):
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
            return list(map(itemgetter(1), items))  # The usual case takes no step of Python for each message.
        joined: list[bytes] = []
        for role, run in groupby(items, itemgetter(0)):
            neighbours = [data for _, data in run]
            if len(neighbours) > 1 and role in ("user", "assistant"):
                joined += map(orjson.dumps, self.merged([orjson.loads(data) for data in neighbours]))
            else:
                joined += neighbours
        return joined

    def _tools(self) -> Iterator[bytes]:
        # Known providers refuse an object with no `properties`. Any other gets the schema as it was registered.
        strict = self.quirks is not UNKNOWN
        key = (self.config.protocol, strict)
        for spec in self.tools:
            if key not in spec.rendered:
                spec.rendered[key] = self._render_tool(spec, strict)
            yield spec.rendered[key]

    def _render_tool(self, spec: ToolSpec, strict: bool) -> bytes:
        # Sorted, since a client that registers the tool again may list the same keys in another order.
        schema = schemas.with_object_root(spec.schema, needs_properties=strict)
        return orjson.dumps(self.tool(wire_name(spec.name), spec.description, schema), option=orjson.OPT_SORT_KEYS)

    def _is_native(self) -> bool:
        schema = self.request.output_schema or {}
        # A schema would also shut out calls that are written as text.
        return self.config.tools_mode == "standard" and self.takes_schema(schema) and self.may_use("native_schema")

    def _ask_for_json(self) -> str:
        """Once a run. Other servers than the vendors' may ignore a schema, or enforce it unseen by the model."""
        schema, messages = self.request.output_schema, self.request.messages
        if schema is None or (self.schema is not None and self.quirks.schema == "native"):
            return ""
        words = _ASK_FOR_JSON + orjson.dumps(schema).decode()
        this_run = takewhile(lambda message: message.run_id == messages[-1].run_id, reversed(messages))
        return "" if any(message.replay.get(ASKED) == words for message in this_run) else words

    def _ask_for_tool(self, request: ModelRequest) -> str:
        """Where there is no `tool_choice`, the choice is made by what is offered and said."""
        if not request.tools or (self.has_tool_choice and self.tools):
            return ""
        if request.forced_tool is not None:
            self.tools = [tool for tool in self.tools if tool.name == request.forced_tool]
            return f"Call the tool {wire_name(request.forced_tool) if self.tools else request.forced_tool} now."
        if request.tool_choice == "none":
            self.tools = ()
            return "Answer without calling a tool." if self.config.tools_mode == "text_match" else ""
        return "Call one of the tools now." if request.tool_choice == "required" else ""


_NOBODY = Message("assistant", [])


def in_order(message: Message, replay: Json) -> Iterator[tuple[Block, Json]]:
    """A message's blocks but blank text, each with its extras, and with the opaque items back in their places."""
    opaque, extras = replay.get("opaque", ()), replay.get("extras", {})
    for index, block in enumerate([*message.content, None]):
        yield from (({"type": "opaque"}, item) for place, item in opaque if place == index)
        if block is not None and (block["type"] != "text" or block["text"].strip()):
            yield block, extras.get(str(index), {})


def joined(content: list[Block], kind: str) -> str:
    return "\n\n".join(block[kind] for block in content if block["type"] == kind and block[kind].strip())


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


def count(usage: Any, name: str) -> int:
    value = usage.get(name) if isinstance(usage, dict) else None
    return int(value) if isinstance(value, int | float) and 0 < value < 2**40 else 0
