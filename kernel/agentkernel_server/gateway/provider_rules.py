"""What a client that is not an operator may choose of a provider, and see of one.

The rules are put to the settings that would result, not only to the command, so no detour arrives anywhere else.
"""

from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.providers import ProviderUpdate
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.request import Request
from agentkernel_server.providers.config import ProviderConfig
from agentkernel_server.store.records import DEFAULT_TENANT

_RULED = ("profile", "base_url", "fallbacks", "extra_body")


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
    return result


def check_fork(request: Request, override: Json) -> None:
    _check_override(request, override, "A fork copies provider settings, which this token could not choose")


def check_still_allowed(request: Request) -> None:
    """A grant may have been withdrawn since. In the tenant `default` an operator may have made the choice."""
    if request.peer.tenant != DEFAULT_TENANT:
        override = request.session.state.settings.provider
        _check_override(request, override, "The session's provider settings are no longer allowed")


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
    if request.is_operator or not (ruled := {name: override[name] for name in _RULED if name in override}):
        return
    try:
        _check(request, ProviderUpdate.model_construct(**ruled))
    except KernelError as error:
        cause = error.message.partition(";")[0]
        message = f"{preamble} ({cause[0].lower()}{cause[1:]}); send provider.update with reset, or ask the operator."
        raise KernelError("forbidden", message) from None
