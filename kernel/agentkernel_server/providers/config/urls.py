"""Validates base URLs, and finds their origins and endpoints."""

import re
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import urlsplit

from agentkernel_server.util.net import is_loopback

_DEFAULT_PORTS = {"http": 80, "https": 443}
_ENDPOINT = re.compile(r"/(chat/completions|responses|messages)$")
_VERSION = re.compile(r"/v\d+\w*(/openai)?$")
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/[^/]+$")
_OLLAMA_SUFFIX = re.compile(r"(/api/chat|/api|/v1|/v1/chat/completions)$")


def normalise(url: str) -> str:
    """Adds a missing scheme. Raises ValueError with a message that omits the URL, which may hold a secret."""
    url = url.strip()
    # Parsers disagree about these characters, and the origin that is checked must be the origin that is called.
    if re.search(r"[^!-~]|[\\#]", url):
        raise ValueError("must be ASCII with no space, backslash or fragment")
    try:
        if "://" not in url:
            url = ("http://" if is_loopback(urlsplit(f"//{url}").hostname or "") else "https://") + url
        parts = urlsplit(url)
        valid = parts.scheme in _DEFAULT_PORTS and parts.port != 0 and re.fullmatch(r"[\w.:-]+", parts.hostname or "")
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("must be an http or https address, such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc:
        raise ValueError("must hold no user name or password, so give the secret as api_key")
    return url


@lru_cache(maxsize=1024)
def origin(url: str) -> str:
    """Returns the origin of a normalised URL, or an empty string for an empty URL."""
    parts = urlsplit(url)
    host = parts.hostname
    if not host:
        return ""
    port = f":{parts.port}" if parts.port not in (None, _DEFAULT_PORTS.get(parts.scheme)) else ""
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}"


@lru_cache(maxsize=1024)
def endpoint(base_url: str, find_root: Callable[[str, str], str], default_root: str, path: str) -> str:
    """Returns the URL of `path` under an API's root, with the query of the base URL."""
    parts = urlsplit(base_url)
    root = find_root(parts.path.rstrip("/"), default_root)
    return f"{origin(base_url)}{root}{path}{'?' if parts.query else ''}{parts.query}"


def versioned_root(path: str, default_root: str) -> str:
    """Users give a host alone, a whole endpoint, or a prefix with or without the version."""
    if not path:
        return default_root
    if _ENDPOINT.search(path):
        return _ENDPOINT.sub("", path)
    return path if _VERSION.search(path) or _AZURE_DEPLOYMENT.search(path) else f"{path}/v1"


def given_root(path: str, default_root: str) -> str:
    return path


def names_chat_completions(base_url: str) -> bool:
    """Azure's paths for one deployment have no Responses API."""
    path = urlsplit(base_url).path.rstrip("/")
    return path.endswith("/chat/completions") or "/deployments/" in path


def ollama_root(path: str, default_root: str) -> str:
    return _OLLAMA_SUFFIX.sub("", path)
