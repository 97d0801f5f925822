"""Reads the response stream of Anthropic Messages."""

from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.response.citations import read_citation
from agentkernel_server.providers.response.json_values import read_object
from agentkernel_server.providers.response.reader import Reader
from agentkernel_server.providers.response.reply_builder import Part, ReplyBuilder
from agentkernel_server.providers.response.usage import count, note_variant, own_cost

_USAGE_FIELDS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class _Text:
    """Adjacent text blocks. Citations cut one paragraph into many, so they are stored as one with their offsets."""

    def __init__(self, part: Part) -> None:
        self.part = part
        self._blocks: list[list[Any]] = []
        self._counted = self._length = 0

    def start_block(self) -> None:
        self._blocks.append([self._offset(), []])

    def cite(self, citation: Json) -> None:
        self._blocks[-1][1].append(citation)
        self.part.extra["blocks"] = self._blocks

    def finish(self) -> None:
        ends = [*(start for start, _ in self._blocks[1:]), self._offset()]
        self.part.citations = [
            read_citation(citation | {"start_index": start, "end_index": end})
            for (start, citations), end in zip(self._blocks, ends, strict=True)
            for citation in citations
        ]

    def _offset(self) -> int:
        self._length += sum(map(len, self.part.pieces[self._counted :]))
        self._counted = len(self.part.pieces)
        return self._length


class MessagesReader(Reader):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._parts: dict[Any, Part] = {}
        """By index, as llama.cpp opens a block before it closes the last."""
        self._inputs: dict[Part, Any] = {}
        """The input in each call's opening event. Some servers give the whole input there, and no fragments."""
        self._counts = dict.fromkeys(_USAGE_FIELDS, 0)
        self._texts: list[_Text] = []
        self._in_text = self._has_started = self._has_final_usage = False

    @property
    def has_final_usage(self) -> bool:
        return self._has_final_usage

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._delta(event["delta"], event.get("index"))
            case "content_block_start":
                self._open(event["content_block"], event.get("index"))
            case "message_start":
                # A gateway that retries by itself may splice a second reply into the first.
                if self._has_started and (self._parts or self._texts):
                    raise AttemptError("transient", "its stream began a second reply in the middle of the first")
                self._has_started = True
                self._usage((event.get("message") or {}).get("usage"))
                if self.builder.usage and not self.builder.prompt_tokens:
                    self.builder.prompt_tokens = self.builder.usage.input_tokens
            case "message_delta":
                self._usage(event.get("usage"))
                self._has_final_usage |= bool(event.get("usage"))
                if reason := (event.get("delta") or {}).get("stop_reason"):
                    self._stop(reason, event["delta"].get("stop_details"))
            case "message_stop":
                self._stop(self.builder.stop_reason)
                self.ended = True
            case "message":
                self._usage(event.get("usage"))
                self._has_final_usage |= bool(event.get("usage"))
                for index, block in enumerate(event.get("content") or ()):
                    self._open(block, index)
                self._stop(event.get("stop_reason") or "", event.get("stop_details"))
                self.ended = True
            case "error":
                raise classify(event)
            case None if "message" in event or "detail" in event:
                raise classify(event)

    def _open(self, block: Json, index: Any) -> None:
        builder, kind = self.builder, block.get("type")
        if kind == "text":
            if self._in_text:
                builder.limit.add_block()
            else:
                self._texts.append(_Text(builder.open("text")))
            self._texts[-1].start_block()
            for citation in block.get("citations") or ():
                self._texts[-1].cite(citation)
            builder.text(block.get("text") or "")
        elif kind == "thinking":
            part = self._parts[index] = builder.open("thinking")
            part.signature += block.get("signature") or ""
            builder.thinking(block.get("thinking") or "", part)
        elif kind == "tool_use":
            part = self._parts[index] = builder.open("call")
            part.provider_id, part.name = str(block.get("id") or ""), str(block.get("name") or "")
            given = block.get("input")
            self._inputs[part] = given if isinstance(given, str) or not given else builder.as_text(part, given)
        elif kind == "redacted_thinking":
            builder.open("opaque").extra = block
        elif isinstance(kind, str) and kind.endswith(("_tool_use", "_tool_result")):
            part = self._parts[index] = builder.open("opaque")
            part.extra, builder.ran_provider_tools = block, True
        self._in_text = kind == "text"

    def _delta(self, delta: Json, index: Any) -> None:
        kind = delta.get("type")
        if kind == "text_delta":
            self.builder.text(delta["text"])
            return
        part = self._parts.get(index)
        if kind == "thinking_delta":
            self.builder.thinking(delta["thinking"], part if part and part.kind == "thinking" else None)
        elif kind == "signature_delta" and part:
            part.signature += delta["signature"]
        elif kind == "input_json_delta" and part and part.kind == "call":
            self.builder.arguments(part, delta["partial_json"])
        elif kind == "input_json_delta" and part and part.kind == "opaque":
            self.builder.hold(part, delta["partial_json"])
        elif kind == "citations_delta" and self._in_text:
            self._texts[-1].cite(delta["citation"])

    def _stop(self, reason: str, details: Json | None = None) -> None:
        if reason == "model_context_window_exceeded":
            raise AttemptError("overflow", "the window filled up during the reply")
        if reason == "schema_enforcement_failed":
            raise AttemptError("transient", "it could not keep the reply to the schema")
        for call, given in self._inputs.items():
            if given and not call.pieces:
                self.builder.arguments(call, given)
        for part in self._parts.values():
            if part.kind == "opaque" and part.pieces:
                part.extra["input"] = read_object(part.text()) or {}
        for text in self._texts:
            text.finish()
        if reason == "refusal" and not self.builder.refusal:
            explanation, category = ((details or {}).get(name) for name in ("explanation", "category"))
            self.builder.refusal = str(explanation or "The provider's safety checks stopped the reply.")
            self.builder.refusal += f" (Category: {category}.)" if category else ""
        self.builder.stop_reason = "end_turn" if reason == "stop_sequence" else str(reason)
        self.complete = True

    def _usage(self, usage: Any) -> None:
        """The counts are running totals, and a later event may leave some out."""
        if not usage or not isinstance(usage, dict):
            return
        for name in _USAGE_FIELDS:
            self._counts[name] = count(usage, name) or self._counts[name]
        given, written, read, cached = self._counts.values()
        thinking = min(count(usage.get("output_tokens_details"), "thinking_tokens"), written)
        self.builder.usage = Usage(given + read + cached, written, read, cached, thinking)
        factors = self.builder.price_factors
        factors.cost = own_cost(usage)
        note_variant(factors, usage, "speed")
        if searches := count(usage.get("server_tool_use"), "web_search_requests"):
            factors.counts["web_searches"] = searches
        if kept_longer := count(usage.get("cache_creation"), "ephemeral_1h_input_tokens"):
            factors.counts["cache_write_1h_tokens"] = kept_longer
