"""The kernel's types for event payloads, so that mypy checks each event where it is emitted."""

import json
import re
from collections.abc import Iterator

from agentkernel_protocol.base import Json
from codegen._table import name_of
from codegen.python_types import HEADER, type_hint
from codegen.schema import protocol_schema

_PREAMBLE = '''"""A type for each event's payload. `RUN_QUEUED({"position": 1})` makes an event, and mypy checks it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar, cast

P = TypeVar("P")
Event = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class EventType(Generic[P]):
    name: str

    def __call__(self, payload: P) -> Event:
        return self.name, cast("dict[str, Any]", payload)'''


def outputs() -> dict[str, str]:
    return {"protocol/agentkernel_protocol/typed_events.py": HEADER + "\n".join(_lines(protocol_schema())) + "\n"}


def _lines(schema: Json) -> Iterator[str]:
    yield _PREAMBLE
    shapes = schema["$defs"]
    yield from typed_dicts(schema["events"], shapes)
    yield f"\n\nAgentStatus = {type_hint(shapes['AgentUpdated']['properties']['status'])}\n"
    for name, event in schema["events"].items():
        yield f'{name.upper().replace(".", "_")} = EventType[{name_of(event["payload"])}]("{name}")'


def typed_dicts(part: object, shapes: Json) -> Iterator[str]:
    for name in sorted(_referenced(part, shapes)):
        yield f"\n\nclass {name}(TypedDict):"
        for field, each in shapes[name]["properties"].items():
            hint = type_hint(each)
            yield f"    {field}: {hint if field in shapes[name].get('required', ()) else f'NotRequired[{hint}]'}"


def _referenced(part: object, shapes: Json) -> set[str]:
    """Returns the names of the shapes that this part of the schema uses, directly or through other shapes."""
    names = set(re.findall(r'"#/\$defs/(\w+)"', json.dumps(part)))
    return names.union(*(_referenced(shapes[name], shapes) for name in names))
