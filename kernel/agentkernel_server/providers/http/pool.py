"""One connection pool for all providers, with no cookies and no redirects. Import this module in a thread."""

import asyncio
import contextlib
import os
import ssl
import time
import weakref
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

import aiohttp
import certifi
from aiohttp.connector import Connection

from agentkernel_server import __version__
from agentkernel_server.providers.config import urls
from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.http.proxies import proxy_for

Response = aiohttp.ClientResponse

# A server that closes a connection later than this has read the request, and may bill it.
_STALE_SECONDS = 1
_CONNECT_SECONDS = 4
_SLICE_BYTES = 1 << 19
_reused: ContextVar[bool] = ContextVar("reused")


class _Connector(aiohttp.TCPConnector):
    """Tells the requesting task whether its connection has been used before."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._served: weakref.WeakSet[Any] = weakref.WeakSet()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        _reused.set(False)
        connection = await super().connect(*args, **options)
        _reused.set(connection.protocol in self._served)
        self._served.add(connection.protocol)
        return connection


class Pool:
    read_errors = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
    """What reading a response raises when its connection fails."""

    def __init__(self) -> None:
        self._ssl: asyncio.Future[ssl.SSLContext] | None = None
        self._session = aiohttp.ClientSession(
            connector=_Connector(limit=0, keepalive_timeout=30),
            read_bufsize=1 << 16,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=4 * _CONNECT_SECONDS, sock_connect=_CONNECT_SECONDS),
            # A compressing proxy holds deltas back.
            headers={"user-agent": f"agentkernel/{__version__}", "accept-encoding": "identity"},
        )

    async def send(self, url: str, headers: Mapping[str, str], body: bytes | None) -> Response:
        """Sends a POST, or a GET if there is no body. The caller closes the response."""
        method = "GET" if body is None else "POST"
        origin = urls.origin(url)
        proxy, is_plain = proxy_for(origin), origin.startswith("http:")
        via = proxy.url if proxy else None
        tls = await self._ssl_context() if proxy or not is_plain else True
        _reused.set(False)
        started = time.monotonic()
        data = _Body(body) if body and len(body) > _SLICE_BYTES else body
        try:
            response = await self._session.request(
                method, url, headers=headers, data=data, allow_redirects=False, proxy=via, ssl=tls
            )
        except aiohttp.ClientHttpProxyError as error:
            assert proxy is not None
            raise proxy.refusal(error.status, error.headers or {}) from None
        except aiohttp.ClientSSLError as error:
            failure = AttemptError("unreachable", f"TLS failed: {error.os_error}")
            failure.retry = False
        except aiohttp.ClientConnectorError as error:
            number = error.os_error.errno or 0
            failure = AttemptError("unreachable", os.strerror(number) if number > 0 else "its address is not found")
        except TimeoutError:
            failure = AttemptError("unreachable", "the connection timed out")
            failure.max_retries = 1
        except (aiohttp.ClientConnectionError, OSError):
            # A server may close a connection just as it is used again; llama.cpp does after every stream.
            if _reused.get() and time.monotonic() - started < _STALE_SECONDS:
                raise AttemptError("stale_connection", "it closed the connection as the request was sent") from None
            failure = AttemptError("transient", "it closed the connection without answering")
        except (aiohttp.ClientError, ValueError):
            failure = AttemptError("unreachable", "the server or its proxy does not answer in HTTP")
            failure.retry = False
        else:
            if proxy and is_plain and _is_from_proxy(response):
                response.close()
                raise proxy.refusal(response.status, response.headers)
            return response
        if proxy and failure.kind == "unreachable":
            proxy.explain(failure)
        raise failure

    @contextlib.contextmanager
    def hiding_proxy_password(self, origin: str) -> Iterator[None]:
        try:
            yield
        except AttemptError as failure:
            if failure.detail and (proxy := proxy_for(origin)):
                failure.detail = proxy.without_password(failure.detail)
            raise

    async def aclose(self) -> None:
        await self._session.close()

    async def _ssl_context(self) -> ssl.SSLContext:
        """Reads the certificates in a thread, which is slow, and only on first use: a local model needs none."""
        if self._ssl is None:
            self._ssl = asyncio.get_running_loop().run_in_executor(None, _read_certificates)
        return await asyncio.shield(self._ssl)


class _Body(aiohttp.Payload):
    """Writes a body in slices, because one large write makes aiohttp warn and stalls the event loop."""

    _autoclose = True
    _value: bytes

    def __init__(self, body: bytes) -> None:
        super().__init__(body, content_type="application/json")
        self._size = len(body)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._value.decode(encoding, errors)

    async def write(self, writer: aiohttp.abc.AbstractStreamWriter) -> None:
        whole = memoryview(self._value)
        for start in range(0, len(whole), _SLICE_BYTES):
            await writer.write(whole[start : start + _SLICE_BYTES])


def _is_from_proxy(response: Response) -> bool:
    """With no tunnel, a proxy's errors arrive as the provider's do. A provider's own errors are JSON."""
    return response.status == 407 or (response.status in (502, 503, 504) and "json" not in response.content_type)


def _read_certificates() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # Some builds of Python come with no certificates of their own.
    context.load_verify_locations(certifi.where())
    return context
