"""The SDK for code with no event loop, such as Django's and Flask's. It runs the async client in a thread."""

import asyncio
import atexit
import concurrent.futures
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from ssl import SSLContext
from typing import Any, Generic, Self, TypeVar, Unpack

import agentkernel_client as aio
from agentkernel_client._commands import BlockingKernelCommands, BlockingSessionCommands
from agentkernel_client._compaction import CompactionOptions
from agentkernel_client._hooks.definitions import Hook
from agentkernel_client._hooks.registration import HookDecorator
from agentkernel_client._runs.run import Output
from agentkernel_client._tools.registration import ToolDecorator
from agentkernel_client.types import CallQuery, FeedItem, Hello, OpenCall, RetryOptions, SendOptions

__all__ = ["Client", "Feed", "Run", "Session", "connect"]

T = TypeVar("T")


class _Loop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._is_stopped = False
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._thread = threading.Thread(target=self._work, name="agentkernel-client", daemon=True)
        self._thread.start()

    @property
    def is_usable(self) -> bool:
        return not self._is_stopped and self._process == os.getpid()

    def _work(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stopping.wait())

    def wait(self, start: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            return await start()

        if self._process != os.getpid():
            raise aio.KernelError("closed", "This client was made before the process forked; connect in each worker.")
        if threading.current_thread() is self._thread:
            raise RuntimeError("An async handler cannot wait for the blocking client; make the handler a plain def.")
        with self._lock:
            if self._is_stopped:
                raise _closed()
            future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise _closed() from None
        except KeyboardInterrupt:
            future.cancel()
            raise

    def stop(self) -> None:
        with self._lock:
            if not self._is_stopped:
                self._is_stopped = True
                self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()


def _closed() -> aio.KernelError:
    return aio.KernelError("closed", "This client is closed; connect again.")


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    max_concurrent_tools: int = 64,
    wait: float = 0,
    retry_for: float = 120,
    ssl: SSLContext | None = None,
) -> "Client":
    """Like `agentkernel_client.connect`, but connects immediately."""
    inner = aio.connect(
        url, token=token, max_concurrent_tools=max_concurrent_tools, wait=wait, retry_for=retry_for, ssl=ssl
    )
    loop = _Loop()
    try:
        loop.wait(lambda: inner)
    except BaseException:
        loop.stop()
        raise
    return Client(inner, loop)


class _Wrapper(ToolDecorator):
    _inner: aio.Client | aio.Session
    _loop: _Loop

    def _add(self, tool: aio.Tool) -> None:
        self.register(tool)

    def register(self, tool: aio.Tool | Callable[..., Any]) -> None:
        self._loop.wait(lambda: self._inner.register(tool))

    def unregister(self, name: str) -> None:
        self._loop.wait(lambda: self._inner.unregister(name))

    def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return self._loop.wait(lambda: self._inner.call(command, payload))

    def open_calls(self, **query: Unpack[CallQuery]) -> Generator[OpenCall, None, None]:
        calls = self._inner.open_calls(**query)
        while (call := self._loop.wait(lambda: anext(calls, None))) is not None:
            yield call


