"""Generates the protocol reference: a table for each command, event and object."""

import json
from collections.abc import Iterator

from agentkernel_protocol.base import Json
from agentkernel_protocol.users import USER_COMMANDS, USER_EVENTS, Fields
from codegen._table import name_of
from codegen.schema import protocol_schema

_SCOPE_NOTES = {
    "session": "Needs a `session_id`",
    "optional": "The `session_id` is optional",
    "run": "Applies to the run's session",
    "call": "Applies to the tool call's session",
    "approval": "Applies to the approval's session",
    "tenant": "Needs no `session_id`",
}
_INTRODUCTION = """\
<!-- Written by `make generate` from protocol/agentkernel_protocol. -->
# Protocol reference

This page lists the fields of every command and event. A `?` marks a field that may be absent.
[The protocol](protocol.md) explains how to use them, with examples.
[`protocol/schema.json`](../protocol/schema.json) has the same information as JSON Schema.
"""


class _Page:
    def __init__(self, definitions: Json) -> None:
        self._definitions = definitions
        self.linked: list[str] = []

    def table(self, reference: Json, title: str) -> str:
        model = self._definitions[name_of(reference)]
        fields = {name: field for name, field in model.get("properties", {}).items() if name != "warnings"}
        if not fields:
            return ""
        rows = [f"| {title} | Type | Meaning |", "|---|---|---|"]
        for name, field in fields.items():
            optional = name not in model.get("required", ())
            meaning = " ".join(field.get("description", "").split())
            # A description that says what happens if the field is absent already gives the default.
            if field.get("default") not in (None, "") and "absent" not in meaning.lower():
                meaning += f" Default: `{json.dumps(field['default'])}`."
            rows.append(f"| `{name}{'?' * optional}` | {self._type(field, optional)} | {meaning.strip()} |")
        return "\n".join(rows) + "\n"

    def _type(self, field: Json, optional: bool = False) -> str:
        if "$ref" in field:
            name = name_of(field)
            if name not in self.linked:
                self.linked.append(name)
            return f"[{name}](#{name.lower()})"
        if choices := field.get("anyOf") or field.get("oneOf"):
            return " or ".join(self._type(each) for each in choices if not (optional and each.get("type") == "null"))
        if values := field.get("enum") or ([field["const"]] if "const" in field else None):
            return ", ".join(f"`{value}`" for value in values if value != "")
        if field.get("type") == "array":
            return f"list of {self._type(field['items'])}"
        if isinstance(field.get("additionalProperties"), dict):
            return f"map to {self._type(field['additionalProperties'])}"
        return str(field.get("type", "any"))


def _end_users() -> Iterator[str]:
    yield "## End users\n"
    yield (
        "A token from `token.issue` can use only these commands, events and fields. Its `show` and `can_approve`\n"
        "[decide](browser.md#tokens-for-end-users) whether it gets thinking, and a tool's input and output.\n"
    )
    commands = (
        f"| `{name}` | {_names(each.params)} | {_names(each.result)} |\n" for name, each in USER_COMMANDS.items()
    )
    yield "| Command | Payload | Response |\n|---|---|---|\n" + "".join(commands)
    yield "| Event | Payload |\n|---|---|\n" + "".join(
        f"| `{name}` | {_names(each)} |\n" for name, each in USER_EVENTS.items()
    )


def _names(fields: Fields) -> str:
    return ", ".join(f"`{name}` ({_names(inner)})" if inner else f"`{name}`" for name, inner in fields.items())


def _parts(schema: Json) -> Iterator[str]:
    page = _Page(schema["$defs"])
    yield _INTRODUCTION
    yield "## Frames\n"
    for name, reference in schema["frames"].items():
        yield page.table(reference, name.capitalize())
    yield "## Commands\n"
    for name, command in schema["commands"].items():
        yield f"### `{name}`\n"
        yield f"{command['description']} Minimum role: {command['role']}. {_SCOPE_NOTES[command['scope']]}.\n"
        yield page.table(command["params"], "Payload")
        yield page.table(command["result"], "Response")
    yield "## Events\n"
    for name, event in schema["events"].items():
        yield f"### `{name}`\n\n{event['description']}\n"
        yield page.table(event["payload"], "Payload")
    yield from _end_users()
    yield "## Objects\n"
    # Rendering an object appends the objects that it refers to, so the list grows during this loop.
    for name in page.linked:
        yield f"### {name}\n"
        yield page.table({"$ref": name}, "Field")


def outputs() -> dict[str, str]:
    return {"docs/protocol-reference.md": "\n".join(filter(None, _parts(protocol_schema())))}
