"""Splits a session's provider settings into the part that may be shown and the part that may hold a secret.

Any part of `extra_body` or `provider_tools`, or of the query or user info of `base_url`, may be a secret, so all of
each is masked in the `settings` document. The real values go in the `provider_key` document, with the key.
"""

import re
from collections.abc import Sequence
from typing import Any

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.providers import KEY_MASK

MASKED_QUERY = f"?{KEY_MASK}"
_USER_INFO = re.compile(r"^([A-Za-z]+://)?[^/]*@")


def masked_url(url: str) -> str:
    address, _, query = url.partition("#")[0].partition("?")
    return _USER_INFO.sub(r"\1", address) + (MASKED_QUERY if query else "")


def masked(provider: Json) -> Json:
    shown = dict(provider)
    if provider.get("base_url"):
        shown["base_url"] = masked_url(provider["base_url"])
    if provider.get("extra_body"):
        shown["extra_body"] = {KEY_MASK: KEY_MASK}
    if provider.get("provider_tools"):
        shown["provider_tools"] = [{KEY_MASK: KEY_MASK}]
    return shown


def hidden_values(provider: Json) -> Json:
    """Returns the fields that `masked` changes, with their real values."""
    return {name: provider[name] for name, shown in masked(provider).items() if shown != provider[name]}


def unmasked(provider: Json, values: Json) -> Json:
    """Replaces each mask with the value that it stands for. A mask stays if `values` has no such value."""
    return provider | {name: values[name] for name, shown in masked(values).items() if provider.get(name) == shown}


def missing_values(base_url: str, extra_body: Json, provider_tools: Sequence[Json]) -> str:
    """Names the settings that are still masks, for an error message. Empty if there are none."""
    query = "the query of base_url" if base_url.endswith(MASKED_QUERY) else ""
    tools = "provider_tools" if provider_tools and KEY_MASK in provider_tools[0] else ""
    return " and ".join(filter(None, (query, "extra_body" if KEY_MASK in extra_body else "", tools)))


def masked_fingerprint(fingerprint: list[Any]) -> list[Any]:
    """For `Run.refused_view`, which includes the provider settings."""
    return [masked(part) if isinstance(part, dict) else part for part in fingerprint]


def pack(key: str, values: Json) -> str:
    """Returns the text of the `provider_key` document, before encryption. A key never contains a line break."""
    return f"{key}\n{orjson.dumps(values).decode()}" if values else key


def unpack(text: str) -> tuple[str, Json]:
    key, _, values = text.partition("\n")
    return key, orjson.loads(values) if values else {}
