"""What happens to an HTTP request before it may become a WebSocket."""

import ipaddress
from http import HTTPStatus
from urllib.parse import urlsplit

import orjson
from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from agentkernel_server import __version__
from agentkernel_server.settings import Settings


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _names_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False


def http_response(status: HTTPStatus, body: bytes, content_type: str) -> Response:
    headers = Headers({"Content-Type": content_type, "Content-Length": str(len(body)), "Connection": "close"})
    return Response(status.value, status.phrase, headers, body)


def _refusal(status: HTTPStatus, sentence: str) -> Response:
    return http_response(status, f"{sentence}\n".encode(), "text/plain; charset=utf-8")


class Admission:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._origins = {origin.lower().rstrip("/") for origin in settings.allow_origin}

    def __call__(self, socket: ServerConnection, request: Request) -> Response | None:
        """Gives the response, or `None` to go on with the handshake."""
        path = request.path.partition("?")[0]
        # A page on any site can reach loopback through a name that it controls.
        if not all(_names_loopback(f"//{host}") for host in request.headers.get_all("Host")):
            return _refusal(HTTPStatus.FORBIDDEN, "The Host header is not loopback; connect to 127.0.0.1 or localhost.")
        if path == "/health":
            health = {"ok": True, "service": "agentkernel", "version": __version__}
            return http_response(HTTPStatus.OK, orjson.dumps(health), "application/json")
        if path != "/ws":
            return _refusal(HTTPStatus.NOT_FOUND, "Nothing is here; connect a WebSocket to /ws, or GET /health.")
        for origin in request.headers.get_all("Origin"):
            if not _names_loopback(origin) and origin.lower() not in self._origins:
                return _refusal(HTTPStatus.FORBIDDEN, "This Origin is not allowed; name it with --allow-origin.")
        if len(socket.server.all_connections) >= self._settings.max_connections:
            return _refusal(HTTPStatus.SERVICE_UNAVAILABLE, "The kernel is at max_connections; try again later.")
        return None
