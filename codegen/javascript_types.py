"""The JavaScript SDK's payload types, and its method for each command."""

import json
import re
from collections.abc import Iterator

from agentkernel_protocol.base import Json
from agentkernel_protocol.schema import protocol_schema

_FOLDER = "sdk/js/generated"
_HEADER = "// Generated from the command table by `make generate`. Do not edit.\n"
_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}
# The SDK keeps state for these, so it has methods of its own for them.
_STATEFUL = re.compile(r"session\.(send|retry)|tool\.(un)?register|events\.(un)?subscribe")
_SESSION_SCOPES = {"session", "optional", "run"}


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
        case {"$ref": str(reference)}:
            return reference.rpartition("/")[2]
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
    """For each class, the command of each method."""
    scopes = {name: each["scope"] for name, each in schema["commands"].items() if not _STATEFUL.fullmatch(name)}
    return {
        "KernelCommands": {_camel(name): name for name, scope in scopes.items() if scope != "session"},
        "SessionCommands": {
            _camel(name.removeprefix("session.")): name for name, scope in scopes.items() if scope in _SESSION_SCOPES
        },
    }


def _camel(name: str) -> str:
    return re.sub(r"[._](.)", lambda found: found[1].upper(), name)


def _params(schema: Json, command: str) -> Json:
    return dict(schema["$defs"][_type(schema["commands"][command]["params"])])


def _methods(schema: Json) -> Iterator[str]:
    reads = [name for name, command in schema["commands"].items() if command["role"] == "observer"]
    keyed = [name for name in schema["commands"] if "idempotency_key" in _params(schema, name).get("properties", ())]
    yield f"\nexport const PROTOCOL_VERSION = {schema['protocol_version']};"
    yield f"export const READS = new Set({json.dumps(reads)});"
    yield f"export const KEYED = new Set({json.dumps(keyed)});"
    for owner, methods in _methods_by_class(schema).items():
        yield f"\nexport class {owner} {{"
        for method, command in methods.items():
            yield f'  {method}(payload, options) {{ return this.call("{command}", payload, options); }}'
        yield "}"


def _signatures(schema: Json) -> Iterator[str]:
    yield '\nimport type * as protocol from "./protocol.js";\n'
    yield "export const PROTOCOL_VERSION: number;"
    yield "export const READS: ReadonlySet<string>;"
    yield "export const KEYED: ReadonlySet<string>;"
    for owner, methods in _methods_by_class(schema).items():
        yield f"\nexport class {owner} {{"
        for method, name in methods.items():
            command = schema["commands"][name]
            payload = f"payload{'' if _params(schema, name).get('required') else '?'}"
            arguments = f"{payload}: protocol.{_type(command['params'])}, options?: {{ signal?: AbortSignal }}"
            yield from _comment(command, "  ")
            yield f"  {method}({arguments}): Promise<protocol.{_type(command['result'])}>;"
        yield "}"
