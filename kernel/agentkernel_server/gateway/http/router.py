"""What happens to an HTTP request: it is refused, answered by a route, or let through to become a WebSocket."""

from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus
from typing import NamedTuple, cast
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


class _Route(NamedTuple):
    handler: Handler
    operator_only: bool


def http_response(status: HTTPStatus, body: bytes, content_type: str) -> Response:
    headers = Headers({"Content-Type": content_type, "Content-Length": str(len(body)), "Connection": "close"})
    headers["X-Content-Type-Options"] = "nosniff"
    return Response(status.value, status.phrase, headers, body)


def refusal(status: HTTPStatus, sentence: str) -> Response:
    return http_response(status, f"{sentence}\n".encode(), "text/plain; charset=utf-8")


def select_subprotocol(socket: ServerConnection, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """Never the one that holds the token."""
    return _SUBPROTOCOL if _SUBPROTOCOL in offered else None


class HttpRouter:
    def __init__(self, settings: Settings, access: Authenticator) -> None:
        self._access = access
        self._any_host = settings.no_auth
        self._origins = {_plain_origin(origin) for origin in settings.allow_origin}
        self._routes: dict[str, _Route] = {}
        self.route("/health", _health)

    def route(self, path: str, handler: Handler, *, operator_only: bool = False) -> None:
        """Answers GET at `path`, or at all paths that begin so if it ends in `*`.

        A route needs no token, unless it is `operator_only`: then it needs an admin of the tenant `default`.
        """
        self._routes[path] = _Route(handler, operator_only)

    async def __call__(self, socket: ServerConnection, request: Request) -> Response | None:
        """Gives the response, or `None` to go on with the handshake."""
        path = request.path.partition("?")[0]
        try:
            if not await self._host_is_allowed(request):
                sentence = "The Host header is not loopback; connect to 127.0.0.1 or localhost, or create a token."
                return refusal(HTTPStatus.FORBIDDEN, sentence)
            if path == "/ws":
                return await self._handshake(cast(Socket, socket), request)
            return await self._answer(path, request)
        except KernelError:
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The kernel cannot read its database; try again later.")

    async def _host_is_allowed(self, request: Request) -> bool:
        """A page on any site can reach loopback through a name that it controls, but it has no token."""
        is_local = all(_names_loopback(f"//{host}") for host in request.headers.get_all("Host"))
        return is_local or self._any_host or await self._access.tokens_are_on()

    async def _answer(self, path: str, request: Request) -> Response:
        wider = (each for start, each in self._routes.items() if start.endswith("*") and path.startswith(start[:-1]))
        if (route := self._routes.get(path) or next(wider, None)) is None:
            return refusal(HTTPStatus.NOT_FOUND, "Nothing is here; connect a WebSocket to /ws, or GET /health.")
        if route.operator_only:
            if (grant := await self._access.grant_for(_token_in(request))) is None:
                return _unauthorized(request)
            if (grant.tenant, grant.role) != (DEFAULT_TENANT, "admin"):
                return refusal(HTTPStatus.FORBIDDEN, "This needs an admin of the tenant 'default'; use such a token.")
        answer = route.handler(request)
        return answer if isinstance(answer, Response) else await answer

    async def _handshake(self, socket: Socket, request: Request) -> Response | None:
        for origin in request.headers.get_all("Origin"):
            if not await self._origin_is_allowed(_plain_origin(origin), request):
                return refusal(HTTPStatus.FORBIDDEN, "This Origin is not allowed; name it with --allow-origin.")
        if (grant := await self._access.grant_for(_token_in(request))) is None:
            return _unauthorized(request)
        if not await self._access.seat(socket, grant):
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The kernel is at max_connections; try again later.")
        return None

    async def _origin_is_allowed(self, origin: str, request: Request) -> bool:
        if _names_loopback(origin) or origin in self._origins:
            return True
        hosts = request.headers.get_all("Host")
        own = (_plain_origin(f"{scheme}://{host}") for scheme in _DEFAULT_PORTS for host in hosts)
        return origin in own and await self._access.tokens_are_on()


def _health(request: Request) -> Response:
    health = {"ok": True, "service": "agentkernel", "version": __version__}
    return http_response(HTTPStatus.OK, orjson.dumps(health), "application/json")


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def _plain_origin(origin: str) -> str:
    origin = origin.lower().rstrip("/")
    return origin.removesuffix(_DEFAULT_PORTS.get(origin.partition(":")[0], ""))


def _token_in(request: Request) -> str:
    for value in request.headers.get_all("Authorization"):
        scheme, _, token = value.partition(" ")
        if scheme.lower() == "bearer":
            return token.strip()
    # A browser can set no header on a WebSocket but this one.
    offered = (name.strip() for name in ",".join(request.headers.get_all("Sec-WebSocket-Protocol")).split(","))
    return next((name.removeprefix("bearer.") for name in offered if name.startswith("bearer.")), "")


def _unauthorized(request: Request) -> Response:
    if _token_in(request):
        sentence = "This token is unknown or revoked; make another with `agentkernel token create`."
    else:
        sentence = "A token is needed; send `Authorization: Bearer TOKEN`, or offer `agentkernel` and `bearer.TOKEN`."
    response = refusal(HTTPStatus.UNAUTHORIZED, sentence)
    response.headers["WWW-Authenticate"] = 'Bearer realm="agentkernel"'
    return response
