"""Rewrites a loosely written tool schema as JSON Schema 2020-12, which validators and providers accept.

Loose schemas come from older drafts, from languages that write an empty map as `[]` or an unset field as `null`, and
from authors who use their own language's type names. A value whose meaning is unclear is left for the validator to
refuse.
"""

from typing import Any

import orjson

from agentkernel_protocol.base import Json

# orjson writes up to 255 levels, and records and frames wrap a schema in several more.
MAX_DEPTH = 200
SCHEMA_KEYWORDS = frozenset(
    {"items", "additionalItems", "unevaluatedItems", "contains", "not", "if", "then", "else", "contentSchema"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
)
SCHEMA_MAP_KEYWORDS = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
SCHEMA_LIST_KEYWORDS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems"})
_NUMBER_KEYWORDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}
    | {"minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties"}
)
_BOOLEAN_KEYWORDS = frozenset({"uniqueItems", "deprecated", "readOnly", "writeOnly"})
_TEXT_KEYWORDS = frozenset({"title", "description", "format", "$comment"})
_TYPE_NAMES = {
    "string": ("str", "text"),
    "integer": ("int", "int32", "int64", "long"),
    "number": ("float", "float32", "float64", "double", "decimal"),
    "boolean": ("bool",),
    "object": ("dict", "map"),
    "array": ("list", "tuple"),
    "null": ("none", "nil"),
    "any": ("mixed", ""),
}
_TYPES = {alias: name for name, aliases in _TYPE_NAMES.items() for alias in (name, *aliases)}


def standardize(schema: Json) -> Json:
    """Does not change the given schema. Returns it as it is if the rewritten one would be too deep to store."""
    rewritten = _schema_object(schema, schema)
    level: list[Any] = [rewritten]
    for _ in range(MAX_DEPTH):
        containers = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in containers for item in items if isinstance(item, dict | list)]
    return schema if level else rewritten


def _schema(given: Any, root: Json) -> Any:
    if given is None or given == []:
        return {}
    if isinstance(given, str) and given.lower() in _TYPES:
        given = {"type": given}
    return _schema_object(given, root) if isinstance(given, dict) else _boolean(given)


def _schema_object(given: Json, root: Json) -> Json:
    # Null is a value of its own only for `const` and `default`.
    schema = {name: value for name, value in given.items() if value is not None or name in ("const", "default")}
    schema.pop("$schema", None)
    _fix_draft_3_keywords(schema)
    _fix_required(schema, root)
    _fix_type(schema)
    _fix_bounds(schema)
    _fix_items(schema)
    for name, value in list(schema.items()):
        if name in SCHEMA_KEYWORDS:
            schema[name] = _schema(value, root)
        elif name in SCHEMA_MAP_KEYWORDS and (isinstance(value, dict) or value == []):
            schema[name] = {key: _schema(each, root) for key, each in dict(value).items()}
        elif name in ("dependencies", "dependentRequired") and (isinstance(value, dict) or value == []):
            schema[name] = {key: _dependency(each, root) for key, each in dict(value).items()}
        elif name in SCHEMA_LIST_KEYWORDS or name in ("enum", "examples"):
            items = as_list(value)
            schema[name] = [_schema(each, root) for each in items] if name in SCHEMA_LIST_KEYWORDS else items
            if not items:
                del schema[name]
        elif name in _NUMBER_KEYWORDS:
            schema[name] = _number(value)
        elif name in _BOOLEAN_KEYWORDS:
            schema[name] = _boolean(value)
        elif name in _TEXT_KEYWORDS and not isinstance(value, str):
            schema[name] = orjson.dumps(value).decode() if value else ""
    return schema


def _fix_draft_3_keywords(schema: Json) -> None:
    if "divisibleBy" in schema:
        schema.setdefault("multipleOf", schema.pop("divisibleBy"))
    if isinstance(schema.get("extends"), dict | list):
        _add_to_all_of(schema, *as_list(schema.pop("extends")))
    if "disallow" in schema:
        _add_to_all_of(schema, {"not": {"type": schema.pop("disallow")}})


