"""Storing and reading agent definitions."""

import re

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.agents import AgentDelete, AgentListQuery, AgentPut, AgentQuery
from agentkernel_protocol.payloads.providers import ProviderChoice
from agentkernel_server.commands import provider_policy
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.handlers.view.summaries import check_pausing
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.core import admission
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.errors import KernelError
from agentkernel_server.model import tool_globs
from agentkernel_server.providers.config.resolved import has_named_secret
from agentkernel_server.store.queries import records
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.util.timestamps import timestamp

_MAX_PAGE = 1000
_PARTLY_HIDDEN = ("extra_body", "provider_tools", "base_url")


@handles("agent.put")
async def put(request: Request, params: AgentPut) -> Json:
    if re.search(r"@[0-9]+$", params.name):
        raise KernelError("invalid_request", "name ends like NAME@VERSION, which means a version; choose another name.")
    tool_globs.check_choices(params.shared_tools or ())
    if params.context is not None:
        check_pausing(request, params.context, SessionSettings())
    apart = {"name", "description", "provider", "expected_version", "from_version", "dry_run"}
    fields = params.model_dump(exclude=apart, exclude_none=True)
    if params.provider is not None:
        _check_has_no_key(params.provider)
        fields["provider"] = provider_policy.merged(request, {}, params.provider)
    if not request.is_operator:
        fields["provider"] = await _keeping_hidden(request, params, fields.get("provider", {}))
    fields = {name: value for name, value in fields.items() if value != {}}
    if params.dry_run:
        return await _dry_run(request, params, fields)
    agents, tenant = request.services.agents, request.client.tenant
    version, created = await agents.put(tenant, params.name, params.description, fields, params.expected_version)
    return {"name": params.name, "version": version, "created": created}


async def _keeping_hidden(request: Request, params: AgentPut, provider: Json) -> Json:
    """A client that reads a definition and stores it again must not drop the settings that it was not shown."""
    stored = await _source_of_hidden(request, params)
    if not _hidden(request, stored):
        return provider
    shown = provider_policy.override_as_shown(request, stored)
    sent_url = params.provider.base_url if params.provider else None
    if not _is_by_operator(request, stored):
        # No operator stored this, so only the URL's query is hidden, and the client may change it.
        return provider | {"base_url": stored["base_url"]} if sent_url == shown.get("base_url") else provider
    if provider_policy.override_as_shown(request, provider) != shown or "?" in (sent_url or ""):
        problem = "This agent's provider has settings that only an operator can see, and a change would drop them"
        raise KernelError("forbidden", f"{problem}; send provider as agent.get shows it, or ask the operator.")
    return stored


async def _source_of_hidden(request: Request, params: AgentPut) -> Json:
    """Returns the provider settings of the restored version, unless that would drop what an operator has set since."""
    agents, tenant = request.services.agents, request.client.tenant
    newest = await agents.find(tenant, params.name)
    present: Json = newest.fields.get("provider", {}) if newest else {}
    if params.from_version is None:
        return present
    restored: Json = (await agents.get(tenant, params.name, params.from_version)).fields.get("provider", {})
    if not (_hidden(request, present) and _is_by_operator(request, present)):
        return restored
    if _hidden(request, restored) not in ({}, _hidden(request, present)):
        problem = "That version and the newest differ in provider settings that only an operator can see"
        raise KernelError("forbidden", f"{problem}; ask the operator to restore it.")
    return present


def _hidden(request: Request, provider: Json) -> Json:
    shown = provider_policy.override_as_shown(request, provider)
    return {name: provider[name] for name in _PARTLY_HIDDEN if provider.get(name) and provider[name] != shown.get(name)}


def _is_by_operator(request: Request, provider: Json) -> bool:
    return request.client.tenant == DEFAULT_TENANT and admission.NEEDS_GRANT not in provider


async def _dry_run(request: Request, params: AgentPut, fields: Json) -> Json:
    if params.expected_version is not None:
        raise KernelError(
            "invalid_request", "A dry run takes no expected_version; compare the version in its response."
        )
    newest = await request.services.agents.find(request.client.tenant, params.name)
    return {
        "name": params.name,
        "version": newest.version if newest else 0,
        "created": newest is None or (newest.description, newest.fields) != (params.description, fields),
        "definition": {"description": params.description} | _as_shown(request, fields),
    }


def _as_shown(request: Request, fields: Json) -> Json:
    if "provider" not in fields:
        return fields
    return fields | {"provider": provider_policy.override_as_shown(request, fields["provider"])}


def _check_has_no_key(provider: ProviderChoice) -> None:
    if provider.api_key or has_named_secret(provider.base_url or ""):
        field = "provider.api_key" if provider.api_key else "the query of provider.base_url"
        fix = "put the key in a profile of config.toml, and name that profile"
        raise KernelError("invalid_request", f"An agent holds no key, and {field} has one; {fix}.")


@handles("agent.get")
async def get(request: Request, params: AgentQuery) -> Json:
    agent = await request.services.agents.get(request.client.tenant, params.name, params.version)
    return _summary(agent.name, agent.version, agent.created_ms, agent.description) | _as_shown(request, agent.fields)


@handles("agent.list")
async def list_agents(request: Request, params: AgentListQuery) -> Json:
    limit = min(params.limit, _MAX_PAGE)
    rows = await records.agents(request.services.database, request.client.tenant, params.cursor or "", limit + 1)
    listing = Listing(request).extend(
        _summary(name, version, ms, text.decode()) for name, version, ms, text in rows[:limit]
    )
    has_more = len(rows) > len(listing.items)
    return {
        "agents": listing.items,
        "next_cursor": rows[len(listing.items) - 1][0] if has_more else None,
        "has_more": has_more,
    }


@handles("agent.delete")
async def delete(request: Request, params: AgentDelete) -> Json:
    return {"name": params.name, "deleted": await request.services.agents.delete(request.client.tenant, params.name)}


def _summary(name: str, version: int, created_ms: int, description: str) -> Json:
    return {"name": name, "version": version, "description": description, "created_at": timestamp(created_ms)}
