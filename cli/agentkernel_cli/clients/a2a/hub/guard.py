"""Keeps web pages other than the hub's own from using it. The hub can spend its operator's tokens."""

from starlette.requests import Request

from agentkernel_cli.clients.a2a.inbound.auth import Refusal
from agentkernel_cli.clients.a2a.urls import is_local


def check_caller(request: Request) -> None:
    host = request.headers.get("host", "")
    # Another name that resolves to this machine may belong to someone else's page.
    if not is_local(f"http://{host}"):
        raise Refusal(403, "The hub answers only at a loopback address; open it at 127.0.0.1 or localhost.")
    # A browser sends no Origin for an image or a link, but it does say which site asked.
    is_from_elsewhere = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    is_link_to_page = request.method == "GET" and request.scope["path"] == "/"
    if request.headers.get("origin", f"http://{host}") != f"http://{host}" or (
        is_from_elsewhere and not is_link_to_page
    ):
        raise Refusal(403, "Only the hub's own page may use the hub.")
