"""Checks which URLs may be called. httpx both parses and calls them, so the check and the request always agree."""

import ipaddress
from collections.abc import Iterable

import httpx

CARD_PATHS = ("/.well-known/agent-card.json", "/.well-known/agent.json")


def web_url(given: str) -> httpx.URL:
    """Raises ValueError for a bad URL. The message omits the URL, which may contain a secret."""
    try:
        url = httpx.URL(given.strip())
        if url.scheme in ("http", "https") and url.host and not url.userinfo and (url.port or 0) < 65536:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise ValueError("it should be an http:// or https:// URL with no user name")


def origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def is_under(given: str, prefixes: Iterable[str]) -> bool:
    try:
        url = web_url(given)
    except ValueError:
        return False
    # httpx has resolved plain dot segments. Any that remain were escaped, and the receiver might resolve them.
    if any(segment.partition(";")[0] == ".." for segment in url.path.replace("\\", "/").split("/")):
        return False
    return any(
        origin(url) == origin(prefix) and f"{url.path}/".startswith(f"{prefix.path.rstrip('/')}/")
        for prefix in map(httpx.URL, prefixes)
    )


def is_local(url: str) -> bool:
    try:
        host = web_url(url).host
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
