"""The provider, the system prompt, and `system.stats`, which reports them."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.frames import NoParams
from agentkernel_protocol.payloads.providers import KEY_MASK, ProviderModels, ProviderUpdate
from agentkernel_protocol.payloads.sessions import PromptSet
from agentkernel_server.commands import provider_policy
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.request import Request
from agentkernel_server.core import admission


def _override(request: Request) -> Json:
    return request.session.state.provider_override if request.session_id else {}


def _beneath(request: Request) -> Json | None:
    agent = request.session.state.agent
    return agent.provider if agent else None


@handles("provider.get")
async def get(request: Request, params: NoParams) -> Json:
    override = _override(request)
    provider = await request.session.resolve_provider() if request.session_id else request.services.catalog.resolve({})
    shown = provider_policy.as_shown(request, provider).wire()
    return {"session_id": request.session_id, "is_override": bool(override), "provider": shown}


@handles("provider.update")
async def update(request: Request, params: ProviderUpdate) -> Json:
    override = provider_policy.merged(request, _override(request), params, _beneath(request))
    _warn_of_dropped_key(request, params, override)
    async with request.session.change() as change:
        state, before = change.state, change.model_input.provider
        state.provider_key = override.pop("api_key", "")
        if (run := state.active) and run.refused_view and override != state.settings.provider:
            # The fingerprint has only masks for settings that may hold a secret, so it cannot show a change to them.
            run.refused_view = None
            change.save_run(run)
        state.settings.provider = override
        if change.model_input.provider.source != before.source:
            # Models count tokens differently.
            state.row.stats.anchor = None
        change.save_settings()
    provider = provider_policy.as_shown(request, await request.session.resolve_provider())
    return {"session_id": request.session_id, "provider": provider.wire()}


def _warn_of_dropped_key(request: Request, params: ProviderUpdate, override: Json) -> None:
    if params.api_key and params.api_key != KEY_MASK:
        return
    catalog = request.services.catalog
    # A client that resets, or chooses another profile, has asked for another key.
    beneath = _beneath(request)
    chosen = catalog.merge(_override(request), ProviderUpdate(profile=params.profile, reset=params.reset), beneath)
    before, after = (catalog.resolve(catalog.stack(beneath or {}, each)) for each in (chosen, override))
    if after.origin != before.origin and before.api_key not in ("", after.api_key):
        request.warnings.append(
            f"The API key was dropped, because {after.origin} is a new origin; send api_key if that server needs one."
        )


@handles("provider.models")
async def models(request: Request, params: ProviderModels) -> None:
    providers, tenant = request.services.providers, request.client.tenant
    uses_override = request.session_id and not params.profile
    if uses_override and (message := admission.provider_refusal(request.session.state, request.services)):
        profiles = request.services.catalog.listing(tenant=tenant, privileged=False)
        request.respond({"models": [], "profiles": profiles, "models_error": message})
        return
    override = request.session.model_input.provider_override if request.session_id else {}
    request.respond_later(
        providers.list_models(override, params.profile, tenant=tenant, privileged=request.is_operator)
    )


@handles("system_prompt.get")
async def get_prompt(request: Request, params: NoParams) -> Json:
    own = request.session.state.settings.system_prompt if request.session_id else None
    default = request.services.default_prompt(request.client.tenant)
    prompt = request.session.model_input.system_prompt if request.session_id else default
    return {"session_id": request.session_id, "system_prompt": prompt, "is_session_override": own is not None}


@handles("system_prompt.set")
async def set_prompt(request: Request, params: PromptSet) -> Json:
    if request.session_id:
        async with request.session.change() as change:
            change.state.settings.system_prompt = params.system_prompt
            change.save_settings()
    else:
        await request.services.set_default_prompt(request.client.tenant, params.system_prompt)
    return await get_prompt(request, NoParams()) | {"updated": True}


@handles("system.stats")
async def stats(request: Request, params: NoParams) -> Json:
    services = request.services
    session_count, tool_count = await services.queries.tenant_counts(request.client.tenant)
    provider = provider_policy.as_shown(request, services.catalog.resolve({})).wire()
    return {
        "session_count": session_count,
        "tool_count": tool_count,
        "default_provider": {
            name: provider[name] for name in ("protocol", "base_url", "model", "context_window_tokens")
        },
        "system_prompt_length": len(services.default_prompt(request.client.tenant).encode()),
    }
