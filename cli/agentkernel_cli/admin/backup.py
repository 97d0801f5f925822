"""`agentkernel backup`, `export` and `import`. They work whether or not a kernel is running on the data folder."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

from agentkernel_cli.admin.database import WHERE, check_session_ids, check_tenant, folder_of_sqlite, opened, settings_of
from agentkernel_cli.flags import with_settings
from agentkernel_cli.terminal import counted, printable
from agentkernel_server.errors import SetupError
from agentkernel_server.importer.importer import Importer, Refused, folders_at
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.settings import CONFIG_NAME
from agentkernel_server.store.encryption import keys, secret_migration
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.sqlite import copies
from agentkernel_server.store.vault import LockedVault


@with_settings(["data_dir"])
def backup(destination: Path, /, **flags: Any) -> None:
    """Copy the database and config.toml as they are at one moment. To restore, serve with the copy as --data-dir.

    Parameters
    ----------
    destination
        A new or empty folder.
    """
    count = copies.back_up(folder_of_sqlite(flags, "use pg_dump"), destination, [CONFIG_NAME])
    print(printable(f"Backed up {counted(count, 'session')} to {destination}."))


@with_settings(WHERE)
def export(destination: Path, /, *session_ids: str, tenant: str | None = None, **flags: Any) -> None:
    """Write sessions to folders that `agentkernel import` reads. They hold no provider key or secret.

    Parameters
    ----------
    destination
        A new or empty folder.
    session_ids
        Which sessions. Default: all.
    tenant
        Whose sessions. Default: every tenant's, or with ids those of the tenant default.
    """
    check_tenant(tenant)
    check_session_ids(session_ids)
    tenant = tenant or (DEFAULT_TENANT if session_ids else None)
    settings = settings_of(flags)
    if settings.database_url:
        from agentkernel_server.store.postgres import transfer

        count = asyncio.run(transfer.export(settings.database_url, destination, tenant, session_ids))
    else:
        count = copies.export(settings.data_dir, destination, tenant, session_ids)
    print(printable(f"Exported {counted(count, 'session')} to {destination}."))


@with_settings(WHERE)
async def import_folders(path: Path, /, *, tenant: str | None = None, **flags: Any) -> None:
    """Add sessions from folders, ours or the Rust server's. A bad or duplicate one is named and left out.

    Parameters
    ----------
    path
        A session's folder, a folder of them, an export, or a data folder.
    tenant
        Who gets the sessions. Default: the tenant that an export or data folder has them under, else default.
    """
    check_tenant(tenant)
    settings = settings_of(flags, may_be_new=True)
    catalog = Catalog(settings.default_provider(), settings.profiles, os.environ)
    sources = [(tenant or own, folder) for own, folder in folders_at(path)]
    if not sources:
        raise SetupError(printable(f"There is no session at {path}; name a folder with session.json, or one above it."))
    imported = refused = 0
    async with opened(settings) as database:
        if settings.database_url and await secret_migration.has_old_nodes(database):
            raise SetupError(
                "Some nodes run an earlier release, which cannot read what this import stores; upgrade them first."
            )
        try:
            await keys.open_vault(database, settings.secret_key)
        except SetupError:
            database.vault = LockedVault()
        async for outcome in Importer(database, catalog).outcomes(sources):
            if isinstance(outcome, Refused):
                refused += 1
                print(printable(outcome.reason), file=sys.stderr)
                continue
            imported += 1
            (owner, session_id), messages = outcome.address, counted(outcome.message_count, "message")
            moved = f"; the original is now {outcome.moved_to}" if outcome.moved_to else ""
            print(printable(f"Imported {session_id} ({messages}) into the tenant {owner}{moved}."))
            for note in outcome.notes:
                print(printable(note), file=sys.stderr)
    if refused:
        raise SetupError(f"Imported {counted(imported, 'session')}, and left out {counted(refused, 'folder')}.")
    if not imported:
        print("These are the kernel's own folders, so there was nothing to import.")
