"""JSON Schemas in the forms that providers take. The runtime checks values against the schema as it was given."""

from collections.abc import Iterator
from typing import Any

import orjson

from agentkernel_protocol.base import Json

_UNIONS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_ROOT = (*_UNIONS, "enum", "const", "not", "$ref")
_ANTHROPIC_KEYWORDS = {"type", "description", "title", "properties", "required", "additionalProperties", "items"}
_ANTHROPIC_KEYWORDS |= {"$ref", "$defs", "definitions", "anyOf", "allOf"}
_ANTHROPIC_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def with_object_root(schema: Json, *, needs_properties: bool) -> Json:
    """Merges the properties of a root union's branches. One tool with such a union would fail every request."""
    root = {name: value for name, value in schema.items() if name not in _REFUSED_AT_THE_ROOT} | {"type": "object"}
    properties: dict[str, dict[bytes, Any]] = {}
    required: list[str] = []
    for branch, mandatory in _branches(schema, schema, True, set()):
        for name, value in _mapping(branch.get("properties")).items():
            properties.setdefault(name, {}).setdefault(orjson.dumps(value, option=orjson.OPT_SORT_KEYS), value)
        if mandatory and isinstance(branch.get("required"), list):
            required += branch["required"]
    if properties or needs_properties:
        root["properties"] = {
            name: next(iter(forms.values())) if len(forms) == 1 else {"anyOf": list(forms.values())}
            for name, forms in properties.items()
        }
    if required:
        root["required"] = list(dict.fromkeys(map(str, required)))
    return root


def _branches(schema: Any, root: Json, mandatory: bool, seen: set[int]) -> Iterator[tuple[Json, bool]]:
    """Yields each schema that describes the root object, and whether every input must match it."""
    if not isinstance(schema, dict) or id(schema) in seen or len(seen) > 256:
        return
    seen.add(id(schema))
    yield schema, mandatory
    if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#/"):
        target: Any = root
        for step in reference[2:].split("/"):
            target = _mapping(target).get(step.replace("~1", "/").replace("~0", "~"))
        yield from _branches(target, root, mandatory, seen)
    for union in _UNIONS:
        if isinstance(schema.get(union), list):
            for branch in schema[union]:
                yield from _branches(branch, root, mandatory and union == "allOf", seen)


def has_object_root(schema: Json) -> bool:
    return schema.get("type") == "object" and not any(name in schema for name in _REFUSED_AT_THE_ROOT)


def is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode accepts the schema: every object is closed, and requires all of its properties."""
    return all(
        part.get("additionalProperties") is False
        and set(_mapping(part.get("properties"))) <= set(part.get("required", ()))
        for part in _objects(schema)
    )


def for_anthropic(schema: Json) -> Json | None:
    """Returns a copy that forbids unlisted properties, with the constraints that Anthropic refuses moved into
    descriptions. Returns None if the copy would forbid what the schema is there to allow."""
    copy: Json = orjson.loads(orjson.dumps(schema))
    for part in list(_parts(copy)):
        if _is_object(part):
            if part.get("additionalProperties", "properties" not in part) is not False or "patternProperties" in part:
                return None
            part["additionalProperties"] = False
        if "prefixItems" in part or part.keys().isdisjoint(("type", "enum", "const", "$ref", *_UNIONS)):
            return None
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
        moved = {name: part.pop(name) for name in list(part) if not _anthropic_takes(name, part[name])}
        if constraints := {name: value for name, value in moved.items() if not name.startswith("$")}:
            texts = (part.get("description"), orjson.dumps(constraints).decode())
            part["description"] = "\n\n".join(map(str, filter(None, texts)))
    return copy


def _anthropic_takes(keyword: str, value: Any) -> bool:
    match keyword:
        case "minItems":
            return value in (0, 1)
        case "format":
            return value in _ANTHROPIC_FORMATS
        case "enum" | "const":
            return not any(isinstance(each, dict | list) for each in (value if keyword == "enum" else [value]))
    return keyword in _ANTHROPIC_KEYWORDS


def _objects(schema: Json) -> Iterator[Json]:
    return filter(_is_object, _parts(schema))


def _is_object(schema: Json) -> bool:
    kind = schema.get("type")
    return "properties" in schema or "object" in (kind if isinstance(kind, list) else [kind])


def _parts(schema: Any) -> Iterator[Json]:
    """Yields the schema and each schema inside it."""
    if isinstance(schema, list):
        for item in schema:
            yield from _parts(item)
    elif isinstance(schema, dict):
        yield schema
        for name in ("properties", "$defs", "definitions"):
            yield from _parts(list(_mapping(schema.get(name)).values()))
        for name in ("items", "prefixItems", *_UNIONS):
            yield from _parts(schema.get(name))


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
