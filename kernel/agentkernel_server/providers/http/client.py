"""Sends one request to a provider, and parses the response."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
from typing import TYPE_CHECKING, Any, cast

from agentkernel_server.providers.cloud.access import Access, Clouds
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.http.stream import StreamReader
from agentkernel_server.providers.response.reply_builder import ReplyBuilder
from agentkernel_server.providers.response.sse import read_leniently
from agentkernel_server.providers.types import ProviderError

if TYPE_CHECKING:
    from agentkernel_server.providers.http.pool import Pool, Response
    from agentkernel_server.providers.http.vendor_sdks import VendorSdk

_MAX_ERROR_BYTES = 1 << 16
_MAX_LISTING_BYTES = 16 << 20
_SECONDS_FOR_ERROR = 5.0
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid", "mistral-correlation-id")


class Http:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._pool: Pool | None = None
        self._sdks: dict[str, VendorSdk] = {}
        self._clouds = Clouds(stall_seconds)
        self._loading = asyncio.Lock()

    async def load(self) -> Pool:
        if self._pool is None:
            async with self._loading:
                if self._pool is None:
                    self._pool = cast("Pool", (await import_in_thread("pool")).Pool())
        return self._pool

    async def stream(self, config: ProviderConfig, body: bytes, builder: ReplyBuilder) -> None:
        """Returns once `builder` has a complete reply. Raises AttemptError, or ProviderError for a missing setting."""
        pool = await self.load()
        with await self._clouds.access(config) as access, pool.hiding_proxy_password(config.origin):
            await self._stream(pool, access, body, builder)

    async def _stream(self, pool: Pool, access: Access, body: bytes, builder: ReplyBuilder) -> None:
        config = access.config
        sdk = await self._vendor_sdk(config)
        url, reader = access.chat_url(), self._clouds.reader(config)(builder)
        response = None
        try:
            async with asyncio.timeout(None) as timeout:
                stream = StreamReader(reader, timeout, self._stall_seconds)
                try:
                    if sdk:
                        response = await sdk.send(url, config.headers, body)
                    else:
                        response = await pool.send(url, await access.headers(url, body), body)
                    builder.request_id = next(filter(None, map(response.headers.get, _REQUEST_ID_HEADERS)), "")
                    if not 200 <= response.status < 300:
                        raise await _read_error(response, pool)
                    await stream.run(response)
                finally:
                    stream.stop()
        except TimeoutError:
            if not reader.complete:
                raise AttemptError("stalled", f"the reply made no progress for {self._stall_seconds:g} s") from None
        except pool.read_errors:
            if not reader.complete:
                raise AttemptError("transient", "the connection broke before the reply ended") from None
        finally:
            builder.has_final_usage = reader.has_final_usage
            if response is not None and reader.ended and not response.content.is_eof():
                # The end of the body usually arrives soon after, and only then can the connection be reused.
                asyncio.get_running_loop().call_later(1, response.close)
            elif response is not None:
                response.close()
        reader.close()
        builder.has_final_usage = reader.has_final_usage

    async def fetch(self, config: ProviderConfig, url: str, seconds: float, body: bytes | None = None) -> Any:
        """Returns the JSON response to a GET, or to a POST if there is a body. Raises as `stream` does."""
        pool = await self.load()
        with await self._clouds.access(config) as access, pool.hiding_proxy_password(config.origin):
            while True:
                try:
                    return await self._fetch(pool, url, await access.headers(url, body), seconds, body)
                except AttemptError as failure:
                    if failure.kind != "stale_connection":
                        raise

    async def _fetch(self, pool: Pool, url: str, headers: dict[str, str], seconds: float, body: bytes | None) -> Any:
        try:
            async with asyncio.timeout(seconds), await pool.send(url, headers, body) as response:
                if response.status != 200:
                    raise await _read_error(response, pool)
                data = bytearray()
                await _read(response, data, _MAX_LISTING_BYTES)
            return read_leniently(bytes(data))
        except TimeoutError:
            raise AttemptError("unreachable", f"no answer came in {seconds:g} s") from None
        except pool.read_errors:
            raise AttemptError("transient", "the connection broke before the answer ended") from None
        except ValueError:
            raise AttemptError("refused", "the answer is not JSON") from None

    async def aclose(self) -> None:
        if self._pool is not None:
            await self._pool.aclose()

    async def load_sdk(self, config: ProviderConfig) -> None:
        """Imports the vendors' packages that requests for `config` need."""
        await self._vendor_sdk(config)
        with contextlib.suppress(ProviderError):  # Each call reports a missing extra.
            await self._clouds.load(config)

    async def _vendor_sdk(self, config: ProviderConfig) -> VendorSdk | None:
        """Returns the vendor's SDK if requests for `config` go through one."""
        if not config.goes_through_sdk:
            return None
        if config.quirks.name not in self._sdks:
            pool = await self.load()
            async with self._loading:
                if config.quirks.name not in self._sdks:
                    module = await import_in_thread("vendor_sdks")
                    self._sdks[config.quirks.name] = await asyncio.to_thread(module.VendorSdk, config, pool.send)
        return self._sdks[config.quirks.name]


async def import_in_thread(name: str) -> Any:
    """Imports a module of this package that is too slow to import at start-up or on the event loop."""
    return await asyncio.to_thread(importlib.import_module, f"{__package__}.{name}")


async def _read(response: Response, data: bytearray, max_bytes: int) -> None:
    while len(data) < max_bytes and (read := await response.content.readany()):
        data += read


async def _read_error(response: Response, pool: Pool) -> AttemptError:
    data = bytearray()
    # If the body is cut short, the status is enough.
    with contextlib.suppress(TimeoutError, *pool.read_errors):
        async with asyncio.timeout(_SECONDS_FOR_ERROR):
            await _read(response, data, _MAX_ERROR_BYTES)
    try:
        body = read_leniently(bytes(data).strip().removeprefix(b"data:"))
    except ValueError:
        body = data.decode(errors="replace")
    return classify(body, response.status, response.headers)
