"""Decides what goes back to a model with each of its earlier replies, and renders the history from cached bytes.

Claude binds its thinking to everything before it in the request. So a reply with signed thinking stores a checksum of
that prefix, and the `end` seeds that it was sent. While the checksum matches, both are sent again where they were.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from agentkernel_protocol.base import Json
from agentkernel_server.model.messages import Message
from agentkernel_server.providers.config.options import Options
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ModelRequest

Encoded = list[tuple[str, bytes]]
"""Entries of a request's list of messages, each with its role."""
LeftOut = Mapping[str, Sequence[int]]
"""Media that the provider has refused: by message id, the indexes among that message's media."""

# The keys that a request adds to the `replay` of its reply.
INSTRUCTION = "asked"
"""What the kernel asked for in words before this reply. It is sent again, to keep the prompt cache."""
FRESH_THINKING = "fresh_thinking"
"""The provider refused its own data in earlier messages, so that data is never sent again."""
PREFIX = "prefix"
TAIL = "tail"
REFUSED_MEDIA = "refused_media"

_RENDER_BATCH = 200


class Form(NamedTuple):
    """How one message is rendered."""

    replay: bool = True
    """Whether a reply has the data that only its own model can read."""
    thinking: bool = True
    tail: bool = False
    left_out: Sequence[int] = ()


_WHOLE = Form()
_PLAIN = Form(replay=False)


class _Rendered(NamedTuple):
    """Where the rendering of an earlier request ended."""

    messages: list[Message]
    items: Encoded
    prefix: int | None
    tails: dict[str, str]
    caller: Message


class History:
    def __init__(self, config: ProviderConfig, request: ModelRequest, options: Options, *, is_signed: bool) -> None:
        """`is_signed`: the API verifies the thinking that is sent back to it, and so may refuse it."""
        self._config, self._request, self._options = config, request, options
        self._source = config.source
        self.replay_start = self._find_replay_start() if is_signed else 0
        """The index of the first message that may have its provider's data."""
        self.items: Encoded = []
        self.prefix: int | None = None
        """The checksum of the request up to the end of the history, if the model may bind thinking to it."""
        self.tails: dict[str, str] = {}
        """The earlier tails in `items`, by the id of the reply that follows each."""
        self.stale: list[Message] = []
        """The replies whose thinking was left out, because what came before them has changed."""
        self._has_changed_prefix = False
        """If so, what is sent also depends on what the provider has refused, so the next request starts again."""

    def is_own(self, message: Message) -> bool:
        return message.replay.get("source") == self._source

    def render(
        self, render: Callable[[Message, Message, Form], Encoded], variant: str, head: int | None, left_out: LeftOut
    ) -> Iterator[None]:
        """Fills `items`, and yields whenever other tasks should get a chance to run.

        `variant` names all else that a message's bytes depend on. `head` is the checksum of the prompt and the tools.
        """
        messages, cache, start = list(self._request.messages), self._request.render_cache, self.replay_start
        key = variant, head, start, self._request.tails_removed_through
        done = None if left_out else cache.get(key)
        if done is None or done.messages != messages[: len(done.messages)]:
            done = _Rendered([], [], head, {}, NO_CALLER)
        self.items = items = done.items.copy()
        self.prefix, self.tails, self.stale, caller = done.prefix, done.tails.copy(), [], done.caller
        for index, message in enumerate(messages[len(done.messages) :], len(done.messages)):
            form = _WHOLE if index >= start or message.role == "user" else _PLAIN
            if left_out and message.message_id in left_out:
                form = Form(left_out=left_out[message.message_id])
            elif head is not None and form is _WHOLE and PREFIX in message.replay and self.is_own(message):
                form = self._bound_form(message)
            cached = message.rendered.get("request")
            # Cache only one rendering, or each change of model would leave a copy of every image in memory.
            if cached is None or cached[0] != variant or (cached[1] is not form and cached[1] != form):
                rendered = render(message, caller, form)
                own_checksum = b"" if head is None else checksum(data for _, data in rendered).to_bytes(4)
                cached = message.rendered["request"] = variant, form, rendered, own_checksum
                if index % _RENDER_BATCH == _RENDER_BATCH - 1:
                    yield
            items += cached[2]
            if self.prefix is not None:
                self.prefix = zlib.crc32(cached[3], self.prefix)
            if message.call_ids:
                caller = message
        cache.clear()
        if not (left_out or self._has_changed_prefix):
            cache[key] = _Rendered(messages, items, self.prefix, self.tails, caller)

    def _bound_form(self, message: Message) -> Form:
        tail = message.replay.get(TAIL, "")
        if tail and message.position <= self._request.tails_removed_through:
            tail, is_stale = "", True
        else:
            is_stale = message.replay[PREFIX] != self.prefix
        self._has_changed_prefix |= is_stale
        # Other servers of Anthropic's API do not bind thinking, and some need all of it back.
        if is_stale and (self._config.traits.binds_thinking or not self._options.allows("stale_thinking")):
            self.stale.append(message)
            return Form(thinking=False)
        if not tail:
            return _WHOLE
        self.tails[message.message_id] = tail
        return Form(tail=True)

    def _find_replay_start(self) -> int:
        messages = self._request.messages
        if not self._options.allows("old_thinking"):
            return len(messages)
        for index in range(len(messages) - 1, 0, -1):
            if FRESH_THINKING in messages[index].replay and self.is_own(messages[index]):
                return index
        return 0


NO_CALLER = Message("assistant", [])


def checksum(parts: Iterable[bytes]) -> int:
    value = 0
    for part in parts:
        value = zlib.crc32(part, value)
    return value


def last_reply(config: ProviderConfig, request: ModelRequest) -> Message:
    """Returns the model's latest reply in the request, or an empty message."""
    source = config.source
    return next((each for each in reversed(request.messages) if each.replay.get("source") == source), NO_CALLER)


def refused_media(reply: Message, request: ModelRequest) -> LeftOut:
    """Returns the media of the request that the provider had refused by the time of this reply."""
    earlier = reply.replay.get(REFUSED_MEDIA, {})
    shown = (message.message_id for message in request.messages) if earlier else ()
    return {each: earlier[each] for each in shown if each in earlier}


def has_signed_data(reply: Message) -> bool:
    is_signed = any(block.get("signature") for block in reply.content)
    return is_signed or "opaque" in reply.replay or "reasoning_details" in reply.replay


def without_thinking(replay: Json) -> Json:
    """Keeps the blocks of the provider's own tools, and the citations."""
    opaque = [each for each in replay.get("opaque", ()) if each[1].get("type") != "redacted_thinking"]
    return {"opaque": opaque, "extras": replay.get("extras", {})}
