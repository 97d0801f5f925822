"""Opens Postgres connections, translates SQLite's SQL for them, and explains their errors."""

import itertools
import re
import ssl
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import asyncpg

from agentkernel_server.errors import KernelError, SetupError
from agentkernel_server.store.base import retryable_error
from agentkernel_server.store.postgres.url import parameter_error, parse

if TYPE_CHECKING:
    Connection = asyncpg.Connection[asyncpg.Record]
    Pool = asyncpg.Pool[asyncpg.Record]
else:
    Connection, Pool = asyncpg.Connection, asyncpg.Pool

FAILURES = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
"""`OSError` includes timeouts."""

_URL_FORM = "postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
# These are statements, since PgBouncer refuses them as start-up parameters. A stronger synchronous_commit, which also
# waits for a standby, is not changed.
_SET_UP = """
    SET default_transaction_isolation = 'read committed';
    SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""

_CHECK_SERVER = "check that Postgres is up and takes writes, then try again"
# By SQLSTATE, or by its class, which is the first two characters.
_ADVICE = {
    "53100": "check that Postgres has disk space, then try again",
    "53": "check Postgres's memory and its limit on connections, then try again",
    "54": "the request exceeds a limit of Postgres, so send less at once",
    "42501": "grant the kernel's role the use of its tables, then try again",
    **dict.fromkeys(("22", "23", "40", "42"), "try again, and if it fails the same way, please report it"),
}


@lru_cache(1024)
def numbered(sql: str) -> str:
    """Turns `?` into `$1`, `$2`, ... and x'7b' into a bytea literal. No statement may have `?` inside a literal."""
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", re.sub(r"\bx'(\w+)'", r"'\\x\1'::bytea", sql))


class Connector:
    """Opens all of a node's or a command's connections, and replaces them all when the primary may have changed."""

    def __init__(self, url: str, name: str, *, must_write: bool) -> None:
        try:
            self.url = parse(url)
        except (ValueError, OSError) as error:
            raise setup_error(error) from None
        self.name = name
        self.generation = 0
        """A connection that was opened in an earlier generation must not be used again."""
        self._dsns = list(self.url.dsns)
        self._pools: list[Pool] = []
        target = self.url.target_session_attrs
        if not must_write:
            self._targets = ["read-write", "any"] if target == "any" and len(self._dsns) > 1 else [target]
        elif target in ("any", "primary", "read-write"):
            # For reads too: a standby may be behind what the node has committed.
            self._targets = ["read-write"]
        else:
            raise parameter_error("target_session_attrs", "asks for a standby", "use read-write, as a node must write")

    async def connect(self, *, timeout: float | None, idle_seconds: float | None = None) -> Connection:
        """Postgres ends a transaction on this connection after it has been idle for `idle_seconds`."""
        connection = await self._first_suitable_host(timeout)
        try:
            await connection.execute(_SET_UP)
            if idle_seconds is not None:
                await connection.execute(f"SET idle_in_transaction_session_timeout = {round(idle_seconds * 1000)}")
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def _first_suitable_host(self, timeout: float | None) -> Connection:
        errors = []
        for target, dsn in itertools.product(self._targets, self._dsns):
            try:
                connection: Connection = await asyncpg.connect(
                    dsn,
                    ssl=self.url.tls,
                    timeout=self.url.connect_seconds,
                    command_timeout=timeout,
                    target_session_attrs=target,  # type: ignore[call-overload]
                    server_settings={"application_name": self.name},
                )
            except FAILURES as error:
                errors.append(error)
            else:
                # Try this host first next time, to avoid waiting for a host that does not answer.
                self._dsns.sort(key=dsn.__ne__)
                return connection
        # A refusal is more useful to report than a host that is down or is a standby.
        raise next((each for each in errors if isinstance(each, asyncpg.PostgresError | ssl.SSLError)), errors[0])

    async def open_pool(self, size: int, *, timeout: float) -> Pool:
        async def connect(*_: Any, **__: Any) -> Connection:
            return await self.connect(timeout=timeout)

        async def skip_reset(connection: Any) -> None:
            """The default reset would undo `_SET_UP`, and cost a round trip."""

        pool: Pool = await asyncpg.create_pool(min_size=0, max_size=size, connect=connect, reset=skip_reset)
        self._pools.append(pool)
        return pool

    async def reconnect(self) -> None:
        """Statements in progress finish. Each connection is opened again before its next use."""
        self.generation += 1
        for pool in self._pools:
            await pool.expire_connections()

    async def reconnect_if_read_only(self, error: Exception) -> None:
        """A connection stays read-only forever if its server was demoted, or if it was opened with that setting."""
        if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
            await self.reconnect()


def cause_of(error: Exception) -> str:
    """Returns only the error's first line, because Postgres quotes the failing row in the later lines."""
    if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
        return "the server is read-only, or is not what target_session_attrs asks for"
    return str(getattr(error, "strerror", None) or error).partition("\n")[0] or type(error).__name__


def storage_error(error: Exception) -> KernelError:
    advice = _ADVICE.get(state := getattr(error, "sqlstate", None) or "") or _ADVICE.get(state[:2], _CHECK_SERVER)
    return retryable_error(f"The kernel's database failed ({cause_of(error)}), so nothing was changed; {advice}.")


def setup_error(error: Exception) -> SetupError:
    """Never quotes the URL, which may hold a password."""
    is_malformed = isinstance(error, ValueError) and not isinstance(error, ssl.SSLError)
    cause = "the URL cannot be read" if is_malformed else cause_of(error)
    match error:
        case ssl.SSLCertVerificationError():
            fix = (
                "sslmode=verify-full and channel_binding=require both need a trusted certificate for the host's name, "
                "so add sslrootcert=FILE with your provider's CA certificate to --database-url"
            )
        case ssl.SSLError():
            fix = "check sslmode, sslrootcert, sslcert, sslkey and sslpassword in --database-url"
        case ConnectionError() if "rejected SSL" in cause:
            fix = "turn TLS on in Postgres, since sslmode or channel_binding in --database-url requires it"
        case asyncpg.PostgresError() if "parameter" in cause:
            fix = "correct or remove that parameter in --database-url"
        case asyncpg.TargetServerAttributeNotMatched():
            fix = "name the primary in --database-url, or list all hosts there"
        case asyncpg.InvalidCatalogNameError():
            fix = "make it with CREATE DATABASE, or name another in --database-url"
        case asyncpg.InsufficientPrivilegeError():
            fix = "let the role own the database, or grant it CONNECT, CREATE on the schema and the use of its tables"
        case _:
            fix = f"check that Postgres is up, and that --database-url reads {_URL_FORM}"
    return SetupError(f"Cannot use the database ({cause}); {fix}.")
