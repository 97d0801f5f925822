"""The rules for `Host`, `Origin` and tokens, which are the same for a WebSocket and for plain HTTP."""

from collections.abc import Callable
from http import HTTPStatus
from urllib.parse import urlsplit

from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.auth import Authenticator
from agentkernel_server.gateway.statuses import HttpError
from agentkernel_server.settings import Settings
from agentkernel_server.store.tokens import USER_PREFIX, Grant
from agentkernel_server.util.net import is_loopback

Headers = Callable[[str], list[str]]
"""Returns all the values of a request's header."""

_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Access:
    def __init__(self, settings: Settings, auth: Authenticator) -> None:
        self._auth = auth
        self._any_host = settings.no_auth
        self._origins = {_normalize_origin(origin) for origin in settings.allow_origin}

    async def check_host(self, headers: Headers) -> None:
        """Blocks DNS rebinding, where a web page reaches loopback by its own name. Tokens also block that."""
        is_local = all(_is_loopback_url(f"//{host}") for host in headers("Host"))
        if not (is_local or self._any_host or await self._auth.requires_token()):
            message = "The Host header is not loopback; connect to 127.0.0.1 or localhost, or create a token."
            raise KernelError("forbidden", message)

    async def authenticate(self, headers: Headers) -> Grant:
        """An end user's token works from any origin. A browser never adds a token by itself."""
        token = _token_in(headers)
        is_for_user = token.startswith(USER_PREFIX) and await self._auth.requires_token()
        if not (is_for_user or await self._origin_is_allowed(headers)):
            raise KernelError("forbidden", "This Origin is not allowed; name it with --allow-origin.")
        if grant := await self._auth.grant_for(token):
            return grant
        if not token:
            message = (
                "A token is needed; send `Authorization: Bearer TOKEN`, or offer `agentkernel` and `bearer.TOKEN`."
            )
        elif is_for_user:
            message = "This token is unknown or revoked, or has expired; get another from `token.issue`."
        else:
            message = "This token is unknown or revoked, or has expired; make another with `agentkernel token create`."
        raise HttpError(HTTPStatus.UNAUTHORIZED, "forbidden", message)

    async def may_read_responses(self, headers: Headers) -> bool:
        """Whether CORS admits the page. With tokens on, any page may hold an end user's token."""
        return await self._auth.requires_token() or await self._origin_is_allowed(headers)

    async def _origin_is_allowed(self, headers: Headers) -> bool:
        for origin in map(_normalize_origin, headers("Origin")):
            if not (_is_loopback_url(origin) or origin in self._origins):
                own = (_normalize_origin(f"{scheme}://{host}") for scheme in _DEFAULT_PORTS for host in headers("Host"))
                if not (origin in own and await self._auth.requires_token()):
                    return False
        return True


def _is_loopback_url(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _normalize_origin(origin: str) -> str:
    origin = origin.lower().rstrip("/")
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition(":")[0], ""))


def _token_in(headers: Headers) -> str:
    for value in headers("Authorization"):
        scheme, _, token = value.partition(" ")
        if scheme.lower() == "bearer":
            return token.strip()
    # This is the only header that a browser can set on a WebSocket.
    offered = (name.strip() for name in ",".join(headers("Sec-WebSocket-Protocol")).split(","))
    return next((name.removeprefix("bearer.") for name in offered if name.startswith("bearer.")), "")
