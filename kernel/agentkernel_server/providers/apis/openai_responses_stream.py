"""Reads the response stream of OpenAI Responses."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Citation
from agentkernel_server.providers.errors import classify
from agentkernel_server.providers.response.citations import read_citation
from agentkernel_server.providers.response.reader import CONTENT_FILTER, Reader
from agentkernel_server.providers.response.reply_builder import Part, ReplyBuilder
from agentkernel_server.providers.response.usage import note_variant, read_openai_usage

_INCOMPLETE = {"max_output_tokens": "max_tokens", "content_filter": "refusal"}
_KINDS = {"message": "text", "reasoning": "thinking", "function_call": "call"}
_REASONING_FIELDS = ("type", "id", "summary", "content", "encrypted_content")
_CLIENT_CALLS = ("computer_call", "local_shell_call", "apply_patch_call", "custom_tool_call", "mcp_approval_request")
"""Items that wait for an answer which the kernel cannot give. The API would refuse a history that has one."""


class ResponsesReader(Reader):
    """Builds the reply from item events, since some gateways close with an empty `output`."""

    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._parts: dict[Any, Part] = {}
        """By output index and by item id, as servers leave out one or the other."""
        self._latest: Part | None = None
        self._received: defaultdict[Part, list[str]] = defaultdict(list)
        """Each message's text as it arrived, with any tags still in it."""
        self._unfinished: set[Part] = set()
        self._commentary: list[Part] = []
        """Messages that are text if a call follows them or nothing does, and thinking if the final answer does."""
        self._held: list[Part] = []
        self._refused = False

    @property
    def has_final_usage(self) -> bool:
        return True  # Only the last event has usage, and it does even if the response failed.

    def event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._text(event)
            case "response.refusal.delta":
                self._refused = True
                self._text(event)
            case "response.output_text.annotation.added":
                self._find(event, "text").citations.append(read_citation(event["annotation"]))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                part = self._find(event, "thinking")
                self.builder.thinking(event["delta"], part)
            case "response.reasoning_summary_part.added":
                if (part := self._find(event, "thinking")).pieces:
                    self.builder.thinking("\n\n", part)
            case "response.function_call_arguments.delta":
                self.builder.arguments(self._find(event, "call"), event["delta"])
            case "response.function_call_arguments.done":
                self._finish_call(self._find(event, "call"), event.get("arguments"))
            case "response.output_item.added":
                self._open(event["item"], event.get("output_index"))
            case "response.output_item.done":
                self._close(event["item"], event.get("output_index"))
            case "response.completed" | "response.incomplete" | "response.failed" | "response.done" as kind:
                self._end({"status": kind.removeprefix("response.")} | (event.get("response") or {}))
            case "error":
                raise classify(event)
            case None if "output" in event:
                self._end(event)
            case None if "message" in event or "detail" in event:
                raise classify(event)

    def _text(self, event: Json) -> None:
        self._write(self._find(event, "text"), event["delta"])

    def _write(self, part: Part, delta: str) -> None:
        self._received[part].append(delta)
        if self._held and part in self._held:
            self.builder.hold(part, delta)
        else:
            self.builder.think_tags.feed(delta)

    def _note_phase(self, part: Part, phase: Any) -> None:
        if phase:
            part.extra["phase"] = phase
        if phase == "commentary" and part not in self._commentary:
            self._commentary.append(part)
        elif phase == "final_answer":
            for earlier in self._commentary:
                if earlier in self._held:
                    self.builder.release(earlier, "thinking")
                elif earlier.kind == "text" and earlier.pieces:
                    earlier.kind, self.builder.has_wrong_deltas = "thinking", True
            self._held = []

    def _release_as_text(self) -> None:
        held, self._held = self._held, []
        for part in held:
            self.builder.release(part, "text")

    def _separate_final_answers(self) -> None:
        """A model may give its final answer twice, or in several messages. Only an exact repeat is safe to hide."""
        answers = [
            part
            for part in dict.fromkeys(self._parts.values())
            if part.kind == "text" and part.extra.get("phase") == "final_answer" and part.text().strip()
        ]
        for earlier, later in pairwise(answers):
            if earlier.text().strip() == later.text().strip():
                earlier.kind, self.builder.has_wrong_deltas = "thinking", True
            elif not (earlier.text()[-1].isspace() or later.text()[0].isspace()):
                earlier.pieces.append("\n\n")
                self.builder.has_wrong_deltas = True

    def _find(self, event: Json, kind: Any) -> Part:
        part = self._parts.get(event.get("item_id")) or self._parts.get(event.get("output_index")) or self._latest
        if part is None or part.kind != kind:
            part = self._index_part(self.builder.open(kind), event.get("item_id"), event.get("output_index"))
        return part

    def _index_part(self, part: Part, *keys: Any) -> Part:
        self._parts.update((key, part) for key in keys if key not in (None, ""))
        self._latest = part
        return part

    def _open(self, item: Json, index: int | None) -> Part | None:
        match item.get("type"):
            case "message":
                part = self._index_part(self.builder.open("text"), item.get("id"), index)
                self._note_phase(part, item.get("phase"))
                if item.get("phase") == "commentary":
                    self._held.append(part)
                else:
                    self._release_as_text()
                return part
            case "reasoning":
                self._index_part(self.builder.open("opaque"), ("opaque", item.get("id") or index))
                return self._index_part(self.builder.open("thinking"), item.get("id"), index)
            case "function_call":
                self._release_as_text()
                call = self.builder.open("call")
                call.provider_id, call.name = str(item.get("call_id") or ""), str(item.get("name") or "")
                self._unfinished.add(call)
                return self._index_part(call, item.get("id"), item.get("call_id"), index)
            case str() as kind if kind not in _CLIENT_CALLS:
                self.builder.ran_provider_tools = True
                return self._index_part(self.builder.open("opaque"), item.get("id"), index)
        return None

    def _close(self, item: Json, index: int | None) -> None:
        known = self._parts.get(item.get("id")) or self._parts.get(item.get("call_id")) or self._parts.get(index)
        part = known or self._open(item, index)
        if part is None:
            return
        if part.kind == "call":
            part.provider_id = str(item.get("call_id") or part.provider_id)
            part.name = str(item.get("name") or part.name)
            part.truncated = item.get("status") == "incomplete"
            self._finish_call(part, item.get("arguments"))
        elif part.kind == "text":
            self._note_phase(part, item.get("phase"))
            self._finish_text(part, item.get("content") or ())
            part.citations = _citations(item) or part.citations
        elif part.kind == "opaque":
            part.extra = item
        elif item.get("type") == "reasoning":
            if not part.pieces:
                pieces = item.get("summary") or item.get("content") or ()
                self.builder.thinking("\n\n".join(piece.get("text", "") for piece in pieces), part)
            # The provider stores nothing, so it would refuse a reasoning item that has only an id.
            if item.get("encrypted_content") or item.get("content"):
                opaque = self._parts.get(("opaque", item.get("id") or index)) or self.builder.open("opaque")
                opaque.extra = {"summary": []} | {name: item[name] for name in _REASONING_FIELDS if item.get(name)}

    def _finish_text(self, part: Part, pieces: Sequence[Json]) -> None:
        """The closing event has the whole text, of which the deltas may have given only the start, or nothing."""
        self._refused |= any(piece.get("type") == "refusal" for piece in pieces)
        whole = "".join(piece.get("text") or piece.get("refusal") or "" for piece in pieces)
        received = "".join(self._received[part])
        is_last = not received or part is self._latest
        if is_last and len(whole) > len(received) and whole.startswith(received):
            self._write(part, whole[len(received) :])

    def _finish_call(self, call: Part, arguments: Any) -> None:
        """The complete arguments in the closing event replace those that were streamed."""
        self._unfinished.discard(call)
        if not call.pieces:
            self.builder.arguments(call, arguments)
        elif arguments and isinstance(arguments, str) and not self.builder.lenient:
            self.builder.replace_arguments(call, arguments)

    def _end(self, response: Json) -> None:
        if usage := response.get("usage"):
            self.builder.usage = read_openai_usage(usage, "input_tokens", "output_tokens", self.builder.price_factors)
        note_variant(self.builder.price_factors, response, "service_tier")
        if searches := sum(map(_is_search, response.get("output") or ())):
            self.builder.price_factors.counts["web_searches"] = searches
        status = response.get("status")
        if response.get("error") or status in ("failed", "cancelled"):
            raise classify(response.get("error") or f"the response {status} with no reason given")
        streamed: set[str] = {part.kind for part in self._parts.values()}
        if self.builder.ran_provider_tools:
            streamed.add("provider tool")
        for index, item in enumerate(response.get("output") or ()):
            # The list may repeat streamed items under other ids and places, and must not double them.
            if item.get("id") in self._parts or item.get("call_id") in self._parts:
                self._close(item, None)
            elif _KINDS.get(item.get("type"), "provider tool") not in streamed:
                self._close(item, -1 - index)
        self._release_as_text()
        self._separate_final_answers()
        if status == "incomplete":
            reason = str((response.get("incomplete_details") or {}).get("reason") or "incomplete")
            self.builder.stop_reason = _INCOMPLETE.get(reason, reason)
            if reason == "content_filter":
                self.builder.refusal = CONTENT_FILTER
            for call in self._unfinished:
                call.truncated = True
        if self._refused:
            self.builder.stop_reason = "refusal"
        self.complete = self.ended = True


def _citations(message: Json) -> list[Citation]:
    citations, offset = [], 0
    for piece in message.get("content") or ():
        citations += [read_citation(annotation, offset) for annotation in piece.get("annotations") or ()]
        offset += len(piece.get("text") or "")
    return citations


def _is_search(item: Json) -> bool:
    """Opening a page, or finding text in one, is free."""
    return item.get("type") == "web_search_call" and (item.get("action") or {}).get("type") in ("search", None)
