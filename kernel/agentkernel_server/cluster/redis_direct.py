"""A Redis connection for the links' commands, which may be sent for every delta.

redis-py opens the connection, and so handles the URL, TLS and the password. Commands then go straight to the socket,
because redis-py's pool, retries, timers and streams cost more for each command than the rest of a delta's path.
"""

import asyncio
import time
from typing import Any, cast

import hiredis
import redis
from redis.asyncio import Redis
from redis.asyncio.connection import AbstractConnection

from agentkernel_server.cluster.redis_pool import is_current

Command = tuple[str | int | bytes, ...]


class DirectConnection:
    """For one task at a time. Connects when it is first used, and again after an error or `reconnect`."""

    def __init__(self, client: Redis) -> None:
        self._client = client
        self._protocol: _Protocol | None = None

    async def execute(self, *commands: Command) -> list[Any]:
        """Sends the commands in one write, and returns their replies. Raises `RedisError`, and never retries."""
        protocol = self._protocol
        if protocol is None or protocol.transport.is_closing() or not is_current(self._client, protocol.connection):
            protocol = await self._connect()
        try:
            return await protocol.send(commands)
        except BaseException:
            # A reply that is still to come must not be taken for the next command's.
            protocol.transport.abort()
            raise

    async def _connect(self) -> "_Protocol":
        pool = self._client.connection_pool
        old, self._protocol = self._protocol, None
        if old is not None:
            await old.connection.disconnect(nowait=True)
            await pool.release(old.connection)
        self._protocol = _Protocol(await pool.get_connection())  # type: ignore[no-untyped-call]
        return self._protocol


class _Protocol(asyncio.Protocol):
    """Takes over the socket of an open redis-py connection."""

    def __init__(self, connection: AbstractConnection) -> None:
        assert connection._writer and connection.socket_timeout
        self.connection = connection
        self.transport = cast(asyncio.Transport, connection._writer.transport)
        self._stream = self.transport.get_protocol()
        self._timeout = connection.socket_timeout
        self._parser = hiredis.Reader(redis.InvalidResponse, redis.ResponseError)
        self._loop = asyncio.get_running_loop()
        self._result: asyncio.Future[list[Any]] = self._loop.create_future()
        self._result.set_result([])
        self._replies: list[Any] = []
        self._expected = 0
        self._last_progress = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self.transport.set_protocol(self)

    def send(self, commands: tuple[Command, ...]) -> asyncio.Future[list[Any]]:
        self._result, self._expected = self._loop.create_future(), len(commands)
        self._last_progress = time.monotonic()
        self._timer = self._timer or self._loop.call_later(self._timeout, self._check_timeout)
        self.transport.write(b"".join(map(hiredis.pack_command, commands)))  # type: ignore[arg-type]
        return self._result

    def data_received(self, data: bytes) -> None:
        self._last_progress = time.monotonic()
        self._parser.feed(data)
        while (reply := self._parser.gets()) is not False:
            if isinstance(reply, redis.ResponseError):
                self._fail(reply)
            elif not isinstance(reply, hiredis.PushNotification):
                self._replies.append(reply)
        if len(self._replies) == self._expected and not self._result.done():
            self._result.set_result(self._replies)
            self._replies = []

    def resume_writing(self) -> None:
        self._last_progress = time.monotonic()

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(redis.ConnectionError(f"The connection was closed: {exc or 'end of stream'}"))
        self._stream.connection_lost(exc)

    def _check_timeout(self) -> None:
        """One timer serves many commands, since a timer for each would be costly."""
        self._timer = None
        if self._result.done():
            return
        if (seconds := self._last_progress + self._timeout - time.monotonic()) > 0:
            self._timer = self._loop.call_later(seconds, self._check_timeout)
        else:
            self._fail(redis.TimeoutError(f"No reply in {self._timeout:g} s"))

    def _fail(self, error: redis.RedisError) -> None:
        if not self._result.done():
            self._result.set_exception(error)
