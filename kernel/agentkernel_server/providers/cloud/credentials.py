"""Asks a vendor's SDK for the machine's credentials, off the event loop and once for all waiting calls."""

import asyncio
import contextlib
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from agentkernel_server.providers.errors import AttemptError, Kind

_MAX_THREADS = 4
# An SDK's message may quote a secret, from a token endpoint or a credential process. Only these codes are shown.
_ERROR_CODE = re.compile(
    r"\b(?:AADSTS\d{4,8}|invalid_(?:grant|client|scope|request)|unauthorized_client|access_denied|AccessDenied"
    r"|ExpiredToken|InvalidClientTokenId|InvalidIdentityToken)"
)


class Credentials(Protocol):
    @property
    def secrets(self) -> tuple[str, ...]: ...

    @property
    def project(self) -> str: ...

    async def headers(self, url: str, body: bytes | None, region: str) -> Mapping[str, str]:
        """Returns the headers that authenticate a POST, or a GET if there is no body."""


@dataclass(frozen=True, slots=True)
class BearerToken:
    token: str = field(repr=False)
    project: str = ""

    @property
    def secrets(self) -> tuple[str, ...]:
        return (self.token,)

    async def headers(self, url: str, body: bytes | None, region: str) -> Mapping[str, str]:
        return {"authorization": f"Bearer {self.token}"}


Source = Callable[[], Credentials]
"""Returns current credentials. It blocks while its SDK refreshes them."""


@dataclass(frozen=True, slots=True)
class Vendor:
    name: str
    find_source: Callable[[], Source]
    """Searches the places where the vendor's SDK looks for credentials. It blocks."""
    is_transient: Callable[[BaseException], bool]
    how_to_sign_in: str
    permission: str


class SharedCredentials:
    def __init__(self, vendor: Vendor, timeout: float) -> None:
        self.vendor, self._timeout = vendor, timeout
        self._source: Source | None = None
        self._latest: Credentials | None = None
        self._lookup: asyncio.Future[Credentials | Exception] | None = None
        self._threads = 0

    async def get(self) -> Credentials:
        """Raises AttemptError."""
        if self._lookup is None or self._lookup.done():
            self._lookup = self._start()
        outcome = await asyncio.shield(self._lookup)
        if isinstance(outcome, Exception):
            raise self._failure(outcome)
        return outcome

    def forget(self, refused: Credentials) -> None:
        """Makes the next call search again, which finds a new login or a rewritten file."""
        if refused == self._latest:
            self._source = None

    def _start(self) -> asyncio.Future[Credentials | Exception]:
        loop = asyncio.get_running_loop()
        lookup: asyncio.Future[Credentials | Exception] = loop.create_future()
        if self._threads >= _MAX_THREADS:
            lookup.set_result(TimeoutError())
            return lookup
        known = self._source

        def finish(source: Source | None, outcome: Credentials | Exception) -> None:
            timer.cancel()
            if not lookup.done():
                if source is not known:  # `forget` may have dropped the known source during this lookup.
                    self._source = source
                self._latest = None if isinstance(outcome, Exception) else outcome
                lookup.set_result(outcome)

        def thread_ended(source: Source | None, outcome: Credentials | Exception) -> None:
            self._threads -= 1
            finish(source, outcome)

        def look_up() -> None:
            source: Source | None
            outcome: Credentials | Exception
            try:
                source = known or self.vendor.find_source()
                outcome = source()
            except Exception as error:  # The SDKs also raise built-in errors, as for a malformed file.
                source, outcome = None, error
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(thread_ended, source, outcome)

        timer = loop.call_later(self._timeout, finish, None, TimeoutError())
        # An SDK cannot be interrupted. An executor's thread would hold up the kernel's exit, but a daemon does not.
        threading.Thread(target=look_up, name="cloud-credentials", daemon=True).start()
        self._threads += 1
        return lookup

    def _failure(self, error: Exception) -> AttemptError:
        vendor = self.vendor
        if isinstance(error, TimeoutError):
            failure = AttemptError("unreachable", f"none came in {self._timeout:g} s")
            failure.max_retries = 1
        else:
            codes = dict.fromkeys(_ERROR_CODE.findall(str(error)))
            kind: Kind = "unreachable" if any(map(vendor.is_transient, _causes(error))) else "auth"
            failure = AttemptError(kind, ", ".join((type(error).__name__, *codes)))
        if failure.kind == "auth":
            failure.advice = f"needs {vendor.name} credentials, which are missing or expired", vendor.how_to_sign_in
        else:
            cause = f"needs {vendor.name} credentials, whose source does not answer"
            failure.advice = cause, f"check that this machine can reach that source, or {vendor.how_to_sign_in}"
        return failure


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__context__
