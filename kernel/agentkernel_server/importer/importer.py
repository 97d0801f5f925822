"""Finding session folders and storing them, so that neither a crash nor a bad folder loses anything.

A folder among the kernel's own is about to be rewritten, so it moves to `imported/` before its session is committed.
A chore that names the new place is stored before the move, and removed with that commit. If the folder holds several
sessions, all are checked before the move, each has a commit of its own, and the last commit removes the chore.
"""

import os
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import structlog

from agentkernel_server.errors import SetupError
from agentkernel_server.importer import FIRST_IMPORT, FROM_SHELF
from agentkernel_server.importer.folder import Folder
from agentkernel_server.importer.split import SessionRecords, read_sessions, read_summary
from agentkernel_server.model import provider_secrets
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.store import jobs
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef, SessionRow
from agentkernel_server.store.session_files.mirror import IMPORTED_DIR, SUMMARY, free_place_on_shelf
from agentkernel_server.store.session_files.paths import TENANT_NAME, folder_of
from agentkernel_server.store.sqlite.database import SqliteStore
from agentkernel_server.store.transaction import SessionTransaction

log = structlog.get_logger()

Source = tuple[str, Path]
"""A tenant and a folder."""


@dataclass(frozen=True, slots=True)
class Imported:
    address: SessionRef
    message_count: int
    moved_to: Path | None
    notes: list[str]


@dataclass(frozen=True, slots=True)
class Refused:
    folder: Path
    reason: str


class _PlaceTaken(SetupError):
    pass


def folders_at(path: Path) -> list[Source]:
    """`path` is a session's folder, a data folder, or a folder of sessions' folders."""
    if os.path.isfile(path / SUMMARY):
        return [(DEFAULT_TENANT, path)]
    homes = (path / "sessions", path / "tenants")
    # A session may have either name as its id.
    is_data_dir = any(map(os.path.isdir, homes)) and not any(os.path.isfile(home / SUMMARY) for home in homes)
    return _folders_of_data_dir(path) if is_data_dir else _folders_in(DEFAULT_TENANT, path)


def _folders_of_data_dir(data_dir: Path) -> list[Source]:
    homes = [(home.parent.name, home) for home in sorted(data_dir.glob("tenants/*/sessions"))]
    homes = [(DEFAULT_TENANT, data_dir / "sessions"), *(each for each in homes if TENANT_NAME.fullmatch(each[0]))]
    return [source for tenant, home in homes for source in _folders_in(tenant, home)]


def _folders_in(tenant: str, home: Path) -> list[Source]:
    folders = (each for each in sorted(home.glob("*")) if os.path.isdir(each))
    return [(tenant, each) for each in folders if not each.name.startswith(".") or os.path.exists(each / SUMMARY)]


async def import_at_start(database: SqliteStore, catalog: Catalog) -> None:
    """Finishes any import that was cut off, and for a new database takes in the folders beside it."""
    importer = Importer(database, catalog)
    for tenant, name in await jobs.pending(database, FROM_SHELF):
        chore, folder = (FROM_SHELF, tenant, name), database.data_dir / IMPORTED_DIR / unquote(name)
        if folder.exists():
            async for outcome in importer.outcomes([(tenant, folder)], chore):
                _log(outcome)
        await jobs.finish(database, chore)
    if await jobs.pending(database, FIRST_IMPORT):
        async for outcome in importer.outcomes(_folders_of_data_dir(database.data_dir)):
            _log(outcome)
        await jobs.finish(database, (FIRST_IMPORT,))


def _log(outcome: Imported | Refused) -> None:
    if isinstance(outcome, Refused):
        log.warning("left a folder out; once it is mended, give it to `agentkernel import`", reason=outcome.reason)
        return
    tenant, session_id = outcome.address
    log.info("imported a session", tenant=tenant, session_id=session_id, original=str(outcome.moved_to))
    for note in outcome.notes:
        log.warning("imported a session in part", session_id=session_id, reason=note)


