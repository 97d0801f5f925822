"""The part of a provider's settings that a step's record keeps, so that the step's request can be written again.

A profile's secrets stay in the config file, so a past request gets their present values.
"""

from dataclasses import asdict, replace

from agentkernel_protocol.base import Json
from agentkernel_server.model.stored import known_fields
from agentkernel_server.providers.config.profiles import BUILTINS, UNKNOWN
from agentkernel_server.providers.config.resolved import ModelCapabilities, ProviderConfig

_SETTINGS = ("protocol", "model", "max_tokens", "temperature", "thinking", "tools_mode")
_FIELDS = ("profile", *_SETTINGS, "earlier_window")
_CAPABILITIES = ("configured", "discovered")


def dump(config: ProviderConfig) -> Json:
    record: Json = {name: getattr(config, name) for name in _FIELDS}
    for name in _CAPABILITIES:
        record[name] = {field: value for field, value in asdict(getattr(config, name)).items() if value is not None}
    return record | {"origin": config.origin, "quirks": config.quirks.name}


def restore(record: Json, present: ProviderConfig) -> ProviderConfig:
    """`present` is what the step's settings resolve to now."""
    fields = {name: record[name] for name in _FIELDS}
    fields |= {name: ModelCapabilities(**known_fields(ModelCapabilities, record[name])) for name in _CAPABILITIES}
    if present.origin != record["origin"]:
        present = ProviderConfig(base_url=record["origin"])
    return replace(present, **fields, quirks=BUILTINS.get(record["quirks"], UNKNOWN))


def differences(then: ProviderConfig, now: ProviderConfig) -> Json:
    """Returns the override that undoes the changes of a profile. A new address stays, and all else with it."""
    if then.origin != now.origin:
        return {}
    return {name: getattr(then, name) for name in _SETTINGS if getattr(then, name) != getattr(now, name)}
