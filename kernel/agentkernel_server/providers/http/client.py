"""One exchange with a provider: the request goes out, and each read of the answer goes to a parser."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import importlib
import sys
from typing import TYPE_CHECKING, Any

from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.errors import AttemptError, classify
from agentkernel_server.providers.http.stream import StreamReader
from agentkernel_server.providers.response.reader import Reader
from agentkernel_server.providers.response.sse import read_leniently

if TYPE_CHECKING:
    from agentkernel_server.providers.http.pool import Pool, Response
    from agentkernel_server.providers.http.vendor_sdks import VendorSdk

_MAX_ERROR_BYTES = 1 << 16
_MAX_LISTING_BYTES = 16 << 20
_SECONDS_FOR_ERROR = 5.0


class Http:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._pool: Pool | None = None
        self._sdks: dict[str, VendorSdk] = {}
        self._loading = asyncio.Lock()

    async def load(self) -> Pool:
        if self._pool is None:
            async with self._loading:
                if self._pool is None:
                    module = await asyncio.to_thread(importlib.import_module, f"{__package__}.pool")
                    self._pool = module.Pool()
        assert self._pool is not None
        return self._pool

    async def stream(self, config: ProviderConfig, path: str, body: bytes, reader: Reader) -> None:
        """Returns once the reader has a whole reply. Raises Failure."""
        pool = await self.load()
        sdk = await self._sdk(config, pool)
        response = None
        try:
            async with asyncio.timeout(None) as timeout:
                pump = StreamReader(reader, timeout, self._stall_seconds)
                try:
                    if sdk:
                        response = await sdk.send(config.endpoint(path), config.headers, body)
                    else:
                        response = await pool.send(config.endpoint(path), config.request_headers(), body)
                    if not 200 <= response.status < 300:
                        raise await _refusal(response, pool)
                    await pump.run(response)
                finally:
                    pump.stop()
        except TimeoutError:
            if not reader.whole:
                raise AttemptError("stalled", f"the reply made no progress for {self._stall_seconds:g} s") from None
        except pool.broken:
            if not reader.whole:
                raise AttemptError("transient", "the connection broke before the reply ended") from None
        finally:
            if response is not None and reader.ended and not response.content.is_eof():
                # The end of the body is usually a moment behind, and the connection can be used again after it.
                asyncio.get_running_loop().call_later(1, response.close)
            elif response is not None:
                response.close()
        reader.close()

    async def fetch(self, config: ProviderConfig, url: str, seconds: float, body: bytes | None = None) -> Any:
        """A JSON document. Raises Failure."""
        pool = await self.load()
        try:
            async with asyncio.timeout(seconds), await pool.send(url, config.request_headers(), body) as response:
                if response.status != 200:
                    raise await _refusal(response, pool)
                data = bytearray()
                await _read(response, data, _MAX_LISTING_BYTES)
            return read_leniently(bytes(data))
        except TimeoutError:
            raise AttemptError("unreachable", f"no answer came in {seconds:g} s") from None
        except pool.broken:
            raise AttemptError("transient", "the connection broke before the answer ended") from None
        except ValueError:
            raise AttemptError("refused", "the answer is not JSON") from None

    async def aclose(self) -> None:
        if self._pool is not None:
            await self._pool.aclose()

    async def _sdk(self, config: ProviderConfig, pool: Pool) -> VendorSdk | None:
        if not config.goes_through_sdk:
            return None
        if config.quirks.name not in self._sdks:
            async with self._loading:
                if config.quirks.name not in self._sdks:
                    self._sdks[config.quirks.name] = await asyncio.to_thread(_make_sdk, config, pool)
        return self._sdks[config.quirks.name]


def _make_sdk(config: ProviderConfig, pool: Pool) -> VendorSdk:
    # A collection over an SDK's thousands of classes stops the loop for up to 250 ms, during the import and ever after.
    collecting = gc.isenabled()
    gc.disable()
    # Each system call of the loop's hands the interpreter to this thread for one interval, and they add up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(interval / 10)
    try:
        from agentkernel_server.providers.http.vendor_sdks import VendorSdk

        return VendorSdk(config, pool.send)
    finally:
        sys.setswitchinterval(interval)
        gc.freeze()
        if collecting:
            gc.enable()


async def _read(response: Response, data: bytearray, most: int) -> None:
    while len(data) < most and (read := await response.content.readany()):
        data += read


async def _refusal(response: Response, pool: Pool) -> AttemptError:
    data = bytearray()
    # The status says enough if the body breaks off.
    with contextlib.suppress(TimeoutError, *pool.broken):
        async with asyncio.timeout(_SECONDS_FOR_ERROR):
            await _read(response, data, _MAX_ERROR_BYTES)
    try:
        body = read_leniently(bytes(data).strip().removeprefix(b"data:"))
    except ValueError:
        body = data.decode(errors="replace")
    return classify(body, response.status, response.headers)