class Client(_Wrapper, HookDecorator, BlockingKernelCommands):
    """A blocking `agentkernel_client.Client`. Threads may share it. It closes when the process exits."""

    _inner: aio.Client

    def __init__(self, inner: aio.Client, loop: _Loop) -> None:
        self._inner, self._loop = inner, loop
        atexit.register(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def url(self) -> str:
        return self._inner.url

    @property
    def hello(self) -> Hello:
        return self._inner.hello

    @property
    def is_connected(self) -> bool:
        return self._inner.is_connected

    def session(
        self, session_id: str | None = None, *, agent: str | None = None, agent_version: int | None = None
    ) -> "Session":
        return Session(self, self._inner.session(session_id, agent=agent, agent_version=agent_version))

    def answer(self, call_id: str, result: Any) -> bool:
        return self._loop.wait(lambda: self._inner.answer(call_id, result))

    def feed(self, cursor: str | None = None) -> "Feed":
        async def start() -> aio.Feed:
            return self._inner.feed(cursor)

        return Feed(self._loop, self._loop.wait(start))

    def _add_hook(self, hook: Hook) -> None:
        self._loop.wait(lambda: asyncio.shield(self._inner._hooks.add(hook)))

    def serve_forever(self) -> None:
        self._loop.wait(self._inner.serve_forever)

    def close(self, timeout: float = 30) -> None:
        atexit.unregister(self.close)
        if self._loop.is_usable:
            # Another thread may be closing the client too.
            with contextlib.suppress(aio.KernelError):
                self._loop.wait(lambda: self._inner.close(timeout))
            self._loop.stop()


class Session(_Wrapper, BlockingSessionCommands):
    """A blocking `agentkernel_client.Session`."""

    _inner: aio.Session

    def __init__(self, client: Client, inner: aio.Session) -> None:
        self._inner, self._loop = inner, client._loop
        self.id = inner.id
        self.client = client
        self.agent = inner.agent

    def __repr__(self) -> str:
        return repr(self._inner)

    def send(
        self,
        message: str = "",
        *,
        images: Sequence[bytes | str] = (),
        videos: Sequence[bytes | str] = (),
        output: type[Output] | None = None,
        **options: Unpack[SendOptions],
    ) -> aio.Result[Output]:
        return self._loop.wait(
            lambda: self._inner.send(message, images=images, videos=videos, output=output, **options)
        )

    def stream(
        self,
        message: str = "",
        *,
        images: Sequence[bytes | str] = (),
        videos: Sequence[bytes | str] = (),
        output: type[Output] | None = None,
        **options: Unpack[SendOptions],
    ) -> "Run[Output]":
        """Sends immediately, so that a rejection is raised here and not in the middle of a web response."""
        return Run(self._loop, self._inner.stream(message, images=images, videos=videos, output=output, **options))

    def retry(self, *, output: type[Output] | None = None, **options: Unpack[RetryOptions]) -> "Run[Output]":
        return Run(self._loop, self._inner.retry(output=output, **options))

    def follow(self, run_id: str, *, output: type[Output] | None = None) -> "Run[Output]":
        return Run(self._loop, self._inner.follow(run_id, output=output))

    def cancel(self) -> bool:
        return self._loop.wait(self._inner.cancel)

    def events(self, since_seq: int | None = None) -> Generator[aio.Event, None, None]:
        events = self._inner.events(since_seq)
        while True:
            yield self._loop.wait(events.__anext__)

    def auto_compact(self, **options: Unpack[CompactionOptions]) -> None:
        self._loop.wait(lambda: self._inner.auto_compact(**options))

    def release(self) -> None:
        self._loop.wait(self._inner.release)


class Feed:
    """A blocking `agentkernel_client.Feed`."""

    def __init__(self, loop: _Loop, inner: aio.Feed) -> None:
        self._inner, self._loop = inner, loop

    @property
    def cursor(self) -> str | None:
        return self._inner.cursor

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> FeedItem:
        return self._loop.wait(self._inner.__anext__)


class Run(Generic[Output]):
    """A blocking `agentkernel_client.Run`, which has already started."""

    def __init__(self, loop: _Loop, inner: aio.Run[Output]) -> None:
        self._inner, self._loop = loop.wait(lambda: inner), loop
        self.id = inner.id
        self.session_id = inner.session_id

    @property
    def text(self) -> str:
        return self._inner.text

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> aio.Event:
        if (event := self._loop.wait(lambda: anext(self._inner, None))) is None:
            raise StopIteration
        return event

    def result(self) -> aio.Result[Output]:
        return self._loop.wait(self._inner.result)

    def cancel(self) -> bool:
        return self._loop.wait(self._inner.cancel)
