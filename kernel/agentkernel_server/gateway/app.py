"""Everything that the kernel serves over plain HTTP, behind the rules for `Host` and CORS."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.access import Access
from agentkernel_server.gateway.http import commands, static
from agentkernel_server.gateway.http.exchange import Endpoint
from agentkernel_server.gateway.http.health import Monitor
from agentkernel_server.gateway.shared import Gateway
from agentkernel_server.gateway.statuses import HttpError, headers_for, status_of
from agentkernel_server.gateway.ui import ag_ui, ai_sdk

_OPENAPI = Path(__file__).parent / "http/openapi.json"


def create_app(gateway: Gateway, monitor: Monitor) -> ASGIApp:
    def stream(_: Request) -> bool:
        return True

    routes: list[BaseRoute] = [
        Route(
            "/v1/commands/{command}", Endpoint(gateway, commands.run_command, commands.wants_stream), methods=["POST"]
        ),
        Route(
            "/v1/sessions/{session_id:path}/events", Endpoint(gateway, commands.follow_events, stream), methods=["GET"]
        ),
        Route("/v1/ui/ai-sdk", Endpoint(gateway, ai_sdk.post, stream), methods=["POST"]),
        Route("/v1/ui/ai-sdk/{session_id:path}/stream", Endpoint(gateway, ai_sdk.resume, stream), methods=["GET"]),
        Route("/v1/ui/ai-sdk/{session_id:path}/messages", Endpoint(gateway, ai_sdk.messages), methods=["GET"]),
        Route("/v1/ui/ag-ui", Endpoint(gateway, ag_ui.post, stream), methods=["POST"]),
        Route("/v1/ui/ag-ui/{session_id:path}/messages", Endpoint(gateway, ag_ui.messages), methods=["GET"]),
        Route("/v1/openapi.json", _openapi),
        Route("/health", monitor.health),
        Route("/ready", monitor.ready),
        Route("/metrics", monitor.metrics),
        Route("/ws", _not_upgraded),
        static.widget_route(),
        *(static.console_routes() if gateway.settings.console else ()),
    ]
    app = Starlette(routes=routes, exception_handlers={KernelError: _on_error, HTTPException: _on_error})
    app.router.redirect_slashes = False
    return _Guard(app, gateway.access)


async def _openapi(_: Request) -> Response:
    return FileResponse(_OPENAPI, media_type="application/json")


async def _not_upgraded(_: Request) -> Response:
    message = "This path takes a WebSocket; if a proxy is in between, have it pass on the Upgrade header.\n"
    return PlainTextResponse(message, 426, {"Upgrade": "websocket"})


async def _on_error(request: Request, error: Exception) -> Response:
    headers: dict[str, str] = {}
    if isinstance(error, HTTPException) and error.status_code == 405:
        headers.update(error.headers or {"Allow": "GET, HEAD"})
        error = HttpError(405, "invalid_request", f"This path does not take that method; use {headers['Allow']}.")
    elif not isinstance(error, KernelError):
        error = KernelError("not_found", "Nothing is here; connect a WebSocket to /ws, or GET /v1/openapi.json.")
    path = request.scope["path"]
    # A chat's page shows the body of a failed response as it is.
    if path.startswith("/v1/") and not path.startswith("/v1/ui/"):
        response = commands.failure_response(error)
    else:
        response = PlainTextResponse(f"{error.message}\n", status := status_of(error), headers_for(status))
    response.headers.update(headers)
    return response


class _Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = Request(scope), self._app
        added = {"X-Content-Type-Options": "nosniff"}
        try:
            await self._access.check_host(request.headers.getlist)
            if scope["path"].startswith("/v1/"):
                added |= {"Cache-Control": "no-store", "Vary": "Origin"}
                if "origin" in request.headers and await self._access.may_read_responses(request.headers.getlist):
                    added["Access-Control-Allow-Origin"] = request.headers["origin"]
                    if request.method == "OPTIONS":
                        app = _preflight_response(request)
        except KernelError as error:
            app = await _on_error(request, error)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in added.items():
                    headers.setdefault(name, value)
            await send(message)

        await app(scope, receive, send_with_headers)


def _preflight_response(request: Request) -> Response:
    headers = {"Access-Control-Allow-Methods": "GET, POST", "Access-Control-Max-Age": "7200"}
    if wanted := request.headers.get("access-control-request-headers"):
        headers["Access-Control-Allow-Headers"] = wanted
    return Response(status_code=204, headers=headers)
