"""Queries on the command table that the generators of all three SDKs share."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.commands import COMMANDS

# The SDKs keep state for these commands, so their methods are written by hand.
_STATEFUL = {
    "session.send",
    "session.retry",
    "tool.register",
    "tool.unregister",
    "hook.register",
    "events.subscribe",
    "events.unsubscribe",
}
CLIENT_SCOPES = frozenset({"tenant", "optional", "run", "call", "approval"})
SESSION_SCOPES = frozenset({"session", "optional", "run"})


def name_of(reference: Json) -> str:
    return str(reference["$ref"].rpartition("/")[2])


def params_of(schema: Json, command: str) -> Json:
    return dict(schema["$defs"][name_of(schema["commands"][command]["params"])])


def with_methods(schema: Json, scopes: frozenset[str]) -> Json:
    """Returns the commands of these scopes whose methods are generated, by name."""
    return {
        name: command
        for name, command in schema["commands"].items()
        if command["scope"] in scopes and name not in _STATEFUL
    }


def reads(schema: Json) -> list[str]:
    return [name for name, command in schema["commands"].items() if command["role"] == "observer"]


def keyed(schema: Json) -> list[str]:
    return [name for name in schema["commands"] if COMMANDS[name].repeat == "keyed"]


def repeatable(schema: Json) -> list[str]:
    """Returns the commands that an SDK sends again when their response was lost."""
    writes = set(schema["commands"]).difference(reads(schema))
    return [
        *reads(schema),
        *keyed(schema),
        *sorted(name for name in writes if COMMANDS[name].repeat in ("safe", "receipt")),
    ]
