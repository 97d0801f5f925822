"""What the writers of all three SDKs ask of the command table."""

from agentkernel_protocol.base import Json

# An SDK keeps state for these, so it has methods of its own for them.
_STATEFUL = {
    "session.send",
    "session.retry",
    "tool.register",
    "tool.unregister",
    "events.subscribe",
    "events.unsubscribe",
}
# Changes that come to the same when they are applied twice.
_HARMLESS_TWICE = [
    "approval.decide",
    "context.compact",
    "context.configure",
    "context.exclude",
    "context.include",
    "context.reset",
    "context.seed.set",
    "context.trim.set",
    "provider.update",
    "session.archive",
    "session.delete",
    "session.unarchive",
    "session.update",
    "system_prompt.set",
    "tool.call.ack",
    "tool.call.progress",
    "tool.execute.result",
    "tool.register",
    "tool.unregister",
]
CLIENT_SCOPES = frozenset({"tenant", "optional", "run", "call", "approval"})
SESSION_SCOPES = frozenset({"session", "optional", "run"})


def name_of(reference: Json) -> str:
    return str(reference["$ref"].rpartition("/")[2])


def params_of(schema: Json, command: str) -> Json:
    return dict(schema["$defs"][name_of(schema["commands"][command]["params"])])


def with_methods(schema: Json, scopes: frozenset[str]) -> Json:
    """The commands of these scopes whose methods are generated, by name."""
    return {
        name: command
        for name, command in schema["commands"].items()
        if command["scope"] in scopes and name not in _STATEFUL
    }


def reads(schema: Json) -> list[str]:
    return [name for name, command in schema["commands"].items() if command["role"] == "observer"]


def keyed(schema: Json) -> list[str]:
    return [name for name in schema["commands"] if "idempotency_key" in params_of(schema, name).get("properties", ())]


def repeatable(schema: Json) -> list[str]:
    """The commands that an SDK sends again when their answer was lost."""
    return [*reads(schema), *keyed(schema), *_HARMLESS_TWICE]
