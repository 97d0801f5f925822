"""Generates the Python SDK's payload types, and its method for each command."""

import json
from collections.abc import Iterator

from agentkernel_protocol.base import Json
from codegen._table import CLIENT_SCOPES, SESSION_SCOPES, keyed, name_of, repeatable, with_methods
from codegen.schema import protocol_schema

_PACKAGE = "sdk/python/agentkernel_client"
HEADER = "# Generated from the command table by `make generate`. Do not edit.\n# ruff: noqa: E501, RUF100\n# fmt: off\n"
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# Keyword arguments of the SDK's hand-written methods: the payload, and the fields that the SDK fills in itself.
_OPTIONS = {
    "SendOptions": ("Send", {"message", "wait", "images", "videos"}),
    "RetryOptions": ("Retry", {"wait"}),
    "ToolOptions": ("ToolRegister", {"tool_name", "description", "schema"}),
}
_SCOPES = {"Kernel": CLIENT_SCOPES, "Session": SESSION_SCOPES | {"approval"}}


def outputs() -> dict[str, str]:
    schema = protocol_schema()
    return {
        f"{_PACKAGE}/types.py": HEADER + "\n".join(_types(schema)) + "\n",
        f"{_PACKAGE}/_commands.py": HEADER + "\n".join(_commands(schema)) + "\n",
    }


def _types(schema: Json) -> Iterator[str]:
    yield '"""The payloads of all commands, responses and events. At run time they are plain dicts."""\n'
    yield "from __future__ import annotations\n"
    yield "from typing import Any, Literal, NotRequired, TypedDict"
    shapes = dict(schema["$defs"])
    for name, (source, omitted) in _OPTIONS.items():
        fields = {field: each for field, each in shapes[source]["properties"].items() if field not in omitted}
        shapes[name] = {"properties": fields, "description": f"The fields of `{source}` that are keyword arguments."}
    for name, shape in shapes.items():
        yield f"\n\nclass {name}(TypedDict):"
        if "description" in shape or not shape.get("properties"):
            yield f"    {_docstring(shape.get('description', 'This payload has no fields.'))}"
        for field, each in shape.get("properties", {}).items():
            hint = type_hint(each)
            yield f"    {field}: {hint if field in shape.get('required', ()) else f'NotRequired[{hint}]'}"
            if "description" in each:
                yield f"    {_docstring(each['description'])}"


def _docstring(text: str) -> str:
    return '"""' + json.dumps(" ".join(text.split()), ensure_ascii=False)[1:-1] + '"""'


def type_hint(shape: Json) -> str:
    if "$ref" in shape:
        return name_of(shape)
    if "const" in shape or "enum" in shape:
        values = shape.get("enum") or [shape["const"]]
        return f"Literal[{', '.join(json.dumps(each) if isinstance(each, str) else repr(each) for each in values)}]"
    if members := shape.get("anyOf") or shape.get("oneOf"):
        return " | ".join(dict.fromkeys(map(type_hint, members)))
    if shape.get("type") == "array":
        return f"list[{type_hint(shape.get('items', {}))}]"
    if shape.get("type") == "object":
        values = shape.get("additionalProperties")
        return f"dict[str, {type_hint(values) if isinstance(values, dict) else 'Any'}]"
    return _SCALARS.get(shape.get("type", ""), "Any")


def _commands(schema: Json) -> Iterator[str]:
    yield '"""A method for each command. Dots become underscores, and session methods drop the prefix `session_`."""\n'
    yield "from collections.abc import Mapping\nfrom typing import Any, Unpack, cast\n"
    yield "from agentkernel_client import types\n"
    yield f"PROTOCOL_VERSION = {schema['protocol_version']}"
    yield f"KEYED = frozenset({json.dumps(keyed(schema))})"
    yield f"REPEATABLE = frozenset({json.dumps(repeatable(schema))})"
    for prefix, define, wait in (("", "async def", "await "), ("Blocking", "def", "")):
        for owner, scopes in _SCOPES.items():
            yield f"\n\nclass {prefix}{owner}Commands:"
            yield f"    {define} call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:"
            yield "        raise NotImplementedError"
            for name, command in with_methods(schema, scopes).items():
                method = (name.removeprefix("session.") if owner == "Session" else name).replace(".", "_")
                params, result = name_of(command["params"]), name_of(command["result"])
                yield f"\n    {define} {method}(self, **payload: Unpack[types.{params}]) -> types.{result}:"
                yield f"        {_docstring(command['description'])}"
                yield f'        return cast("types.{result}", {wait}self.call("{name}", payload))'
