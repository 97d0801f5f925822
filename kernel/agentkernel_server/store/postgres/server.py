"""Reaching Postgres, and the little in which its SQL differs from SQLite's."""

import itertools
import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import asyncpg

from agentkernel_server.errors import KernelError, SetupError

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
    Pool = asyncpg.Pool[asyncpg.Record]
else:
    Connection, Pool = asyncpg.Connection, asyncpg.Pool

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
"""`OSError` includes timeouts."""

_CONNECT_SECONDS = 5


@lru_cache(1024)
def numbered(sql: str) -> str:
    """`?` becomes `$1`, `$2`, ... No statement has one in a literal. SQLite writes bytes as x'7b'."""
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", re.sub(r"\bx'(\w+)'", r"'\\x\1'::bytea", sql))


def options(name: str, *, timeout: float | None) -> dict[str, Any]:
    settings = {"application_name": name, "default_transaction_isolation": "read committed", "jit": "off"}
    return {"timeout": _CONNECT_SECONDS, "command_timeout": timeout, "server_settings": settings}


async def connect(url: str, name: str, *, timeout: float | None) -> Connection:
    connection: Connection = await asyncpg.connect(url, **options(name, timeout=timeout))
    try:
        # A stronger setting, which also waits for a standby, is left alone.
        if await connection.fetchval("SHOW synchronous_commit") == "off":
            await connection.execute("SET synchronous_commit = on")
    except BaseException:
        connection.terminate()
        raise
    return connection


async def open_pool(url: str, name: str, size: int, *, timeout: float) -> Pool:
    async def leave_as_it_is(connection: Any) -> None:
        """Nothing sets any state on these connections, so the usual reset would be a wasted round trip."""

    return await asyncpg.create_pool(
        url, min_size=0, max_size=size, reset=leave_as_it_is, **options(name, timeout=timeout)
    )


def cause_of(error: Exception) -> str:
    """Only the first line: Postgres quotes the failing row in the lines below."""
    return str(getattr(error, "strerror", None) or error).partition("\n")[0] or type(error).__name__


def storage_error(error: Exception) -> KernelError:
    return KernelError(
        "storage_error",
        f"The kernel's database failed ({cause_of(error)}), so nothing was changed; "
        "check that Postgres is up and has space, then try again.",
        retryable=True,
        source="storage",
    )


def setup_error(error: Exception) -> SetupError:
    """Never quotes the URL, which may hold a password."""
    cause = "the URL cannot be read" if isinstance(error, ValueError) else cause_of(error)
    return SetupError(
        f"Cannot use the database ({cause}); check that Postgres is up, and that --database-url reads "
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE."
    )
