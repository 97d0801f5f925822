"""Generates the JavaScript SDK's payload types, and its method for each command."""

import json
import re
from collections.abc import Iterator

from agentkernel_protocol.base import Json
from codegen._table import CLIENT_SCOPES, SESSION_SCOPES, keyed, name_of, params_of, reads, repeatable, with_methods
from codegen.schema import protocol_schema

_FOLDER = "sdk/js/generated"
_HEADER = "// Generated from the command table by `make generate`. Do not edit.\n"
_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}
_SETS = {"READS": reads, "KEYED": keyed, "REPEATABLE": repeatable}


def outputs() -> dict[str, str]:
    schema = protocol_schema()
    files = {"protocol.d.ts": _payloads(schema), "commands.js": _methods(schema), "commands.d.ts": _signatures(schema)}
    return {f"{_FOLDER}/{name}": _HEADER + "\n".join(lines) + "\n" for name, lines in files.items()}


def _payloads(schema: Json) -> Iterator[str]:
    for name, shape in schema["$defs"].items():
        yield ""
        yield from _comment(shape, "")
        yield f"export interface {name} {{"
        for field, each in shape.get("properties", {}).items():
            yield from _comment(each, "  ")
            yield f"  {field}{'' if field in shape.get('required', ()) else '?'}: {_type(each)};"
        yield "}"
    yield "\nexport interface Commands {"
    for name, command in schema["commands"].items():
        yield from _comment(command, "  ")
        yield f'  "{name}": {{ params: {_type(command["params"])}; result: {_type(command["result"])} }};'
    yield "}\n\nexport interface Events {"
    for name, event in schema["events"].items():
        yield from _comment(event, "  ")
        yield f'  "{name}": {_type(event["payload"])};'
    yield "}"


def _comment(described: Json, indent: str) -> Iterator[str]:
    if text := described.get("description"):
        yield f"{indent}/** {' '.join(text.replace('*/', '* /').split())} */"


def _type(shape: Json) -> str:
    match shape:
        case {"$ref": _}:
            return name_of(shape)
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": members} | {"oneOf": members}:
            return " | ".join(dict.fromkeys(map(_type, members)))
        case {"type": "array"}:
            return f"Array<{_type(shape.get('items', {}))}>"
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"Record<string, {_type(values)}>"
        case {"type": "object"}:
            return "Record<string, any>"
    return _SCALARS.get(shape.get("type", ""), "any")


def _methods_by_class(schema: Json) -> dict[str, dict[str, str]]:
    """Returns the command name of each method, by class name and method name."""
    session_commands = with_methods(schema, SESSION_SCOPES)
    return {
        "KernelCommands": {_camel(name): name for name in with_methods(schema, CLIENT_SCOPES)},
        "SessionCommands": {_camel(name.removeprefix("session.")): name for name in session_commands},
    }


def _camel(name: str) -> str:
    return re.sub(r"[._](.)", lambda found: found[1].upper(), name)


def _methods(schema: Json) -> Iterator[str]:
    yield f"\nexport const PROTOCOL_VERSION = {schema['protocol_version']};"
    for name, members in _SETS.items():
        yield f"export const {name} = new Set({json.dumps(members(schema))});"
    for owner, methods in _methods_by_class(schema).items():
        yield f"\nexport class {owner} {{"
        for method, command in methods.items():
            yield f'  {method}(payload, options) {{ return this.call("{command}", payload, options); }}'
        yield "}"


def _signatures(schema: Json) -> Iterator[str]:
    yield '\nimport type * as protocol from "./protocol.js";\n'
    yield "export const PROTOCOL_VERSION: number;"
    for name in _SETS:
        yield f"export const {name}: ReadonlySet<string>;"
    for owner, methods in _methods_by_class(schema).items():
        yield f"\nexport class {owner} {{"
        for method, name in methods.items():
            command = schema["commands"][name]
            payload = f"payload{'' if params_of(schema, name).get('required') else '?'}"
            arguments = f"{payload}: protocol.{_type(command['params'])}, options?: {{ signal?: AbortSignal }}"
            yield from _comment(command, "  ")
            yield f"  {method}({arguments}): Promise<protocol.{_type(command['result'])}>;"
        yield "}"
