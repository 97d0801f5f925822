"""Builds a reply as it arrives. Every API's reader writes to a builder, which passes the deltas to the sink."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block, Citation
from agentkernel_server.model.messages import ToolSpec
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.pricing import PriceFactors
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.response.citations import MAX_CITATIONS
from agentkernel_server.providers.response.json_values import (
    approximate_size,
    fix_surrogates,
    inexact_numbers_in_reads,
    numbers_in,
    read_object,
    sanitized,
)
from agentkernel_server.providers.response.reply_limit import ReplyLimit, TokenCounter
from agentkernel_server.providers.response.tags import CallTags, Emit, ThinkTags, split_unopened
from agentkernel_server.providers.types import ModelReply, StreamSink
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.numbers import first_inexact_number
from agentkernel_server.util.text_tokens import estimate_text

_UNOPENED_THINKING = "unopened_thinking"
"""A key in a reply's replay: its thinking had no opening tag, so the model's next reply will probably have none."""
_MAX_REFUSAL_LENGTH = 2000
_MAX_ID_LENGTH = 200
_DELTA_LENGTH = 16_384
NOT_RUN = "This call was not run:"
_TRUNCATED = f"{NOT_RUN} the output limit cut its arguments short. Call the tool again with less input."
_INEXACT = (
    f"{NOT_RUN} the number {{}} cannot be passed on exactly. "
    "Write it as a string if the tool takes one, or else use at most 15 digits if rounding it is right."
)
_INVALID = f"{NOT_RUN} its arguments are not a valid JSON object. Call the tool again."


@dataclass(slots=True, eq=False)
class Part:
    """One content block that is being received."""

    kind: Literal["text", "thinking", "call", "opaque"]
    pieces: list[str] = field(default_factory=list)
    high_surrogate: str = ""
    """The first half of a surrogate pair, held until the second arrives."""
    extra: Json = field(default_factory=dict)
    """Data to send back to the provider with this block. For an opaque block, the whole block."""
    signature: str = ""
    call_id: str = ""
    provider_id: str = ""
    name: str = ""
    truncated: bool = False
    inexact_number: str = ""
    """A number in the arguments that was rounded before they became text."""
    citations: list[Citation] = field(default_factory=list)

    def text(self) -> str:
        return "".join(self.pieces)


class ReplyBuilder:
    def __init__(
        self,
        config: ProviderConfig,
        tools: Sequence[ToolSpec],
        sink: StreamSink,
        *,
        tagged: bool,
        last_replay: Container[str] = (),
    ) -> None:
        """With `tagged`, tool calls are parsed from tags in the text. `last_replay` is from the model's last reply."""
        self.limit = ReplyLimit()
        self.stop_reason = ""
        self.refusal = ""
        """The provider's reason for a refusal, if that is not the reply's text."""
        self.usage: Usage | None = None
        """What the provider has reported of the request in progress."""
        self.has_final_usage = False
        self.price_factors = PriceFactors()
        self.prompt_tokens = 0
        """The size of the first request, if the provider reports that apart from the usage."""
        self.request_id = self.response_id = self.response_model = ""
        self.ran_provider_tools = False
        self.has_wrong_deltas = False
        """Whether some text was streamed as thinking, or the reverse."""
        self.citations: list[Citation] = []
        """The sources that the provider gave for the reply as a whole."""
        self.replay: Json = {}
        self.progress = 0
        """Rises with each piece of the reply, and not with keep-alives."""
        self.lenient = False
        """Whether the stream so far may hold a lone surrogate."""
        self.reads: list[bytes] = []
        """The bytes that the current events were parsed from."""
        self._rounded: tuple[bytes | None, dict[float, str]] = None, {}
        self._config, self._tools, self._sink = config, tools, sink
        self._parts: list[Part] = []
        self._text: Part | None = None
        self._thinking: Part | None = None
        self._tagged_thinking: Part | None = None
        self._has_removed_tags = False
        self._last_written: Part | None = None
        self._names: dict[str, str] | None = None
        self._call_tags = CallTags(self._add_text, self._add_tagged_call) if tagged else None
        self.text: Emit = self._add_tagged_text if tagged else self._add_text
        self.think_tags = ThinkTags(self.text, self._add_tagged_thinking)
        """Takes the text of APIs whose servers may put thinking between tags."""
        is_likely = _UNOPENED_THINKING in last_replay or (
            config.traits.starts_thinking and config.thinking is not False
        )
        self.think_tags.expects_unopened = is_likely and not tagged

    def open(self, kind: Literal["text", "thinking", "call", "opaque"]) -> Part:
        """Starts a block. Text and thinking deltas go to the latest block of their kind."""
        self.limit.add_block()
        part = Part(kind)
        self._parts.append(part)
        self.progress += 1
        if kind == "text":
            self._text = part
        elif kind == "thinking":
            self._thinking = part
        elif kind == "call":
            part.call_id = new_id("call")
        return part

    def thinking(self, delta: str, part: Part | None = None) -> None:
        if delta and (delta := self._add(part or self._thinking or self.open("thinking"), delta, self.limit.thinking)):
            self.think_tags.expects_unopened = False  # If thinking comes before any text, the server separates them.
            self._sink.thinking(delta)

    def hold(self, part: Part, delta: str) -> None:
        """Keeps a delta that may turn out to be text or thinking, until `release`."""
        if delta:
            self._add(part, delta, self.limit.thinking)

    def release(self, part: Part, kind: Literal["text", "thinking"]) -> None:
        text, part.pieces, part.kind = part.text(), [], kind
        if kind == "thinking":
            self.thinking(text, part)
        else:
            latest, self._text = self._text, part
            self.text(text)
            self._text = latest

    def arguments(self, call: Part, delta: Any) -> None:
        """Takes a piece of JSON text, or the whole input as a value."""
        if delta is None:
            return
        if not isinstance(delta, str):
            delta = self.as_text(call, delta)
        if delta and (delta := self._add(call, delta, self.limit.answer)):
            self._sink.tool_input(call.call_id, self._tool_name(call.name), delta)

    def as_text(self, call: Part, arguments: Any) -> str:
        """For arguments that came as a value in the current event. Notes any number that parsing the event rounded."""
        if self.reads and self._rounded[0] is not self.reads[-1]:
            numbers = inexact_numbers_in_reads(self.reads)
            self._rounded = self.reads[-1], {float(number): number[:60] for number in numbers}
        if rounded := self._rounded[1]:
            changed = (rounded[each] for each in numbers_in(arguments) if type(each) is float and each in rounded)
            call.inexact_number = call.inexact_number or next(changed, "")
        return orjson.dumps(self._cleaned(arguments)).decode()

    def replace_arguments(self, call: Part, arguments: str) -> None:
        self.limit.answer.add(arguments[sum(map(len, call.pieces)) :])
        call.pieces = [arguments]

    def check_size(self, body_bytes: int) -> None:
        """Checks the limits that no delta counts towards. Raises AttemptError."""
        metadata = sum(len(part.signature) + len(part.provider_id) + len(part.name) for part in self._parts)
        extras = ([part.extra, part.citations] for part in self._parts)
        metadata += approximate_size([self.replay, self.citations, *extras])
        self.limit.check_body(body_bytes, self.progress, metadata)

    def finish(self) -> ModelReply:
        self.think_tags.close()
        if self._call_tags:
            self._call_tags.close()
        for part in self._parts:
            self._flush_surrogate(part)
        self._separate_unopened_thinking()
        content: list[Block] = []
        broken: dict[str, str] = {}
        ids: dict[str, str] = {}
        extras: Json = {}
        opaque: list[Any] = []
        for part in self._parts:
            if part.kind == "opaque":
                opaque += [[len(content), part.extra]] if part.extra else []
            elif block := self._block(part, broken):
                # An id that is missing or repeated within the reply could not pair a result with its call.
                if part.provider_id and part.provider_id not in ids.values():
                    ids[part.call_id] = part.provider_id
                if part.extra:
                    extras[str(len(content))] = part.extra
                content.append(block)
        self._cite(content)
        kept = {name: value for name, value in (("ids", ids), ("extras", extras), ("opaque", opaque)) if value}
        has_calls = any(block["type"] == "tool_use" for block in content)
        stop_reason = self.stop_reason or "end_turn"
        if stop_reason in ("end_turn", "tool_use"):
            stop_reason = "tool_use" if has_calls else "end_turn"
        try:
            replay = sanitized({"source": self._config.source, **kept, **self.replay}, 0)
        except (ValueError, OverflowError):
            raise AttemptError("transient", "its reply holds data that is too deeply nested to store") from None
        return ModelReply(
            content=self._cleaned(content),
            stop_reason=self._cleaned(stop_reason),
            usage=self.usage or Usage(),
            provider=self._config.protocol,
            model=self._config.model,
            replay=replay,
            broken_calls=broken,
            refusal=self._reason_for_refusal(content) if stop_reason == "refusal" else "",
        )

    def estimate_output(self) -> tuple[int, int]:
        """Returns the tokens of all output so far, and of the thinking in it."""
        tokens = [
            (part.kind, estimate_text(fix_surrogates(part.name) + part.text())) for part in self._parts if part.pieces
        ]
        return sum(count for _, count in tokens), sum(count for kind, count in tokens if kind == "thinking")

    def take_ids(self) -> list[str]:
        """Returns what the provider calls the request, its reply and its model. A continued reply gets new ones."""
        ids = self.request_id, self.response_id, self.response_model
        self.request_id = self.response_id = self.response_model = ""
        return [each[:_MAX_ID_LENGTH].encode(errors="replace").decode() for each in ids]

    def discard(self) -> None:
        """Breaks the reference cycles with the tag parsers, so the reply is freed without a garbage collection."""
        self.think_tags.discard()
        del self.think_tags, self.text, self._call_tags

    def _separate_unopened_thinking(self) -> None:
        """Only the whole text shows whether a closing tag with no opening one ends thinking, or is a mention."""
        if guessed := "".join(self.think_tags.guessed):
            text = self._text or self.open("text")
            if self._split(guessed) or (self.stop_reason == "max_tokens" and not text.pieces):
                self.replay[_UNOPENED_THINKING] = True
            else:
                self._thinking_between_tags().pieces, text.pieces = [], [fix_surrogates(guessed)]
                self.has_wrong_deltas = True
        elif self._text and (split := self._split(self._text.text())):
            has_thinking = any(part.pieces for part in self._parts if part.kind == "thinking")
            if not has_thinking and self._config.protocol != "claude" and not self._config.traits.is_claude:
                self._thinking_between_tags().pieces, self._text.pieces = [split[0]], [split[1]]
                self.replay[_UNOPENED_THINKING] = self.has_wrong_deltas = self._has_removed_tags = True

    def _split(self, text: str) -> tuple[str, str] | None:
        split = split_unopened(text) if self._config.quirks.unopened_think_tags else None
        # Thinking leads to an answer or a call. A tag that ends the reply is part of the answer.
        return split if split and (split[1] or any(part.kind == "call" for part in self._parts)) else None

    def _thinking_between_tags(self) -> Part:
        if self._tagged_thinking is None:
            self._tagged_thinking = self.open("thinking")
            if self._text is not None:
                self._parts.insert(self._parts.index(self._text), self._parts.pop())
        return self._tagged_thinking

    def _add_tagged_thinking(self, delta: str) -> None:
        self._has_removed_tags = True
        if delta:
            self.thinking(delta, self._thinking_between_tags())

    def _cite(self, content: list[Block]) -> None:
        texts = [block for block in content if block["type"] == "text"]
        room = MAX_CITATIONS
        for block in texts:
            given = [*(block.pop("citations", None) or ()), *(self.citations if block is texts[-1] else ())]
            if self._has_removed_tags:  # The provider's offsets count the text that was removed.
                for citation in given:
                    citation.pop("start", None)
                    citation.pop("end", None)
            # Some servers repeat all of their citations in every event.
            if citations := list({tuple(each.items()): each for each in given if each}.values())[:room]:
                block["citations"] = citations
                room -= len(citations)

    def _reason_for_refusal(self, content: list[Block]) -> str:
        reason = self.refusal or "".join(block["text"] for block in content if block["type"] == "text").strip()
        return fix_surrogates(reason[:_MAX_REFUSAL_LENGTH]) or "The provider gave no reason."

    def _block(self, part: Part, broken: dict[str, str]) -> Block | None:
        text = part.text()
        if part.kind == "text":
            return {"type": "text", "text": text, "citations": part.citations} if text else None
        if part.kind == "thinking":
            if part.signature:
                return {"type": "thinking", "thinking": text, "signature": part.signature}
            return {"type": "thinking", "thinking": text} if text else None
        if self.stop_reason == "refusal" or not (part.name or part.provider_id or text):
            return None
        truncated = part.truncated or (self.stop_reason == "max_tokens" and part is self._parts[-1])
        # No arguments mean `{}`, unless the reply was cut before they began.
        arguments = read_object(text) if text.strip() or truncated else {}
        if (arguments is not None or not truncated) and (number := part.inexact_number or first_inexact_number(text)):
            # History must not show the model a number that it did not write.
            arguments, broken[part.call_id] = None, _INEXACT.format(number)
        elif arguments is None or part.truncated:
            broken[part.call_id] = _TRUNCATED if truncated else _INVALID
        return {"type": "tool_use", "id": part.call_id, "name": self._tool_name(part.name), "input": arguments or {}}

    def _add_text(self, delta: str) -> None:
        if delta and (delta := self._add(self._text or self.open("text"), delta, self.limit.answer)):
            self._sink.text(delta)

    def _add_tagged_text(self, delta: str) -> None:
        assert self._call_tags is not None
        if delta:
            self.progress += 1
            self.limit.tagged_text.add(delta)
            self._call_tags.feed(delta)

    def _add(self, part: Part, delta: str, counter: TokenCounter) -> str:
        if type(delta) is not str:
            raise TypeError("a delta is text")
        self.progress += 1
        counter.add(delta)
        if part is not self._last_written:
            self._last_written = part
            self.limit.add_switch()
        if self.lenient:
            delta, part.high_surrogate = part.high_surrogate + delta, ""
            if "\ud800" <= delta[-1] <= "\udbff":
                delta, part.high_surrogate = delta[:-1], delta[-1]
            delta = fix_surrogates(delta)
        part.pieces.append(delta)
        return delta

    def _flush_surrogate(self, part: Part) -> None:
        if part.high_surrogate:
            part.high_surrogate = ""
            part.pieces.append("\ufffd")
            if part.kind != "call":
                (self._sink.text if part.kind == "text" else self._sink.thinking)("\ufffd")

    def _add_tagged_call(self, body: str) -> None:
        self._has_removed_tags = True
        call = self.open("call")
        body = fix_surrogates(body).strip().removeprefix("```json").strip("`")
        written = read_object(body)
        if written is None or not isinstance(written.get("name"), str):
            call.name, call.pieces = "invalid_tool_call", ["{"]
        else:
            call.name, call.inexact_number = written["name"], first_inexact_number(body)
            self.arguments(call, written.get("arguments", written.get("parameters", written.get("input"))) or {})

    def _tool_name(self, name: str) -> str:
        if "_x" not in name:
            return str(self._cleaned(name))
        if self._names is None:
            self._names = {wire_name(tool.name): tool.name for tool in self._tools}
        return self._names.get(name) or fix_surrogates(name)

    def _cleaned(self, value: Any) -> Any:
        return sanitized(value, 0) if self.lenient else value


def stream_again(content: list[Block], sink: StreamSink) -> None:
    """Sends a finished reply as deltas."""
    for block in content:
        if block["type"] == "tool_use":
            sink.tool_input(block["id"], block["name"], orjson.dumps(block["input"]).decode())
        elif block["type"] == "text" or block["type"] == "thinking":
            text, emit = (block["text"], sink.text) if block["type"] == "text" else (block["thinking"], sink.thinking)
            for start in range(0, len(text), _DELTA_LENGTH):
                emit(text[start : start + _DELTA_LENGTH])
