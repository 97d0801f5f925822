"""Estimates what a schema costs to check, so that only cheap checks run on the event loop."""

import re
from typing import Any

from agentkernel_protocol.base import Json

# Without the keywords below, a check costs at most the schema's weight times the value's size.
_MAX_WEIGHT = 4000
_MAX_DEPTH = 48
_SLOW_KEYWORDS = frozenset({"multipleOf", "uniqueItems"})
_SLOW_WEIGHT = 1000
_UNBOUNDED_KEYWORDS = frozenset(
    {"patternProperties", "unevaluatedProperties", "unevaluatedItems", "$dynamicRef", "$recursiveRef"}
)
_PLAIN_REFERENCE = re.compile(r"#/(\$defs|definitions)/([\w.-]{1,200})")


def schema_weight(schema: Json) -> int | None:
    """Returns about how many values the schema has with its `$ref`s expanded, or None if a check may be costly.

    Every object is treated as a schema, even one in `properties` or `default`, so a doubt gives None.
    """
    weight, refers, moves_base = 1, False, False
    level: list[Any] = [schema]
    for _ in range(_MAX_DEPTH):
        below: list[Any] = []
        for part in level:
            if type(part) is str:
                weight += len(part) // 256
            elif type(part) is list or type(part) is dict:
                weight += len(part)
            if weight > _MAX_WEIGHT:
                return None
            if type(part) is list:
                below += part
            elif type(part) is dict:
                if (
                    type(part.get("pattern")) is str
                    or part.get("format") == "regex"
                    or not _UNBOUNDED_KEYWORDS.isdisjoint(part)
                ):
                    return None
                weight += sum(map(len, part)) // 256 + (0 if _SLOW_KEYWORDS.isdisjoint(part) else _SLOW_WEIGHT)
                moves_base |= part is not schema and (type(part.get("$id")) is str or type(part.get("id")) is str)
                below += part.values()
                if "$ref" in part:
                    refers = True
                    if (target := _definition(schema, part["$ref"])) is None:
                        return None
                    below.append(target)
        if not (level := below):
            return None if refers and moves_base else weight
    return None


def _definition(schema: Json, reference: Any) -> Any:
    found = _PLAIN_REFERENCE.fullmatch(reference) if type(reference) is str else None
    definitions = schema.get(found[1]) if found else None
    return definitions.get(found[2]) if found and type(definitions) is dict else None
