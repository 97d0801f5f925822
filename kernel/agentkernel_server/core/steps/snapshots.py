"""Snapshots of what a step is given besides its messages. Each value is stored once, and steps hold its digest.

A snapshot belongs to its session and is erased with it, unless it holds only what the tenant shares: a default prompt,
an agent's definition or shared tools. One copy of those serves all sessions.
"""

from collections.abc import Callable
from typing import NamedTuple

import orjson

from agentkernel_protocol.base import Json
from agentkernel_server.context.rules import Rules
from agentkernel_server.context.stored_rules import dump_rules
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.model import provider_secrets
from agentkernel_server.model.stored import to_stored
from agentkernel_server.providers.config import recorded
from agentkernel_server.providers.config.options import Refusal
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.store.snapshots import digest_of, sealed
from agentkernel_server.store.transaction import NO_SESSION

_NO_RULES = Rules()
_MAX_REMEMBERED = 4096


class _Part(NamedTuple):
    value: object
    """A digest, a list of digests, or a small value."""
    is_shared: bool


def save(change: Change, value: object, *, is_shared: bool = False, is_secret: bool = False) -> str:
    """Returns the value's digest."""
    encoded = orjson.dumps(value)
    digest = digest_of(encoded)
    if not _is_stored(change, digest, is_shared=is_shared):
        body = sealed(encoded, change.env.vault) if is_secret else encoded
        key = NO_SESSION if is_shared else change.state.row.session_key
        change.transaction.put_snapshot(key, digest, body, is_secret=is_secret)
        (change.shared_snapshots if is_shared else _own(change)).add(digest)
    return digest


def save_setup(change: Change, run: Run) -> str:
    """Saves the prompt, tools, seeds, rules and settings that the run's next request is made from."""
    state, model_input = change.state, change.model_input
    prompt, tools, settings = model_input.system_prompt, model_input.tools, state.effective
    provider_sources = state.agent, state.settings.provider, run.provider
    schema, rules = run.output_schema, state.rules

    def part(name: str, sources: tuple[object, ...], compute: Callable[[], _Part]) -> _Part:
        return state.cached(f"snapshot of {name}", sources, compute)

    def own(value: object) -> _Part:
        return _Part(save(change, value) if value is not None else None, value is None)

    def setup() -> str:
        has_shared_prompt = state.settings.system_prompt is None
        parts = {
            "prompt": part(
                "prompt", (prompt,), lambda: _Part(save(change, prompt, is_shared=has_shared_prompt), has_shared_prompt)
            ),
            "tools": part("tools", (tools,), lambda: _save_tools(change, tools)),
            "provider": _save_override(change, model_input.provider_override),
            "own_provider": _save_override(change, model_input.own_provider_override if run.agent else {}),
            "seeds": _Part([save(change, to_stored(seed)) for seed in state.seeds], not state.seeds),
            "rules": own(None if rules == _NO_RULES else dump_rules(rules)),
            "output_schema": own(schema),
            "toolsets": _Part(settings.toolsets, True),
            "agent": _Part(run.agent and [run.agent, run.agent_version], True),
        }
        value = {name: each.value for name, each in parts.items() if each.value}
        return save(change, value, is_shared=all(each.is_shared for each in parts.values()))

    return state.cached("setup", (prompt, tools, state.seeds, rules, schema, *provider_sources), setup)


def save_provider(change: Change, config: ProviderConfig, refusals: frozenset[Refusal]) -> str:
    """Saves the settings of one attempt, which may be a fallback's, and the parameters that it avoids."""

    def provider() -> str:
        value = recorded.dump(config) | {"refusals": sorted(map(list, refusals), key=str)}
        return save(change, value, is_shared=not any(change.state.provider_layers[1:]) and not refusals)

    return change.state.cached("snapshot of provider", (config, refusals or None), provider)


def _save_override(change: Change, with_key: Json) -> _Part:
    override = {name: value for name, value in with_key.items() if name != "api_key"}
    is_shared, is_secret = not any(change.state.provider_layers[1:]), bool(provider_secrets.hidden_values(override))
    return _Part(override and save(change, override, is_shared=is_shared, is_secret=is_secret), is_shared)


def _save_tools(change: Change, tools: dict[str, Tool]) -> _Part:
    all_shared = True
    for tool in tools.values():
        is_shared = tool.builtin or (tool.shared and not tool.pinned)
        all_shared &= is_shared
        if not _is_stored(change, tool.digest, is_shared=is_shared):
            # `client_id` is the id of a connection by default, and would make a new snapshot after each reconnect.
            value: Json = tool.stored() | {"client_id": "", "shared": tool.shared, "builtin": tool.builtin}
            tool.digest = save(change, value, is_shared=is_shared)
    return _Part(tools and save(change, [tool.digest for tool in tools.values()], is_shared=all_shared), all_shared)


def _is_stored(change: Change, digest: str, *, is_shared: bool) -> bool:
    if is_shared:
        return digest in change.env.shared_snapshots or digest in change.shared_snapshots
    return digest in _own(change)


def _own(change: Change) -> set[str]:
    digests: set[str] = change.state.cache.setdefault("snapshots", set())
    if len(digests) > _MAX_REMEMBERED + len(change.state.seeds) + len(change.state.tools):
        digests.clear()
    return digests
