"""Base URLs: what is accepted, which origin one has, and where its endpoints are."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

from agentkernel_protocol.providers import WireApi
from agentkernel_server.util.net import is_loopback

_DEFAULT_PORTS = {"http": 80, "https": 443}
_ENDPOINT = re.compile(r"/(chat/completions|responses|messages)$")
_VERSION = re.compile(r"/v\d+\w*(/openai)?$")
_OLLAMA_SUFFIX = re.compile(r"(/api/chat|/api|/v1|/v1/chat/completions)$")


def normalise(url: str) -> str:
    """Gives the URL a scheme. Raises ValueError with a phrase that does not repeat it, since it may hold a secret."""
    url = url.strip()
    # Parsers disagree about these, and the origin that is checked must be the one that is called.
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
    """Of a normalised URL; empty for an empty one."""
    parts = urlsplit(url)
    host = parts.hostname
    if not host:
        return ""
    port = f":{parts.port}" if parts.port not in (None, _DEFAULT_PORTS.get(parts.scheme)) else ""
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}"


@lru_cache(maxsize=1024)
def endpoint(base_url: str, protocol: WireApi, path: str, bare_root: str = "/v1") -> str:
    """The address of `path` in an API. `bare_root` is where the API lives on a host that is given with no path."""
    parts = urlsplit(base_url)
    root = parts.path.rstrip("/")
    if protocol == "ollama":
        root = _OLLAMA_SUFFIX.sub("", root)
    elif not root:
        root = bare_root
    elif _ENDPOINT.search(root):
        root = _ENDPOINT.sub("", root)
    elif not _VERSION.search(root):
        root += "/v1"
    return f"{origin(base_url)}{root}{path}{'?' if parts.query else ''}{parts.query}"