def _fix_required(schema: Json, root: Json) -> None:
    """Draft 3 marks each required property. Later drafts list the names in the object's own schema."""
    given = _boolean(schema.pop("required", []))
    # A flag here is about this schema as a property, and the parent schema has read it.
    required = [] if _is_flag(given) or given == "" else list(as_list(given))
    properties = schema.get("properties")
    if isinstance(properties, list) and all(isinstance(each, dict) and _has_name(each) for each in properties):
        properties = {each["name"]: _without(each, "name") for each in properties}
    if isinstance(properties, dict):
        if isinstance(misplaced := properties.get("required"), list) and misplaced:
            required += misplaced
            properties = _without(properties, "required")
        required += [name for name, each in properties.items() if _is_marked_required(each, root)]
        schema["properties"] = properties
    # PHP turns the key "1" into the number 1.
    required = [str(name) if type(name) is int else name for name in required if name is not None]
    if required:
        schema["required"] = _unique(required)


def _is_marked_required(schema: Any, root: Json) -> bool:
    if not isinstance(schema, dict):
        return False
    if "required" not in schema and isinstance(reference := schema.get("$ref"), str) and reference.startswith("#/"):
        schema = root
        for step in reference[2:].split("/"):
            schema = schema.get(step.replace("~1", "/").replace("~0", "~"))
            if not isinstance(schema, dict):
                return False
    flag = _boolean(schema.get("required"))
    return _is_flag(flag) and bool(flag)


def _fix_type(schema: Json) -> None:
    if "type" not in schema:
        return
    given = ["null" if each is None else each for each in as_list(schema.pop("type"))]
    types = _unique([_TYPES.get(each.strip().lower(), each) if isinstance(each, str) else each for each in given])
    if not types or "any" in types:
        return
    if any(isinstance(each, dict) for each in types):
        # Draft 3 allows schemas among the types.
        _add_to_all_of(schema, {"anyOf": [each if isinstance(each, dict) else {"type": each} for each in types]})
    else:
        schema["type"] = types[0] if len(types) == 1 else types


def _fix_bounds(schema: Json) -> None:
    """Before draft 6, an exclusive bound was a flag beside the inclusive keyword."""
    for exclusive, inclusive in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(is_exclusive := _boolean(schema.get(exclusive)), bool):
            del schema[exclusive]
            if is_exclusive and inclusive in schema:
                schema[exclusive] = schema.pop(inclusive)


def _fix_items(schema: Json) -> None:
    if isinstance(schema.get("items"), list) and schema["items"]:
        # Before 2020-12, a list here described a tuple.
        schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", {})
    elif "array" in as_list(schema.get("type")):
        # OpenAI refuses an array with no `items`.
        schema.setdefault("items", {})


def _dependency(given: Any, root: Json) -> Any:
    """A schema, or the names of other properties."""
    if isinstance(given, bool):
        return given
    return _schema(given, root) if given and isinstance(given, dict) else as_list(given or [])


def _add_to_all_of(schema: Json, *branches: Any) -> None:
    schema["allOf"] = [*as_list(schema.get("allOf", [])), *branches]


def as_list(given: Any) -> list[Any]:
    """Lua writes an empty list as `{}`, and PHP writes a list with gaps as a map from indexes."""
    if isinstance(given, dict) and all(map(str.isdigit, given)):
        return list(given.values())
    return given if isinstance(given, list) else [given]


def _unique(items: list[Any]) -> list[Any]:
    return list({orjson.dumps(each): each for each in items}.values())


def _boolean(given: Any) -> Any:
    return {"true": True, "false": False}.get(given.lower(), given) if isinstance(given, str) else given


def _is_flag(given: Any) -> bool:
    return isinstance(given, int) and given in (0, 1)


def _number(given: Any) -> Any:
    try:
        number = orjson.loads(given) if isinstance(given, str) else given
    except orjson.JSONDecodeError:
        return given
    return number if type(number) in (int, float) else given


def _has_name(given: Json) -> bool:
    return isinstance(given.get("name"), str)


def _without(given: Json, name: str) -> Json:
    return {key: value for key, value in given.items() if key != name}
