"""Finds where this kernel's frames lack something that the Rust server's had. Added fields are no difference."""

import re
from collections import defaultdict, deque
from typing import NamedTuple

ID = re.compile(r"([a-z]+_)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|call_\d+")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)")
DURATIONS = ("duration_ms", "delay_ms")
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def kind(frame):
    return frame.get("event_type", "response")


def kind_of_message(message):
    return "result" if any(block["type"] == "tool_result" for block in message["content"]) else message["role"]


# The items of these lists are paired by label, so that one item more or less does not hide the others' differences.
LABELS = {
    "events": kind,
    "messages": kind_of_message,
    "recent_messages": kind_of_message,
    "content": lambda block: block["type"],
    "tools": lambda tool: tool["name"],
    "seeds": lambda seed: seed["kind"],
    "sessions": lambda session: session if isinstance(session, str) else session["session_id"],
}


class Difference(NamedTuple):
    what: str
    """A path, then one of `missing`, `extra`, `type`, `length`, `order` and `value`."""
    theirs: object
    ours: object


class Comparer:
    def __init__(self, rust_event_types):
        self.rust_event_types = rust_event_types
        self.ids = {}
        """Our id for each of the Rust server's. Once a pair is known, it must hold in all later frames."""

    def differences(self, path, theirs, ours):
        if JSON_TYPES.get(type(theirs)) != JSON_TYPES.get(type(ours)):
            yield Difference(f"{path} type", theirs, ours)
        elif isinstance(theirs, dict):
            yield from self._objects(path, theirs, ours)
        elif isinstance(theirs, list):
            label = LABELS.get(path.rpartition(".")[2])
            yield from self._labelled(path, theirs, ours, label) if label else self._lists(path, theirs, ours)
        elif not self._is_same(path, theirs, ours):
            yield Difference(f"{path} value", theirs, ours)

    def _objects(self, path, theirs, ours):
        if theirs.get("success") != ours.get("success"):
            yield Difference(f"{path}.success value", theirs, ours)
            return
        for name, value in theirs.items():
            inner = f"{path}.{name}".lstrip(".")
            if name in ours:
                yield from self.differences(inner, value, ours[name])
            else:
                yield Difference(f"{inner} missing", value, None)

    def _lists(self, path, theirs, ours):
        if path.endswith(".commands"):
            ours = [name for name in theirs if name in ours]
        if len(theirs) != len(ours):
            yield Difference(f"{path} length", theirs, ours)
            return
        for their_item, our_item in zip(theirs, ours, strict=True):
            yield from self.differences(f"{path}[]", their_item, our_item)

    def _labelled(self, path, theirs, ours, label):
        if label is kind:
            # Clients ignore the event types that they do not know.
            ours = [frame for frame in ours if kind(frame) in self.rust_event_types]
        unpaired = defaultdict(deque)
        for index, item in enumerate(ours):
            unpaired[label(item)].append(index)
        paired = []
        for item in theirs:
            if unpaired[label(item)]:
                paired.append(unpaired[label(item)].popleft())
                yield from self.differences(f"{path}[{label(item)}]", item, ours[paired[-1]])
            else:
                yield Difference(f"{path}[{label(item)}] missing", item, None)
        for name, indexes in unpaired.items():
            yield from (Difference(f"{path}[{name}] extra", None, ours[index]) for index in indexes)
        if paired != sorted(paired):
            yield Difference(f"{path} order", list(map(label, theirs)), list(map(label, ours)))

    def _is_same(self, path, theirs, ours):
        if isinstance(theirs, str) and ID.fullmatch(theirs):
            return bool(ours) and self.ids.setdefault(theirs, ours) == ours
        if isinstance(theirs, str) and TIME.fullmatch(theirs):
            return bool(TIME.fullmatch(ours))
        return theirs == ours or path.endswith(DURATIONS)
