"""Serves the web console. Its Content Security Policy allows only its own scripts, and only its own kernel."""

import asyncio
import html
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from websockets.http11 import Request, Response

from agentkernel_server.gateway.http.router import error_response, http_response

ROUTES = ("/", "/web_console/*", "/sdk/js/*")
"""The routes mirror the repository, so that the console's imports of the SDK work on disk and in a browser."""

_PACKAGE = Path(__file__).parents[2]
_PAGE = "/web_console/index.html"
_PATTERNS = ("web_console/**/*", "sdk/js/index.js", "sdk/js/src/*.js", "sdk/js/generated/*.js")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_OWN_KERNEL = b'name="kernel-url" content="ws"'
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src data:; "
    "connect-src {kernel}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


class Console:
    """Set `kernel_url` if the kernel is not the server that serves the page."""

    def __init__(self, kernel_url: str | None = None) -> None:
        # A wheel holds the files in this package; a checkout has them at its root.
        root = _PACKAGE / "_static" if (_PACKAGE / "_static").is_dir() else _PACKAGE.parents[1]
        found = (path for pattern in _PATTERNS for path in root.glob(pattern) if path.suffix in _TYPES)
        # A request can only select one of these files. No file path is built from a request.
        self._files = {f"/{path.relative_to(root).as_posix()}": path for path in found}
        self._files["/"] = self._files.pop(_PAGE, root / _PAGE[1:])
        self._kernel_url = kernel_url
        self._policy = _POLICY.format(kernel=_connect_sources(kernel_url) if kernel_url else "'self'")

    async def __call__(self, request: Request) -> Response:
        if (path := self._files.get(request.path.partition("?")[0])) is None:
            return error_response(HTTPStatus.NOT_FOUND, "Nothing is here; the console is at /.")
        try:
            body = await asyncio.to_thread(path.read_bytes)
        except OSError:
            return error_response(HTTPStatus.NOT_FOUND, "A file of the console is missing; install AgentKernel again.")
        if self._kernel_url and path.suffix == ".html":
            body = body.replace(_OWN_KERNEL, f'name="kernel-url" content="{html.escape(self._kernel_url)}"'.encode())
        response = http_response(HTTPStatus.OK, body, f"{_TYPES[path.suffix]}; charset=utf-8")
        response.headers["Content-Security-Policy"] = self._policy
        response.headers["Referrer-Policy"] = "no-referrer"
        response.headers["Cache-Control"] = "no-cache"
        return response


def _connect_sources(kernel_url: str) -> str:
    """Allows the WebSocket, and HTTP for `/health`, which the page uses to tell a refusal from an outage."""
    parts = urlsplit(kernel_url)
    # A policy has no way to name an IPv6 address.
    authority = "" if "[" in parts.netloc else f"//{parts.netloc.encode('idna').decode()}"
    return f"{parts.scheme}:{authority} {parts.scheme.replace('ws', 'http')}:{authority}"
