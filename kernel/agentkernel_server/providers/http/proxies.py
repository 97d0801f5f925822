"""Chooses a request's proxy from the environment, and words the failures that a proxy causes."""

import base64
import ipaddress
import re
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from yarl import URL

from agentkernel_server.providers.config.resolved import spellings
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.util import net


@dataclass(frozen=True, slots=True)
class Proxy:
    url: URL = field(repr=False)
    variable: str

    @property
    def name(self) -> str:
        """Has no user name or password."""
        return f"the proxy at {self.url.origin()}"

    def refusal(self, status: int, headers: Mapping[str, str]) -> AttemptError:
        """Leaves out the proxy's own text, which may quote the request's headers."""
        failure = AttemptError("unreachable", "", status=status)
        failure.retry, failure.delay = status in (408, 429) or status >= 500, classify("", status, headers).delay
        if status == 407:
            problem = "refused the user name and password" if self.url.user else "asks for a user name and password"
            hint = f"set {self.variable} to http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded"
        elif failure.retry:
            problem, hint = "answered with an error", "check the proxy, and that it can reach the provider"
        else:
            problem, hint = "refused the connection", "allow the provider's host in the proxy, or add it to NO_PROXY"
        failure.advice = f"cannot be reached, because {self.name} {problem}", hint
        return failure

    def without_password(self, text: str) -> str:
        """A proxy's error page may quote the request's Proxy-Authorization header."""
        if not (password := self.url.password):
            return text
        login = base64.b64encode(f"{self.url.user or ''}:{password}".encode("latin-1", "replace")).decode()
        for secret in sorted({*spellings(login), *spellings(password)}, key=len, reverse=True):
            text = text.replace(secret, "[key]")
        return text

    def explain(self, failure: AttemptError) -> None:
        """For a connection that failed before any answer."""
        hint = f"check the proxy and {self.variable}, or add the provider's host to NO_PROXY"
        failure.advice = f"cannot be reached through {self.name}", hint


@lru_cache(maxsize=256)
def proxy_for(origin: str) -> Proxy | None:
    """Raises AttemptError. aiohttp's `trust_env` would cost a thread switch for each request, and read .netrc."""
    target, settings = URL(origin), urllib.request.getproxies()
    scheme = target.scheme
    if scheme not in settings or net.is_loopback(target.host or "") or _is_exempt(target, settings.get("no", "")):
        return None
    variable, value = f"{scheme.upper()}_PROXY", settings[scheme].strip()
    if re.match(r"socks\w*://", value, re.IGNORECASE):
        # Connecting directly instead would bypass a route that the operator chose.
        hint = "set it to an HTTP proxy, or add the provider's host to NO_PROXY"
        raise _unusable(f"{variable} names a SOCKS proxy, which the kernel does not support", hint)
    try:
        url = URL(value if "://" in value else f"http://{value}")
        # An unescaped `/`, `?` or `#` in a password makes the start of that password look like the host and port.
        if url.scheme in ("http", "https") and url.host and "@" not in str(url.relative()):
            return Proxy(url, variable)
    except ValueError:
        pass
    hint = "write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with special characters percent-encoded"
    raise _unusable(f"{variable} is not the address of an HTTP proxy", hint)


def _is_exempt(target: URL, no_proxy: str) -> bool:
    host = (target.host or "").rstrip(".")
    if not no_proxy:  # macOS and Windows also have a list in the system's settings.
        return bool(urllib.request.proxy_bypass(target.host_port_subcomponent or ""))
    return any(_matches(entry, host, target.port) for entry in re.findall(r"[^\s,]+", no_proxy.lower()))


def _matches(entry: str, host: str, port: int | None) -> bool:
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([0-9]{1,5})", entry):
        if int(with_port[2]) != port:
            return False
        entry = with_port[1]
    if entry == "*":
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(f".{entry.removeprefix('*').strip('.')}")
    try:
        return address in ipaddress.ip_network(re.sub(r"[\[\]]", "", entry), strict=False)
    except ValueError:
        return False


def _unusable(problem: str, hint: str) -> AttemptError:
    failure = AttemptError("unreachable", "")
    failure.retry, failure.advice = False, (f"cannot be reached, because {problem}", hint)
    return failure
