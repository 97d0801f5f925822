"""Serves the web console and the chat widget. The console's policy allows only its own scripts and its own kernel."""

import asyncio
import html
from pathlib import Path
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_PACKAGE = Path(__file__).parents[2]
# A wheel holds the files in this package; a checkout has them at its root.
_ROOT = _PACKAGE / "_static" if (_PACKAGE / "_static").is_dir() else _PACKAGE.parents[1]
_WIDGET_FILES = ("agentkernel-chat.js", "widget/", "lib/", "styles/")
_SDK_FILES = ("index.js", "src/", "generated/")
_TYPES = {
    ".js": "text/javascript; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".svg": "image/svg+xml; charset=utf-8",
    ".png": "image/png",
    ".webmanifest": "application/manifest+json",
}
_OWN_KERNEL = b'name="kernel-url" content="ws"'
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; media-src data:; "
    "manifest-src 'self'; connect-src {kernel}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def console_routes(kernel_url: str | None = None, *, page: str = "index.html") -> list[BaseRoute]:
    """Give `kernel_url` if the kernel is not the server that serves the page. `page` is a file in `web_console/`.

    The paths mirror the repository, so that the console's imports of the SDK work on disk and in a browser.
    """
    headers = {
        "Content-Security-Policy": _POLICY.format(kernel=_connect_sources(kernel_url) if kernel_url else "'self'"),
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }

    async def serve_page(_: Request) -> Response:
        body = await asyncio.to_thread((_ROOT / "web_console" / page).read_bytes)
        if kernel_url:
            body = body.replace(_OWN_KERNEL, f'name="kernel-url" content="{html.escape(kernel_url)}"'.encode())
        return HTMLResponse(body, headers=headers)

    return [
        Route("/", serve_page),
        Mount("/web_console", _Files("web_console", ("",), headers)),
        Mount("/sdk/js", _Files("sdk/js", _SDK_FILES, headers)),
    ]


def widget_route() -> BaseRoute:
    """Pages of any origin may load the widget."""
    headers = {
        "Access-Control-Allow-Origin": "*",
        "Cross-Origin-Resource-Policy": "cross-origin",
        "Cache-Control": "no-cache",
    }
    return Mount("/widget", _Files("web_console", _WIDGET_FILES, headers))


class _Files(StaticFiles):
    def __init__(self, folder: str, prefixes: tuple[str, ...], headers: dict[str, str]) -> None:
        super().__init__(directory=_ROOT / folder, check_dir=False)
        self._prefixes, self._headers = prefixes, headers

    async def get_response(self, path: str, scope: Scope) -> Response:
        name = Path(path)
        if name.suffix not in _TYPES or not name.as_posix().startswith(self._prefixes):
            raise HTTPException(404)
        response = await super().get_response(path, scope)
        # The type is not left to the machine's own table, which may call a script text/plain.
        response.headers.update(self._headers | {"Content-Type": _TYPES[name.suffix]})
        return response


def _connect_sources(kernel_url: str) -> str:
    """Allows the WebSocket, and HTTP for `/health`, which the page uses to tell a refusal from an outage."""
    parts = urlsplit(kernel_url)
    # A policy has no way to name an IPv6 address.
    authority = "" if "[" in parts.netloc else f"//{parts.netloc.encode('idna').decode()}"
    return f"{parts.scheme}:{authority} {parts.scheme.replace('ws', 'http')}:{authority}"
