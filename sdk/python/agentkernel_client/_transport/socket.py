"""Opens one WebSocket to a kernel, and explains why an attempt failed."""

import asyncio
import json
import os
import ssl
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, WebSocketException

from agentkernel_client._commands import PROTOCOL_VERSION
from agentkernel_client._errors import KernelError
from agentkernel_client.types import Hello

DEFAULT_URL = "ws://127.0.0.1:9991/ws"
_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}
_BATCHES = {"AgentKernel-Batch": "1"}
_OPEN_TIMEOUT_SECONDS = 10
_PING_SECONDS: float = 20
_MAX_SILENT_CHECKS = 4


class _Socket(ClientConnection):
    """Aborts when no bytes arrive for two ping intervals. Any bytes count: a busy kernel may not answer pings."""

    _silent_checks = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._check_silence()

    def data_received(self, data: bytes) -> None:
        self._silent_checks = 0
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._next_check.cancel()
        super().connection_lost(exc)

    def _check_silence(self) -> None:
        # Count checks, not seconds, so that a stall in this process does not look like a silent kernel.
        self._next_check = self.loop.call_later(_PING_SECONDS / 2, self._check_silence)
        self._silent_checks += 1
        if self._silent_checks > _MAX_SILENT_CHECKS:
            self.transport.abort()


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    token: str = field(repr=False)
    tls: ssl.SSLContext | None

    @classmethod
    def of(cls, url: str | None, token: str | None, tls: ssl.SSLContext | None) -> "Address":
        token = (os.environ.get("AGENTKERNEL_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise KernelError("invalid_request", "The token may contain only printable ASCII; copy it again.")
        return cls(_socket_url(url or os.environ.get("AGENTKERNEL_URL") or DEFAULT_URL), token, tls)


def _socket_url(given: str) -> str:
    given = given.strip()
    try:
        parts = urlsplit(given if "://" in given else f"ws://{given}")
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            path = "/ws" if parts.path in ("", "/") else parts.path
            return parts._replace(scheme=_SCHEMES[parts.scheme], path=path, fragment="").geturl()
    except ValueError:
        pass
    # The message leaves out the URL, which may contain a password.
    raise KernelError("invalid_request", f"The kernel's URL is malformed; give one such as {DEFAULT_URL}.")


async def open_socket(address: Address) -> tuple[ClientConnection, Hello]:
    url = address.url
    options: dict[str, Any] = {"ssl": address.tls} if address.tls and url.startswith("wss:") else {}
    try:
        socket = await connect(
            url,
            additional_headers=_BATCHES | ({"Authorization": f"Bearer {address.token}"} if address.token else {}),
            proxy=None if urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1") else True,
            compression=None,
            # Events have no size limit. If the client rejected a large event, the kernel would only send it again.
            max_size=None,
            open_timeout=_OPEN_TIMEOUT_SECONDS,
            close_timeout=2,
            ping_interval=_PING_SECONDS,
            ping_timeout=None,
            create_connection=_Socket,
            **options,
        )
    except InvalidStatus as error:
        raise _handshake_error(address, error) from None
    except ssl.SSLError as error:
        message = f"TLS to {url} failed ({error.reason}); check the scheme, or trust its certificate with ssl=."
        raise KernelError("unreachable", message) from error
    except (OSError, ValueError, WebSocketException) as error:
        cause = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else str(error)
        hint = "start one with `agentkernel serve`, or set AGENTKERNEL_URL to where it runs"
        raise KernelError("unreachable", f"No kernel answers at {url} ({cause or 'timed out'}); {hint}.") from None
    try:
        return socket, await _read_hello(socket, url)
    except BaseException:
        socket.transport.abort()
        raise


def _handshake_error(address: Address, error: InvalidStatus) -> KernelError:
    status = error.response.status_code
    detail = " ".join(bytes(error.response.body[:300]).decode(errors="replace").split())
    if status == 401 and not address.token:
        detail = "It needs a token; set AGENTKERNEL_TOKEN to one from `agentkernel token create`."
    code = {401: "unauthorized", 403: "forbidden"}.get(status, "unreachable")
    return KernelError(code, f"{address.url} refused the connection with HTTP {status}. {detail}".strip())


async def _read_hello(socket: ClientConnection, url: str) -> Hello:
    try:
        async with asyncio.timeout(_OPEN_TIMEOUT_SECONDS):
            hello: Hello = json.loads(await socket.recv())["payload"]
        version = hello["protocol_version"]
    except (TimeoutError, WebSocketException, ValueError, LookupError, TypeError):
        raise KernelError("unreachable", f"{url} did not send a kernel's hello message; check the URL.") from None
    if version != PROTOCOL_VERSION:
        raise KernelError("unreachable", f"{url} speaks protocol {version}; install the SDK that came with it.")
    return hello
