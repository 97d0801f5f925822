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
_URL_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
# As statements, since PgBouncer refuses a client that asks for these as it connects. A stronger synchronous_commit,
# which also waits for a standby, is left alone.
_SET_UP = """
    SET default_transaction_isolation = 'read committed';
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""


@lru_cache(1024)
def numbered(sql: str) -> str:
    """`?` becomes `$1`, `$2`, ... No statement has one in a literal. SQLite writes bytes as x'7b'."""
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", re.sub(r"\bx'(\w+)'", r"'\\x\1'::bytea", sql))


def _options(name: str, timeout: float | None) -> dict[str, Any]:
    return {"timeout": _CONNECT_SECONDS, "command_timeout": timeout, "server_settings": {"application_name": name}}


async def connect(url: str, name: str, *, timeout: float | None, idle_seconds: float | None = None) -> Connection:
    """Postgres ends a transaction in which it has heard nothing for `idle_seconds`."""
    connection: Connection = await asyncpg.connect(url, **_options(name, timeout))
    try:
        await connection.execute(_SET_UP)
        if idle_seconds is not None:
            await connection.execute(f"SET idle_in_transaction_session_timeout = {round(idle_seconds * 1000)}")
    except BaseException:
        connection.terminate()
        raise
    return connection


async def open_pool(url: str, name: str, size: int, *, timeout: float) -> Pool:
    async def set_up(connection: Any) -> None:
        await connection.execute(_SET_UP)

    async def leave_as_it_is(connection: Any) -> None:
        """The usual reset would undo the set-up, and cost a round trip."""

    return await asyncpg.create_pool(
        url, min_size=0, max_size=size, init=set_up, reset=leave_as_it_is, **_options(name, timeout)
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
    match error:
        case asyncpg.InvalidCatalogNameError():
            mend = "make it with CREATE DATABASE, or name another in --database-url"
        case asyncpg.InsufficientPrivilegeError():
            mend = "let the role own the database, or grant it CONNECT, CREATE on the schema and the use of its tables"
        case _:
            mend = f"check that Postgres is up, and that --database-url reads {_URL_FORM}"
    return SetupError(f"Cannot use the database ({cause}); {mend}.")
