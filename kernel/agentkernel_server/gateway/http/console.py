"""The web console's files over HTTP, under a policy that lets the page run nothing else and reach only its kernel."""

import asyncio
import html
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from websockets.http11 import Request, Response

from agentkernel_server.gateway.http.router import http_response, refusal

ROUTES = ("/", "/web_console/*", "/sdk/js/*")
"""They mirror the repository, so that the console's imports of the SDK hold on disk and in a browser alike."""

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
    """`kernel_url` is for a kernel other than the server of the page."""

    def __init__(self, kernel_url: str | None = None) -> None:
        # A wheel holds the files in this package; a checkout has them at its root.
        root = _PACKAGE / "_static" if (_PACKAGE / "_static").is_dir() else _PACKAGE.parents[1]
        found = (path for pattern in _PATTERNS for path in root.glob(pattern) if path.suffix in _TYPES)
        # A request only ever picks from these, and never makes a path.
        self._files = {f"/{path.relative_to(root).as_posix()}": path for path in found}
        self._files["/"] = self._files.pop(_PAGE, root / _PAGE[1:])
        self._kernel_url = kernel_url
        self._policy = _POLICY.format(kernel=_sources(kernel_url) if kernel_url else "'self'")

    async def __call__(self, request: Request) -> Response:
        if (path := self._files.get(request.path.partition("?")[0])) is None:
            return refusal(HTTPStatus.NOT_FOUND, "Nothing is here; the console is at /.")
        try:
            body = await asyncio.to_thread(path.read_bytes)
        except OSError:
            return refusal(HTTPStatus.NOT_FOUND, "A file of the console is missing; install AgentKernel again.")
        if self._kernel_url and path.suffix == ".html":
            body = body.replace(_OWN_KERNEL, f'name="kernel-url" content="{html.escape(self._kernel_url)}"'.encode())
        response = http_response(HTTPStatus.OK, body, f"{_TYPES[path.suffix]}; charset=utf-8")
        response.headers["Content-Security-Policy"] = self._policy
        response.headers["Referrer-Policy"] = "no-referrer"
        response.headers["Cache-Control"] = "no-cache"
        return response


def _sources(kernel_url: str) -> str:
    """The socket, and `/health` beside it, by which a browser tells a refusal from an outage."""
    parts = urlsplit(kernel_url)
    # A policy has no way to name an IPv6 address.
    place = "" if "[" in parts.netloc else f"//{parts.netloc.encode('idna').decode()}"
    return f"{parts.scheme}:{place} {parts.scheme.replace('ws', 'http')}:{place}"
