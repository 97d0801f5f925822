"""Generates the Go SDK's payload types, and its method for each command.

Fields and constants are separated by blank lines, so that gofmt has no columns to align.
"""

import json
import textwrap
from collections.abc import Iterator

from agentkernel_protocol.base import Json
from codegen._table import CLIENT_SCOPES, SESSION_SCOPES, keyed, name_of, params_of, repeatable, with_methods
from codegen.schema import protocol_schema

_MODULE = "agentkernel.internal/agentkernel"
_HEADER = "// Code generated from the command table by `make generate`. DO NOT EDIT."
_SCALARS = {"string": "string", "integer": "int64", "number": "float64", "boolean": "bool"}
_INITIALISMS = {"id": "ID", "ids": "IDs", "url": "URL", "api": "API", "ms": "MS", "json": "JSON"}
# An empty string is normally not sent. For these fields, empty and absent have different meanings.
_MAY_BE_BLANK = {
    ("Configure", "instructions"),
    *((name, "account") for name in ("Update", "UsageQuery", "UsageSummaryQuery", "Purge")),
    ("Update", "title"),
    ("Update", "agent"),
    ("AgentPut", "system_prompt"),
}
# These fields are not maps: Go would sort a schema's properties, and a model writes them in the order given.
_SCHEMAS = {"schema", "output_schema", "approval_when"}


def outputs() -> dict[str, str]:
    schema = protocol_schema()
    files = {
        "sdk/go/protocol/types.go": _types(schema),
        "sdk/go/protocol/names.go": _names(schema),
        "sdk/go/commands.go": _commands(schema),
    }
    return {path: "\n\n".join([_HEADER, *parts]) + "\n" for path, parts in files.items()}


def _exported(name: str) -> str:
    return "".join(_INITIALISMS.get(word, word.capitalize()) for word in name.replace(".", "_").split("_"))


def _comment(text: str, indent: str = "") -> str:
    lines = textwrap.wrap(" ".join(text.split()), 110, break_on_hyphens=False, break_long_words=False)
    return "".join(f"{indent}// {line}\n" for line in lines)


def _types(schema: Json) -> Iterator[str]:
    summary = "Package protocol has the payloads of commands and events. An optional field is not sent if it is zero."
    yield _comment(summary) + "package protocol"
    shapes = dict(schema["$defs"])
    blocks = shapes["Message"]["properties"]["content"]["items"]["oneOf"]
    shapes["Block"] = _merged([shapes.pop(name_of(each)) for each in blocks if name_of(each) != "ImageBlock"])
    shapes["Block"]["description"] = "Block is a piece of a message. Its Type says which fields are set."
    shapes["Block"]["properties"]["source"] = {"$ref": "BlockSource"}
    shapes["BlockSource"] = _merged([shapes["MediaSource"], shapes.pop("AudioSource")])
    for name, shape in shapes.items():
        fields = [
            _field(name, field, each, field in shape.get("required", ()))
            for field, each in shape.get("properties", {}).items()
        ]
        body = " {\n" + "\n\n".join(fields) + "\n}" if fields else "{}"
        yield f"{_comment(shape.get('description', ''))}type {name} struct{body}"


def _merged(shapes: list[Json]) -> Json:
    """Go has no unions, so one struct has the fields of all members."""
    fields = {name: each for shape in shapes for name, each in shape["properties"].items()}
    return {"properties": fields | {"type": {"type": "string"}}}


def _field(struct: str, name: str, shape: Json, required: bool) -> str:
    members = [each for each in shape.get("anyOf", [shape]) if each.get("type") != "null"]
    nullable = len(members) < len(shape.get("anyOf", ()))
    kind = "any" if name in _SCHEMAS else _kind({"anyOf": members})
    if kind == "string":
        needs_pointer = (struct, name) in _MAY_BE_BLANK and nullable
    elif kind in _SCALARS.values():
        needs_pointer = (nullable or bool(shape.get("default"))) and members[0].get("minimum", 0) <= 0
    else:
        needs_pointer = kind[0].isupper() and (nullable or not required)
    description = shape.get("description", "")
    if choices := [json.dumps(value) for each in members for value in each.get("enum", ()) if value]:
        description += f" Values: {', '.join(choices)}."
    tag = name if required else f"{name},omitzero"
    return _comment(description, "\t") + f'\t{_exported(name)} {"*" * needs_pointer}{kind} `json:"{tag}"`'


def _kind(shape: Json) -> str:
    if "$ref" in shape:
        return name_of(shape)
    if "discriminator" in shape:
        return "Block"
    if "anyOf" in shape:
        kinds = {_kind(each) for each in shape["anyOf"]}
        # An id may be sent as an integer, but need not be.
        return "string" if kinds == {"string", "int64"} else kinds.pop() if len(kinds) == 1 else "any"
    if shape.get("type") == "array":
        return f"[]{_kind(shape.get('items', {}))}"
    if shape.get("type") == "object":
        values = shape.get("additionalProperties")
        return f"map[string]{_kind(values) if isinstance(values, dict) else 'any'}"
    return _SCALARS.get(shape.get("type", ""), "any")


def _names(schema: Json) -> Iterator[str]:
    yield "package protocol"
    yield f"// Version is the protocol that these types describe.\nconst Version = {schema['protocol_version']}"
    events = [
        _comment(f"{event['description']} Payload: [{name_of(event['payload'])}].", "\t")
        + f'\tEvent{_exported(name)} = "{name}"'
        for name, event in schema["events"].items()
    ]
    yield "// The types of events.\nconst (\n" + "\n\n".join(events) + "\n)"


def _commands(schema: Json) -> Iterator[str]:
    failure = schema["$defs"]["Failure"]
    yield "package agentkernel"
    yield f'import (\n\t"context"\n\n\t"{_MODULE}/protocol"\n)'
    codes = [f'\tCode{_exported(code)} Code = "{code}"' for code in failure["properties"]["code"]["enum"]]
    yield "// The kernel's codes.\nconst (\n" + "\n\n".join(codes) + "\n)"
    yield _set("keyed", keyed(schema))
    yield _set("repeatable", repeatable(schema))
    for receiver, scopes in (("c *Client", CLIENT_SCOPES), ("s *Session", SESSION_SCOPES)):
        for name, command in with_methods(schema, scopes).items():
            method = _exported(name.removeprefix("session.") if scopes is SESSION_SCOPES else name)
            result = f"protocol.{name_of(command['result'])}"
            has_fields = params_of(schema, name).get("properties")
            parameter = f", payload protocol.{name_of(command['params'])}" if has_fields else ""
            yield (
                _comment(f"{method} sends {name}. {command['description']}")
                + f"func ({receiver}) {method}(ctx context.Context{parameter}) (*{result}, error) {{\n"
                + f'\treturn typed[{result}](ctx, {receiver[0]}, "{name}", {"payload" if parameter else "nil"})\n}}'
            )


def _set(name: str, members: list[str]) -> str:
    return f"var {name} = setOf(\n" + "".join(f'\t"{each}",\n' for each in members) + ")"
