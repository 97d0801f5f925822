"""Assembles tool calls from Chat Completions deltas. Servers differ widely in how they use ids and indexes."""

from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.providers.response.reply_builder import Part, ReplyBuilder


class CallDeltas:
    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._by_id: dict[str, Part] = {}
        self._by_index: dict[Any, Part] = {}
        """The latest call is under None."""
        self._maybe_repeated: Part | None = None
        """A complete call whose name was sent again. That is a repeat, unless new arguments follow."""

    def add(self, delta: Json) -> None:
        function = delta.get("function") or {}
        provider_id, name = str(delta.get("id") or ""), function.get("name") or ""
        index, arguments = delta.get("index"), function.get("arguments")
        call = self._find(provider_id, index, name)
        same_call = provider_id or not (name or call is self._maybe_repeated)
        if call is not None and call.pieces == ["{}"] and arguments and same_call and name in ("", call.name):
            call.pieces.clear()  # A placeholder that some servers open each call with.
        if call is not None and (name or call is self._maybe_repeated) and (given := _full_input(call)) is not None:
            if provider_id and _parsed(arguments) == given:
                return  # The server repeated the whole call, which must not run twice.
            if arguments or name not in ("", call.name):
                name, call = name or call.name, None
            else:
                self._maybe_repeated = call
        if call is None:
            call = self._builder.open("call")
        if provider_id and not call.provider_id:
            call.provider_id = provider_id
            self._by_id[provider_id] = call
        self._by_index[index] = self._by_index[None] = call
        if name != call.name:  # The same name is a repeat; any other is the next piece.
            call.name += name
        if delta.get("extra_content"):
            call.extra["extra_content"] = delta["extra_content"]
        if arguments:
            self._builder.arguments(call, arguments)

    def _find(self, provider_id: str, index: Any, name: str) -> Part | None:
        at_index = self._by_index.get(index)
        if not provider_id:
            return at_index or (None if name else self._by_index.get(None))
        if at_index and at_index.provider_id == provider_id and index is not None:
            return at_index
        if known := self._by_id.get(provider_id):
            # Some servers give every call the same id, and only the indexes differ.
            return None if name and at_index is None else known
        # An id may come after its call has begun, and some servers make up a new one for each fragment.
        if at_index and not (name and at_index.provider_id) and _full_input(at_index) is None:
            return at_index if at_index.pieces or not at_index.provider_id else None
        return None


def _full_input(call: Part) -> Any:
    return _parsed(call.text()) if call.pieces and call.pieces[-1].rstrip().endswith("}") else None


def _parsed(arguments: Any) -> Any:
    try:
        return orjson.loads(arguments) if isinstance(arguments, str) else arguments
    except orjson.JSONDecodeError:
        return None
