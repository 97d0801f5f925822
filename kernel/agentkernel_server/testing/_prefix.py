"""Checks that each request extends the previous one, so that a provider's prompt cache would serve it.

A request does not name its session, so the previous request is found by content. It has the same first user turn, and
either one assistant turn fewer, or the same number if it failed. Comparing with just any earlier request would prove
little, since nearly every edit leaves the opening request intact.
"""

import itertools
from functools import cached_property
from typing import Any

from agentkernel_server.testing._apis.answer import encode
from agentkernel_server.testing._types import Json, Request

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_EXCERPT = 40


class PrefixCheck:
    def __init__(self) -> None:
        self._conversations: dict[tuple[str, ...], dict[int, list[_Prompt]]] = {}

    def add(self, request: Request, *, check: bool) -> str | None:
        """Remembers a valid request. With `check`, returns where the request breaks the prefix, or None."""
        first = next(((turn.text, *turn.media) for turn in request.turns if turn.role == "user"), ())
        by_depth = self._conversations.setdefault(first, {})
        depth = sum(role == "assistant" for role, _ in itertools.groupby(turn.role for turn in request.turns))
        prompt = _Prompt(request)
        # An opening request may be any session's, with that session's own tools and system prompt.
        problem = _break_from(by_depth, depth, prompt) if check and depth else None
        by_depth.setdefault(depth, []).append(prompt)
        return problem


class _Prompt:
    """A request as a prompt cache sees it. Computed lazily, since most requests are never compared."""

    def __init__(self, request: Request) -> None:
        self.target = (request.api, request.model)
        self._body = request.body
        self._list = "input" if request.api == "openai_responses" else "messages"
        self._text_type = "input_text" if request.api == "openai_responses" else "text"

    @cached_property
    def messages(self) -> list[Json]:
        given = self._body[self._list]
        listed = [{"role": "user", "content": given}] if isinstance(given, str) else given
        return [self._unmarked(message) for message in listed]

    @cached_property
    def parts(self) -> list[bytes]:
        tools = [self._unmarked(tool) for tool in self._body.get("tools") or ()]
        system = self._blocks(self._body.get("system") or self._body.get("instructions") or [])
        return [encode(part) for part in (tools, system, *self.messages)]

    def shared_parts(self, earlier: "_Prompt") -> int:
        """How many of the earlier prompt's parts this one begins with. The last may have grown at its end."""
        shared = _common_length(earlier.parts, self.parts)
        last = len(earlier.messages) - 1
        if shared == len(earlier.parts) - 1 and last < len(self.messages):
            return shared + _grew(earlier.messages[last], self.messages[last])
        return shared

    def difference(self, earlier: "_Prompt") -> str:
        index = self.shared_parts(earlier)
        name = ("tools", "system")[index] if index < 2 else f"{self._list}.{index - 2}"
        if index == len(self.parts):
            return f"{name} is gone"
        old, new = earlier.parts[index].decode(), self.parts[index].decode()
        at = _common_length(old, new)
        excerpt = slice(max(0, at - _EXCERPT), at + _EXCERPT)
        return f"{name} had `{old[excerpt]}` and now has `{new[excerpt]}`"

    def _unmarked(self, block: Any) -> Any:
        """Removes cache markers, except in schemas and tool inputs, where a key of that name is data."""
        if not isinstance(block, dict):
            return block
        kept = {key: value for key, value in block.items() if key not in _MARKERS}
        for key in ("content", "output"):
            if key in kept:
                kept[key] = self._blocks(kept[key])
        return kept

    def _blocks(self, content: Any) -> Any:
        # A string has to become a block to carry a marker, and the prompt stays the same.
        if isinstance(content, str):
            return [{"type": self._text_type, "text": content}] if content else []
        return [self._unmarked(block) for block in content] if isinstance(content, list) else content


def _break_from(by_depth: dict[int, list[_Prompt]], depth: int, prompt: _Prompt) -> str | None:
    # Turns that another server answered leave a gap, so the step back may be longer than one.
    before = max((earlier for earlier in by_depth if earlier < depth), default=-1)
    candidates = [*by_depth.get(before, ()), *by_depth.get(depth, ())]
    # Another model has another cache.
    if not candidates or any(earlier.target != prompt.target for earlier in candidates):
        return None
    # Equality is tried first: it is the usual case, and hundreds of sessions may share a first turn.
    if any(prompt.parts[: len(earlier.parts)] == earlier.parts for earlier in candidates):
        return None
    if any(prompt.shared_parts(earlier) == len(earlier.parts) for earlier in candidates):
        return None
    return prompt.difference(max(reversed(candidates), key=prompt.shared_parts))


def _common_length(old: Any, new: Any) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _grew(old: Any, new: Any, key: str = "") -> bool:
    """Whether `new` is `old` with more at the end, as when a client merges the next message of the same role."""
    if isinstance(old, dict) and isinstance(new, dict):
        same_order = [name for name in new if name in old] == list(old)
        return same_order and all(_grew(old[name], new[name], name) for name in old)
    if key in ("content", "images") and isinstance(old, list) and isinstance(new, list) and 0 < len(old) <= len(new):
        return encode(old[:-1]) == encode(new[: len(old) - 1]) and _grew(old[-1], new[len(old) - 1])
    if key == "text" and isinstance(old, str) and isinstance(new, str):
        return new.startswith(old)
    return encode(old) == encode(new) or (key == "content" and not old)