class Importer:
    """It reads files on the event loop, so it is for a command, or a kernel that does not serve yet."""

    def __init__(self, database: Store, catalog: Catalog) -> None:
        self._database = database
        self._queries = Queries(database)
        self._catalog = catalog

    async def outcomes(
        self, sources: Iterable[Source], chore: jobs.Job | None = None
    ) -> AsyncIterator[Imported | Refused]:
        """Passes over the folders that the kernel keeps for stored sessions. Raises `KernelError` if storage fails."""
        waiting = list(sources)
        while waiting:
            blocked: dict[Source, Refused] = {}
            for tenant, folder in waiting:
                try:
                    async for outcome in self._import(tenant, folder, chore):
                        yield outcome
                except _PlaceTaken as error:
                    blocked[tenant, folder] = Refused(folder, str(error))
                except SetupError as error:
                    yield Refused(folder, str(error))
                except OSError as error:
                    yield Refused(folder, f"{folder}: cannot use {error.filename} ({error.strerror}); check that path.")
            # The folder that was in the way may have been imported since.
            if len(blocked) == len(waiting):
                for refused in blocked.values():
                    yield refused
                return
            waiting = list(blocked)

    async def _import(self, tenant: str, path: Path, chore: jobs.Job | None) -> AsyncIterator[Imported | Refused]:
        summary, is_rust = read_summary(path)
        address = SessionRef(tenant, summary.session_id)
        if self._is_in_place(address, path) and (await self._queries.session_row(address)).epoch:
            return
        new: list[tuple[SessionTransaction, list[str]]] = []
        existing: list[str] = []
        for records in read_sessions(path, summary, is_rust=is_rust):
            row = await self._queries.session_row(SessionRef(tenant, records.summary.session_id))
            if not row.epoch:
                new.append(await self._prepare(records, row))
            elif not (chore and row.created_ms == records.summary.created_at):
                # Otherwise the import that was cut off has stored this session.
                existing.append(row.session_id)
        moved_to = path if chore else None
        if new and (data_dir := self._database.data_dir):
            addresses = (transaction.row.address for transaction, _ in new)
            place = next((data_dir / folder_of(each) for each in addresses if self._is_in_place(each, path)), None)
            if place or _is_among_ours(data_dir, path):
                moved_to = free_place_on_shelf(data_dir, path.name)
                chore = (FROM_SHELF, tenant, quote(os.fsencode(moved_to.name)))
                await jobs.add(self._database, [chore])
                (place or path).rename(moved_to)
        if new and chore:
            jobs.finish_with(new[-1][0], chore)
        for transaction, notes in new:
            await self._database.commit(transaction)
            yield Imported(transaction.row.address, transaction.row.message_count, moved_to, notes)
        for session_id in existing:
            fix = "delete it, or change its session_id in the folder's files"
            yield Refused(path, f"{moved_to or path}: the session {session_id!r} exists already; {fix}.")

    async def _prepare(self, records: SessionRecords, row: SessionRow) -> tuple[SessionTransaction, list[str]]:
        """Returns the transaction that stores the session, and notes on what it leaves out."""
        path, data_dir = records.path, self._database.data_dir
        if data_dir and (place := data_dir / folder_of(row.address)).exists() and not place.samefile(path):
            raise _PlaceTaken(f"{path}: {place} is in the place of this session's files; import or move that first.")
        folder = Folder.read(records, row, self._catalog)
        provider = folder.state.settings.provider
        if missing := provider_secrets.missing_values(provider.get("base_url", ""), provider.get("extra_body", {})):
            folder.notes.append(f"{path} lacks {missing}, so the session refuses runs until provider.update sets that.")
        taken = {run_id for run_id in folder.log.open_runs if await self._queries.has_run(run_id)}
        try:
            return folder.transaction(self._database.vault, taken), folder.notes
        except SetupError as error:
            raise SetupError(f"{path}: {error}") from None

    def _is_in_place(self, address: SessionRef, path: Path) -> bool:
        """Whether `path` is where the kernel keeps this session's files."""
        data_dir = self._database.data_dir
        return data_dir is not None and (place := data_dir / folder_of(address)).exists() and place.samefile(path)


def _is_among_ours(data_dir: Path, path: Path) -> bool:
    home = path.absolute().parent.resolve()
    return any(home == each.resolve() for each in (data_dir / "sessions", *data_dir.glob("tenants/*/sessions")))
