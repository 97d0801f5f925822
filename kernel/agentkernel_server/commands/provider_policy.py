"""Which provider settings a client that is not an operator may set and see.

The rules are checked against the resulting settings as well as the command, so a series of commands cannot evade them.
"""

from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.providers import ProviderUpdate
from agentkernel_server.commands.request import Request
from agentkernel_server.core import admission
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.store.rows import DEFAULT_TENANT


def merged(request: Request, override: Json, update: ProviderUpdate, beneath: Json | None = None) -> Json:
    """Returns the override after the update. `beneath` is given for an override that lies over other settings."""
    catalog, origins = request.services.catalog, request.services.settings.allow_base_url
    catalog.check_allowed(update, tenant=request.client.tenant, privileged=request.is_operator, allowed_origins=origins)
    if not request.is_operator:
        # This caller is shown these as empty. Sending that back must not replace the profile's.
        update = update.model_copy(update={"extra_body": None, "provider_tools": None})
        # This caller sees base_url without its query. Sending that back must not remove the query.
        same_url = update.model_copy(update={"base_url": None})
        address, _, query = catalog.resolve(
            catalog.stack(beneath or {}, catalog.merge(override, same_url, beneath))
        ).base_url.partition("?")
        if query and update.base_url == address:
            update = same_url
    result = dict(catalog.merge(override, update, beneath))
    result.pop(admission.NEEDS_GRANT, None)
    if result:
        preamble = "The session's provider settings would not be ones that this token may choose"
        _check_override(request, catalog.stack(beneath or {}, result), preamble)
    # Even a model's name needs the mark, since an agent beneath it may later name a profile that is not granted.
    if result and request.client.tenant == DEFAULT_TENANT and not request.is_operator:
        result[admission.NEEDS_GRANT] = True
    return result


def check_fork(request: Request, override: Json) -> None:
    _check_override(request, override, "A fork copies provider settings, which this token could not choose")


def as_shown(request: Request, provider: ProviderConfig) -> ProviderConfig:
    """Hides `extra_body`, `provider_tools` and the URL's query from all but operators, as they may hold secrets."""
    if request.is_operator:
        return provider
    return replace(provider, extra_body={}, provider_tools=(), base_url=provider.base_url.partition("?")[0])


def override_as_shown(request: Request, override: Json) -> Json:
    """Returns the fields of `provider.update`, and hides the same ones as `as_shown`."""
    hidden = () if request.is_operator else ("extra_body", "provider_tools")
    shown = {
        name: value for name, value in override.items() if name in ProviderUpdate.model_fields and name not in hidden
    }
    if hidden and "base_url" in shown:
        shown["base_url"] = shown["base_url"].partition("?")[0]
    return shown


def _check_override(request: Request, override: Json, preamble: str) -> None:
    if request.is_operator:
        return
    fix = "send provider.update with reset" if request.command_name == "provider.update" else "choose other settings"
    if message := admission.not_granted(request.services, request.client.tenant, override, preamble, fix):
        raise KernelError("forbidden", message)
