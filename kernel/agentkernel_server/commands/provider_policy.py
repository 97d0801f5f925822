"""What a client that is not an operator may choose of a provider, and see of one.

The rules are put to the settings that would result, not only to the command, so no detour arrives anywhere else.
"""

from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.providers import ProviderUpdate
from agentkernel_server.commands.request import Request
from agentkernel_server.core import admission
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.store.rows import DEFAULT_TENANT


def merged(request: Request, override: Json, update: ProviderUpdate) -> Json:
    """The session's override after the update."""
    _check(request, update)
    if not request.is_operator:
        # An empty one would take the place of the profile's.
        update = update.model_copy(update={"extra_body": None})
        # This caller sees base_url without its query. Sending that back must not remove the query.
        catalog, same_url = request.services.catalog, update.model_copy(update={"base_url": None})
        address, _, query = catalog.resolve(catalog.merge(override, same_url)).base_url.partition("?")
        if query and update.base_url == address:
            update = same_url
    result = dict(request.services.catalog.merge(override, update))
    _check_override(request, result, "The session's provider settings would not be ones that this token may choose")
    result.pop(admission.NEEDS_GRANT, None)
    is_restricted = any(name in result for name in admission.RESTRICTED_FIELDS)
    if is_restricted and request.peer.tenant == DEFAULT_TENANT and not request.is_operator:
        result[admission.NEEDS_GRANT] = True
    return result


def check_fork(request: Request, override: Json) -> None:
    _check_override(request, override, "A fork copies provider settings, which this token could not choose")


def as_shown(request: Request, provider: ProviderConfig) -> ProviderConfig:
    """Some servers take a secret in the body or the query, and only an operator sets those."""
    if request.is_operator:
        return provider
    return replace(provider, extra_body={}, base_url=provider.base_url.partition("?")[0])


def _check(request: Request, update: ProviderUpdate) -> None:
    services = request.services
    services.catalog.check_allowed(
        update,
        tenant=request.peer.tenant,
        privileged=request.is_operator,
        allowed_origins=services.settings.allow_base_url,
    )


def _check_override(request: Request, override: Json, preamble: str) -> None:
    if request.is_operator:
        return
    if message := admission.not_granted(request.services, request.peer.tenant, override, preamble):
        raise KernelError("forbidden", message)
