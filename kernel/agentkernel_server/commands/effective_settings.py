"""A session's settings as `session.info` shows them: each with the layer that it comes from."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.hooks import Point
from agentkernel_protocol.payloads.runs import Limits
from agentkernel_server.commands import provider_policy
from agentkernel_server.commands.request import Request
from agentkernel_server.core.billing.limits import DEFAULT_MAX_STEPS
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.agent import CONTEXT_SETTINGS
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.providers.config.resolved import ProviderConfig


def describe(request: Request, provider: ProviderConfig) -> Json:
    state, model_input = request.session.state, request.session.model_input
    handoffs, override = state.agent.handoffs if state.agent else [], model_input.provider_override
    layers = list(zip(("agent", "session", "run"), state.provider_layers, strict=True))

    def of_provider(name: str, value: object) -> Json:
        owners = (owner for owner, layer in reversed(layers) if name in override and layer.get(name) == override[name])
        of_profile = (owner for owner, layer in reversed(layers) if "profile" in layer)
        return _setting(value, next(owners, None) or next(of_profile, "tenant"))

    shown = provider_policy.as_shown(request, provider).wire()
    return {
        "system_prompt": _whole(state, "system_prompt") | {"value": model_input.system_prompt},
        "shared_tools": _whole(state, "shared_tools"),
        "toolsets": _whole(state, "toolsets"),
        "handoffs": _setting(handoffs, "agent" if handoffs else "tenant"),
        "hooks": {point: _hooks(state, point) for point in hooks.POINTS},
        "retention_days": _retention(state),
        "limits": {name: _limit(state, name) for name in Limits.model_fields},
        "context": {name: _whole(state, name) for name in CONTEXT_SETTINGS},
        "provider": {name: of_provider(name, value) for name, value in shown.items()},
    }


def _whole(state: SessionState, name: str) -> Json:
    value = getattr(state.effective, name)
    if name == "shared_tools" and state.active and state.active.shared_tools is not None:
        return _setting(value, "run")
    if state.settings.is_own(name):
        return _setting(value, "session")
    return _setting(value, "agent" if state.agent and name in state.agent.session_settings() else "tenant")


def _retention(state: SessionState) -> Json:
    if (first := state.retaining_first_agent) and state.settings.retention_days is None:
        return _setting(first.fields["retention_days"], "agent")
    return _whole(state, "retention_days")


def _hooks(state: SessionState, point: Point) -> Json:
    own = hooks.of_agent(point, state, state.agent)
    if state.active and (names := hooks.of_run(point, state, state.active)) != own:
        return _setting(names, "run")
    return _setting(own, "session" if point in state.settings.hooks else "agent" if own else "tenant")


def _limit(state: SessionState, name: str) -> Json:
    setting = _setting(DEFAULT_MAX_STEPS if name == "max_steps" else None, "tenant")
    for owner, limits in (("agent", state.agent.limits if state.agent else {}), ("session", state.settings.limits)):
        if name in limits:
            setting = _setting(limits[name], owner)
    if state.active and state.active.limits.get(name, setting["value"]) != setting["value"]:
        return _setting(state.active.limits[name], "run")
    return setting


def _setting(value: object, source: str) -> Json:
    return {"value": value, "source": source}
