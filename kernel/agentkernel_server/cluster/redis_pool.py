"""A node's connections to Redis, which are all replaced after a failure."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any, cast

from redis import RedisError
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from agentkernel_server.errors import SetupError

_TIMEOUT_SECONDS = 5
_MIN_REDIS_VERSION = 7


class _Pool(ConnectionPool):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.current: set[AbstractConnection] = set()
        """The connections that have been opened since the last call of `reconnect`."""

    async def ensure_connection(self, connection: AbstractConnection) -> None:
        if connection not in self.current:
            self.current.add(connection)
            await connection.disconnect(nowait=True)
        await super().ensure_connection(connection)


def reconnect(redis: Redis) -> None:
    """Makes each connection reconnect before its next command.

    After a switchover the old primary keeps its connections and answers READONLY, MASTERDOWN or the like. redis-py
    would use them forever, and only a new connection finds the new primary.
    """
    cast(_Pool, redis.connection_pool).current.clear()


def is_current(redis: Redis, connection: AbstractConnection) -> bool:
    return connection in cast(_Pool, redis.connection_pool).current


@contextlib.asynccontextmanager
async def opened_redis(url: str) -> AsyncIterator[Redis]:
    fix = "check that Redis is up, and that --redis-url reads redis://[:PASSWORD@]HOST:PORT"
    try:
        # No retries, because a retried push might arrive twice.
        pool = _Pool.from_url(
            url, retry=Retry(NoBackoff(), 0), socket_timeout=_TIMEOUT_SECONDS, socket_connect_timeout=_TIMEOUT_SECONDS
        )
    except ValueError:
        raise SetupError(f"Cannot use Redis (the URL cannot be read); {fix}.") from None
    async with contextlib.aclosing(Redis.from_pool(pool)) as redis:
        try:
            version = str((await redis.info("server"))["redis_version"])
        except (RedisError, TypeError) as error:
            raise SetupError(f"Cannot use Redis ({str(error).rstrip('.')}); {fix}.") from None
        if int(version.partition(".")[0]) < _MIN_REDIS_VERSION:
            raise SetupError(f"Redis {version} is too old; use Redis {_MIN_REDIS_VERSION} or later, or Valkey.")
        yield redis
