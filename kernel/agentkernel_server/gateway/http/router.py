"""Refuses an HTTP request, answers it from a route, or lets it upgrade to a WebSocket."""

from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus
from typing import cast
from urllib.parse import urlsplit

import orjson
from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from agentkernel_server import __version__
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.auth import Authenticator
from agentkernel_server.gateway.websocket.socket import Socket
from agentkernel_server.settings import Settings
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.util.net import is_loopback

Handler = Callable[[Request], Response | Awaitable[Response]]

_SUBPROTOCOL = Subprotocol("agentkernel")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def http_response(status: HTTPStatus, body: bytes, content_type: str) -> Response:
    headers = Headers({"Content-Type": content_type, "Content-Length": str(len(body)), "Connection": "close"})
    headers["X-Content-Type-Options"] = "nosniff"
    return Response(status.value, status.phrase, headers, body)


def error_response(status: HTTPStatus, message: str) -> Response:
    return http_response(status, f"{message}\n".encode(), "text/plain; charset=utf-8")


def select_subprotocol(socket: ServerConnection, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """Never selects the `bearer.TOKEN` subprotocol, which would echo the token."""
    return _SUBPROTOCOL if _SUBPROTOCOL in offered else None


class HttpRouter:
    def __init__(self, settings: Settings, auth: Authenticator) -> None:
        self._auth = auth
        self._any_host = settings.no_auth
        self._origins = {_normalize_origin(origin) for origin in settings.allow_origin}
        self._routes: dict[str, tuple[Handler, bool]] = {}
        self.route("/health", _health)

    def route(self, path: str, handler: Handler, *, operator_only: bool = False) -> None:
        """Answers GET at `path`, or at every path with that prefix if `path` ends in `*`.

        A route needs no token, unless it is `operator_only`: then it needs an admin of the tenant `default`.
        """
        self._routes[path] = (handler, operator_only)

    async def __call__(self, socket: ServerConnection, request: Request) -> Response | None:
        """Returns the response, or `None` to go on with the handshake."""
        path = request.path.partition("?")[0]
        try:
            if not await self._host_is_allowed(request):
                message = "The Host header is not loopback; connect to 127.0.0.1 or localhost, or create a token."
                return error_response(HTTPStatus.FORBIDDEN, message)
            if path == "/ws":
                return await self._handshake(cast(Socket, socket), request)
            return await self._answer(path, request)
        except KernelError:
            message = "The kernel cannot read its database; try again later."
            return error_response(HTTPStatus.SERVICE_UNAVAILABLE, message)

    async def _host_is_allowed(self, request: Request) -> bool:
        """Blocks DNS rebinding, where a web page reaches loopback by its own name. Tokens also block that."""
        is_local = all(_is_loopback_url(f"//{host}") for host in request.headers.get_all("Host"))
        return is_local or self._any_host or await self._auth.requires_token()

    async def _answer(self, path: str, request: Request) -> Response:
        by_prefix = (each for key, each in self._routes.items() if key.endswith("*") and path.startswith(key[:-1]))
        if (route := self._routes.get(path) or next(by_prefix, None)) is None:
            return error_response(HTTPStatus.NOT_FOUND, "Nothing is here; connect a WebSocket to /ws, or GET /health.")
        handler, operator_only = route
        if operator_only:
            if (grant := await self._auth.grant_for(_token_in(request))) is None:
                return _unauthorized(request)
            if (grant.tenant, grant.role) != (DEFAULT_TENANT, "admin"):
                message = "This needs an admin of the tenant 'default'; use such a token."
                return error_response(HTTPStatus.FORBIDDEN, message)
        answer = handler(request)
        return answer if isinstance(answer, Response) else await answer

    async def _handshake(self, socket: Socket, request: Request) -> Response | None:
        for origin in request.headers.get_all("Origin"):
            if not await self._origin_is_allowed(_normalize_origin(origin), request):
                return error_response(HTTPStatus.FORBIDDEN, "This Origin is not allowed; name it with --allow-origin.")
        if (grant := await self._auth.grant_for(_token_in(request))) is None:
            return _unauthorized(request)
        if not await self._auth.take_slot(socket, grant):
            return error_response(HTTPStatus.SERVICE_UNAVAILABLE, "The kernel is at max_connections; try again later.")
        return None

    async def _origin_is_allowed(self, origin: str, request: Request) -> bool:
        if _is_loopback_url(origin) or origin in self._origins:
            return True
        hosts = request.headers.get_all("Host")
        own = (_normalize_origin(f"{scheme}://{host}") for scheme in _DEFAULT_PORTS for host in hosts)
        return origin in own and await self._auth.requires_token()


def _health(request: Request) -> Response:
    health = {"ok": True, "service": "agentkernel", "version": __version__}
    return http_response(HTTPStatus.OK, orjson.dumps(health), "application/json")


def _is_loopback_url(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _normalize_origin(origin: str) -> str:
    origin = origin.lower().rstrip("/")
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition(":")[0], ""))


def _token_in(request: Request) -> str:
    for value in request.headers.get_all("Authorization"):
        scheme, _, token = value.partition(" ")
        if scheme.lower() == "bearer":
            return token.strip()
    # This is the only header that a browser can set on a WebSocket.
    offered = (name.strip() for name in ",".join(request.headers.get_all("Sec-WebSocket-Protocol")).split(","))
    return next((name.removeprefix("bearer.") for name in offered if name.startswith("bearer.")), "")


def _unauthorized(request: Request) -> Response:
    if _token_in(request):
        message = "This token is unknown or revoked; make another with `agentkernel token create`."
    else:
        message = "A token is needed; send `Authorization: Bearer TOKEN`, or offer `agentkernel` and `bearer.TOKEN`."
    response = error_response(HTTPStatus.UNAUTHORIZED, message)
    response.headers["WWW-Authenticate"] = 'Bearer realm="agentkernel"'
    return response
