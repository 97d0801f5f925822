"""`agentkernel migrate`."""

import asyncio
from typing import Any

from agentkernel_cli.admin.database import DATABASE_SETTINGS, check_has_database, settings_from_flags
from agentkernel_cli.flags import with_settings
from agentkernel_cli.terminal import counted
from agentkernel_server.app.node import own_database
from agentkernel_server.errors import SetupError
from agentkernel_server.settings import Settings
from agentkernel_server.store.sqlite.data_dir import try_to_lock
from agentkernel_server.telemetry.logging import configure_logs


@with_settings(DATABASE_SETTINGS)
def migrate(**flags: Any) -> None:
    """Copy a stopped kernel's whole database into an empty Postgres database. The data folder keeps its copy."""
    settings = settings_from_flags(flags)
    if not settings.database_url:
        raise SetupError("The target database is missing; give --database-url postgresql://USER@HOST/DATABASE.")
    check_has_database(settings.data_dir)
    from agentkernel_server.store.postgres import transfer

    if (lock := try_to_lock(settings.data_dir)) is None:
        raise SetupError(f"A kernel is using {settings.data_dir}; stop it first, or its later writes would be lost.")
    try:
        if settings.secret_key:
            asyncio.run(_encrypt_secrets(settings))
        rows = asyncio.run(transfer.move_into_postgres(settings.data_dir, settings.database_url))
    finally:
        lock.release()
    moved = ", ".join(counted(rows[f"{noun}s"], noun) for noun in ("session", "message", "run", "token"))
    print(f"Migrated {moved}. From now on, start every kernel with --database-url and --redis-url.")


async def _encrypt_secrets(settings: Settings) -> None:
    """Encrypts stored secrets as a kernel does at start-up. Plain text would stay in Postgres's files and WAL."""
    configure_logs("warning", "text")
    async with own_database(settings):
        pass
