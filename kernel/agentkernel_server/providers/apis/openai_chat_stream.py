"""Reads the response stream of OpenAI Chat Completions, in all the forms that compatible servers give it."""

import re
from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.providers.apis.openai_tool_calls import CallDeltas
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.response.citations import read_citation
from agentkernel_server.providers.response.reader import CONTENT_FILTER, Reader
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.response.usage import note_variant, read_openai_usage

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "model_length": "max_tokens",
}
_FAILED = re.compile(r"error|malformed|insufficient_system_resource|abort|timeout", re.IGNORECASE)
_FILTERED = ("content_filter", "sensitive", "safety", "prohibited_content", "recitation", "blocklist", "guardrail")
_REASONING_FIELDS = ("reasoning_content", "reasoning")


class ChatReader(Reader):
    def __init__(self, builder: ReplyBuilder) -> None:
        super().__init__(builder)
        self._calls = CallDeltas(builder)
        self._refused = False

    def done(self) -> None:
        self.complete = self.ended = True

    def event(self, event: Json) -> None:
        choices = event.get("choices")
        if usage := event.get("usage"):
            self._usage(usage)
        if not choices:
            if event.get("object") == "error" or (choices is None and ("message" in event or "detail" in event)):
                raise classify(event)
            self._closing_fields(event)
            return
        choice = choices[0]
        if choice.get("index"):  # Only `n` in extra_body brings a second choice.
            return
        delta = choice.get("delta")
        if delta:
            content = delta.get("content")
            if len(delta) == 1 and type(content) is str:
                self.builder.think_tags.feed(content)
            else:
                self._delta(delta)
        elif delta is None and choice.get("message"):
            self._whole_message(choice["message"])
        if choice.get("usage"):  # Moonshot puts the usage here.
            self._usage(choice["usage"])
        if choice.get("finish_reason") or choice.get("native_finish_reason") or "error" in choice:
            self._closing_fields(event)
            self._finish(choice)

    def _closing_fields(self, event: Json) -> None:
        note_variant(self.builder.price_factors, event, "service_tier")
        if not event.get("usage") and (usage := (event.get("x_groq") or {}).get("usage")):
            self._usage(usage)
        # Perplexity and xAI list the sources beside the choices.
        if isinstance(sources := event.get("search_results") or event.get("citations"), list):
            self.builder.citations += (read_citation(each) for each in sources)

    def _whole_message(self, message: Json) -> None:
        if not self.builder.progress:  # Otherwise the message only repeats what was streamed.
            self._delta(message | {"tool_calls": None})
            for call in message.get("tool_calls") or ():
                CallDeltas(self.builder).add(call)
        self.complete = True

    def _finish(self, choice: Json) -> None:
        if choice.get("error"):
            raise classify(choice["error"])
        reason = choice.get("finish_reason") or ""
        for word in (reason, choice.get("native_finish_reason") or ""):
            if _FAILED.search(word):
                raise AttemptError("transient", f"it ended the reply with '{word}'")
        if reason:
            self.complete = True
            self.builder.stop_reason = "refusal" if self._refused else _STOP_REASONS.get(reason.lower(), reason)
            # Gemini adds its own reason, as in "content_filter: PROHIBITED_CONTENT".
            if reason.lower().startswith(_FILTERED) and not self._refused:
                detail = reason.partition(":")[2].strip()
                self.builder.stop_reason = "refusal"
                self.builder.refusal = CONTENT_FILTER + (f" (Category: {detail}.)" if detail else "")

    def _delta(self, delta: Json) -> None:
        builder = self.builder
        thought = ""
        for name in _REASONING_FIELDS:
            if isinstance(delta.get(name), str):
                thought = thought or delta[name]  # Some servers send the same text under both names.
                if name not in (sent := builder.replay.setdefault("reasoning_fields", [])):
                    sent.append(name)
        details = [self._detail(detail) for detail in delta.get("reasoning_details") or ()]
        builder.thinking(thought or "".join(details))
        content = delta.get("content")
        if isinstance(content, list):
            for part in content:
                self._content_part(part)
        elif content:
            builder.think_tags.feed(content)
        if delta.get("refusal"):
            self._refused = True
            builder.text(delta["refusal"])
        if delta.get("annotations"):
            builder.citations += (read_citation(each) for each in delta["annotations"])
        if delta.get("extra_content"):
            builder.replay["extra_content"] = delta["extra_content"]
        for call in delta.get("tool_calls") or ():
            self._calls.add(call)
        if delta.get("function_call"):
            self._calls.add({"function": delta["function_call"]})

    def _content_part(self, part: Any) -> None:
        if isinstance(part, str):
            self.builder.think_tags.feed(part)
        elif part.get("type") == "thinking":
            thought = part.get("thinking") or ""
            self.builder.thinking(thought if isinstance(thought, str) else "".join(t.get("text", "") for t in thought))
        elif part.get("text"):
            self.builder.think_tags.feed(part["text"])

    def _detail(self, detail: Json) -> str:
        """OpenRouter streams a signed block in fragments, and needs it back whole."""
        self.builder.progress += 1
        details: list[Json] = self.builder.replay.setdefault("reasoning_details", [])
        place = (detail.get("type"), detail.get("index"))
        known = next((old for old in reversed(details) if (old.get("type"), old.get("index")) == place), None)
        # An encrypted block comes whole, and several may share an index.
        if known is None or (known.get("data") and detail.get("data")):
            self.builder.limit.add_block()
            details.append(dict(detail))
        else:
            for name, value in detail.items():
                if value and name in ("text", "summary"):
                    known[name] = (known.get(name) or "") + value
                elif value:
                    known[name] = value
        return detail.get("text") or detail.get("summary") or ""

    def _usage(self, usage: Json) -> None:
        counted = read_openai_usage(usage, "prompt_tokens", "completion_tokens", self.builder.price_factors)
        if counted.total_tokens:
            self.builder.usage = counted
