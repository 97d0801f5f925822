"""Finds session folders and stores them, so that neither a crash nor a bad folder loses anything.

The kernel would overwrite a folder inside its own `sessions/`, so such a folder moves to `imported/` before its session
is committed. A job that names the new path is stored before the move. If the folder holds several sessions, all are
checked before the move, and each has a commit of its own. The last commit removes the job.
"""

import os
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import structlog

from agentkernel_server.errors import SetupError
from agentkernel_server.importer.ancestors import gates_of_ancestors
from agentkernel_server.importer.folder import Folder
from agentkernel_server.importer.split import SessionRecords, read_sessions, read_summary
from agentkernel_server.model import provider_secrets
from agentkernel_server.providers.config.catalog import Catalog
from agentkernel_server.store import jobs
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.rows import DEFAULT_TENANT, SessionRef, SessionRow
from agentkernel_server.store.session_files.mirror import IMPORTED_DIR, SUMMARY, unused_imported_path
from agentkernel_server.store.session_files.paths import TENANT_NAME, folder_of
from agentkernel_server.store.sqlite import originals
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


class _PathTakenError(SetupError):
    """Another folder is at the path where the kernel would write the imported session's files."""


def folders_at(path: Path) -> list[Source]:
    """`path` is a session's folder, a data folder, or a folder of sessions' folders."""
    if os.path.isfile(path / SUMMARY):
        return [(DEFAULT_TENANT, path)]
    parents = (path / "sessions", path / "tenants")
    # "sessions" or "tenants" may also be the id of a session.
    is_data_dir = any(map(os.path.isdir, parents)) and not any(os.path.isfile(each / SUMMARY) for each in parents)
    return _folders_of_data_dir(path) if is_data_dir else _folders_in(DEFAULT_TENANT, path)


def _folders_of_data_dir(data_dir: Path) -> list[Source]:
    sources = _folders_in(DEFAULT_TENANT, data_dir / "sessions")
    for sessions_dir in sorted(data_dir.glob("tenants/*/sessions")):
        if TENANT_NAME.fullmatch(tenant := sessions_dir.parent.name):
            sources += _folders_in(tenant, sessions_dir)
    return sources


def _folders_in(tenant: str, parent: Path) -> list[Source]:
    folders = (each for each in sorted(parent.glob("*")) if os.path.isdir(each))
    return [(tenant, each) for each in folders if not each.name.startswith(".") or os.path.exists(each / SUMMARY)]


async def import_at_start(database: SqliteStore, catalog: Catalog) -> None:
    """Finishes any interrupted import. If the database is new, imports the session folders next to it."""
    importer = Importer(database, catalog)
    for tenant, name in await jobs.pending(database, jobs.RESUME_IMPORT):
        job = (jobs.RESUME_IMPORT, tenant, name)
        folder = database.data_dir / IMPORTED_DIR / os.fsdecode(unquote_to_bytes(name))
        if folder.exists():
            await _log_all(importer.outcomes([(tenant, folder)], job))
        await jobs.finish(database, job)
    if await jobs.pending(database, jobs.FIRST_IMPORT):
        await _log_all(importer.outcomes(_folders_of_data_dir(database.data_dir)))
        await jobs.finish(database, (jobs.FIRST_IMPORT,))


def _how_to_replace(source: Path) -> str:
    fix = "delete it, or change its session_id in the folder's files"
    if source.resolve().parent.name == IMPORTED_DIR:
        return f"first copy the folder out of {IMPORTED_DIR}/, since a delete erases it, and then {fix}"
    return fix


async def _log_all(outcomes: AsyncIterator[Imported | Refused]) -> None:
    async for outcome in outcomes:
        if isinstance(outcome, Refused):
            log.warning("left a folder out; fix it, then run `agentkernel import` on it", reason=outcome.reason)
            continue
        log.info("imported a session", **outcome.address._asdict(), original=str(outcome.moved_to))
        for note in outcome.notes:
            log.warning("imported a session in part", session_id=outcome.address.session_id, reason=note)


