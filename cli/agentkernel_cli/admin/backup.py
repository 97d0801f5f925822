"""`agentkernel backup`, `export` and `import`. They work whether or not a kernel is running on the data folder."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from agentkernel_cli.admin.database import (
    DATABASE_SETTINGS,
    check_session_ids,
    check_tenant,
    open_database,
    settings_from_flags,
    sqlite_data_dir,
)
from agentkernel_cli.admin.script_export import export_script
from agentkernel_cli.flags import with_settings
from agentkernel_cli.terminal import counted, printable
from agentkernel_server.errors import SetupError
from agentkernel_server.importer.importer import Importer, Refused, folders_at
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.settings import CONFIG_NAME
from agentkernel_server.store.encryption import keys, secret_migration
from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef
from agentkernel_server.store.sqlite import copies
from agentkernel_server.store.vault import LockedVault


@with_settings(["data_dir"])
def backup(destination: Path, /, **flags: Any) -> None:
    """Copy a consistent snapshot of the database and config.toml. To restore, run `serve` with --data-dir set to it.

    Parameters
    ----------
    destination
        A new or empty folder.
    """
    count = copies.back_up(sqlite_data_dir(flags, "use pg_dump"), destination, [CONFIG_NAME])
    print(printable(f"Backed up {counted(count, 'session')} to {destination}."))


@with_settings(DATABASE_SETTINGS)
def export(
    destination: Path,
    /,
    *session_ids: str,
    tenant: str | None = None,
    script: Annotated[bool, Parameter(negative=())] = False,
    **flags: Any,
) -> None:
    """Export sessions to folders that `agentkernel import` can read. Provider keys and secrets are left out.

    Parameters
    ----------
    destination
        A new or empty folder. With --script, a new file.
    session_ids
        The sessions to export. Default: all.
    tenant
        The tenant to export from. Default: all tenants, or the tenant `default` if you give session ids.
    script
        Write one session's replies as a script for `agentkernel fake-model` and the pytest plugin.
    """
    check_tenant(tenant)
    check_session_ids(session_ids)
    tenant = tenant or (DEFAULT_TENANT if session_ids else None)
    if script and len(session_ids) != 1:
        raise SetupError("--script takes a file and one session, as in `agentkernel export --script replies.jsonl ID`.")
    settings = settings_from_flags(flags)
    if script:
        lines = asyncio.run(export_script(settings, SessionRef(tenant or DEFAULT_TENANT, session_ids[0]), destination))
        print(printable(f"Wrote a script of {counted(lines, 'line')} to {destination}."))
        return
    if settings.database_url:
        from agentkernel_server.store.postgres import transfer

        count = asyncio.run(transfer.export(settings.database_url, destination, tenant, session_ids))
    else:
        count = copies.export(settings.data_dir, destination, tenant, session_ids)
    print(printable(f"Exported {counted(count, 'session')} to {destination}."))


@with_settings(DATABASE_SETTINGS)
async def import_folders(path: Path, /, *, tenant: str | None = None, **flags: Any) -> None:
    """Import sessions from AgentKernel's or the Rust server's folders. Bad and duplicate ones are reported and skipped.

    Parameters
    ----------
    path
        A session folder, a folder of session folders, an export, or a data folder.
    tenant
        The tenant to import into. Default: each session's tenant in the export or data folder, else `default`.
    """
    check_tenant(tenant)
    settings = settings_from_flags(flags, may_be_new=True)
    catalog = Catalog(settings.default_provider(), settings.profiles, os.environ)
    sources = [(tenant or own, folder) for own, folder in folders_at(path)]
    if not sources:
        raise SetupError(printable(f"There is no session at {path}; give a folder with session.json, or its parent."))
    imported = refused = 0
    async with open_database(settings) as database:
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
