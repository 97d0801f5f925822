"""Opens the configured database, for a CLI command or a start-up check that runs no session."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from agentkernel_server.store.base import Store, as_setup_error
from agentkernel_server.store.sqlite.database import SqliteStore


@contextlib.asynccontextmanager
async def opened_store(data_dir: Path, database_url: str | None, *, session_files: bool) -> AsyncIterator[Store]:
    async with contextlib.AsyncExitStack() as stack:
        database: Store
        if database_url:
            from agentkernel_server.store.postgres.database import open_postgres

            database = await stack.enter_async_context(open_postgres(database_url))
        else:
            database = SqliteStore(data_dir, session_files=session_files)
            stack.push_async_callback(database.aclose)
            await database.open()
        with as_setup_error():
            yield database