class Importer:
    """Reads files on the event loop, so use it only in a CLI command or before the kernel starts serving."""

    def __init__(self, database: Store, catalog: Catalog) -> None:
        self._database = database
        self._queries = Queries(database)
        self._catalog = catalog

    async def outcomes(
        self, sources: Iterable[Source], job: jobs.Job | None = None
    ) -> AsyncIterator[Imported | Refused]:
        """Skips the kernel's own folders of stored sessions. Raises `KernelError` if storage fails."""
        waiting = list(sources)
        while waiting:
            blocked: dict[Source, Refused] = {}
            for tenant, folder in waiting:
                try:
                    async for outcome in self._import(tenant, folder, job):
                        yield outcome
                except _PathTakenError as error:
                    blocked[tenant, folder] = Refused(folder, str(error))
                except SetupError as error:
                    yield Refused(folder, str(error))
                except OSError as error:
                    yield Refused(folder, f"{folder}: cannot use {error.filename} ({error.strerror}); check that path.")
            # Try the blocked folders again if any other was handled, since that may have freed their path.
            if len(blocked) == len(waiting):
                for refused in blocked.values():
                    yield refused
                return
            waiting = list(blocked)

    async def _import(self, tenant: str, path: Path, job: jobs.Job | None) -> AsyncIterator[Imported | Refused]:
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
            elif not (job and row.created_ms == records.summary.created_at):
                # With a job and the same creation time, the interrupted import has already stored this session.
                existing.append(row.session_id)
        moved_to = path if job else None
        if new and (data_dir := self._database.data_dir):
            addresses = (transaction.row.address for transaction, _ in new)
            place = next((data_dir / folder_of(each) for each in addresses if self._is_in_place(each, path)), None)
            if place or _is_in_sessions_dir(data_dir, path):
                moved_to = unused_imported_path(data_dir, path.name)
                job = (jobs.RESUME_IMPORT, tenant, quote(os.fsencode(moved_to.name)))
                await jobs.add(self._database, [job])
                (place or path).rename(moved_to)
        if new and job:
            new[-1][0].add(jobs.FINISH, "/".join(job))
        for transaction, notes in new:
            if moved_to and not existing:  # Otherwise the folder is the only copy of the sessions that were refused.
                originals.note(transaction, moved_to)
            await self._database.commit(transaction)
            yield Imported(transaction.row.address, transaction.row.message_count, moved_to, notes)
        for session_id in existing:
            fix = _how_to_replace(path)
            yield Refused(path, f"{moved_to or path}: the session {session_id!r} exists already; {fix}.")

    async def _prepare(self, records: SessionRecords, row: SessionRow) -> tuple[SessionTransaction, list[str]]:
        """Returns the transaction that stores the session, and notes on what it leaves out."""
        path, data_dir = records.path, self._database.data_dir
        if data_dir and (place := data_dir / folder_of(row.address)).exists() and not place.samefile(path):
            raise _PathTakenError(
                f"{path}: {place} is in the place of this session's files; import or move that first."
            )
        inherited = await gates_of_ancestors(self._database, row.tenant, records)
        folder = Folder.read(records, row, self._catalog, inherited)
        provider = folder.state.settings.provider
        maskable = provider.get("base_url", ""), provider.get("extra_body", {}), provider.get("provider_tools", ())
        if missing := provider_secrets.missing_values(*maskable):
            folder.notes.append(f"{path} lacks {missing}, so the session refuses runs until provider.update sets that.")
        taken = {run_id for run_id in folder.log.open_runs if await self._queries.has_run(run_id)}
        try:
            return folder.transaction(self._database.vault, taken), folder.notes
        except SetupError as error:
            raise SetupError(f"{path}: {error}") from None

    def _is_in_place(self, address: SessionRef, path: Path) -> bool:
        """Returns whether `path` is where the kernel keeps this session's files."""
        data_dir = self._database.data_dir
        return data_dir is not None and (place := data_dir / folder_of(address)).exists() and place.samefile(path)


def _is_in_sessions_dir(data_dir: Path, path: Path) -> bool:
    parent = path.absolute().parent.resolve()
    return any(parent == each.resolve() for each in (data_dir / "sessions", *data_dir.glob("tenants/*/sessions")))
