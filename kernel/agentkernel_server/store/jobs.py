"""Durable jobs: rows in `chores` that stay until the work is done. The CLI also gives a kernel work this way."""

from collections.abc import Iterable

from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import Transaction

Job = tuple[str, ...]
"""A kind and its arguments. They are joined with slashes to make the row's name, so none may contain a slash."""

ADD = "INSERT INTO chores VALUES (?) ON CONFLICT DO NOTHING"
FIND = "SELECT 1 FROM chores WHERE name = ?"
FINISH = "DELETE FROM chores WHERE name = ?"

DELETE_SESSION = "delete_session"
"""Its arguments are the session's key and a condition, which may be empty."""
DELETE_ORPHANED_SUMMARY_FORKS = "delete_orphaned_summary_forks"
# The kernel finishes these when it starts.
FIRST_IMPORT = "import_session_folders"
RESUME_IMPORT = "import_from_shelf"


async def add(database: Store, jobs: Iterable[Job]) -> None:
    await database.commit(Transaction.of(ADD, *(["/".join(job)] for job in jobs)))


async def pending(database: Store, kind: str) -> list[list[str]]:
    """Returns the arguments of each unfinished job of this kind."""
    jobs = (name.split("/") for (name,) in await database.fetch("SELECT name FROM chores ORDER BY name"))
    return [arguments for job_kind, *arguments in jobs if job_kind == kind]


async def finish(database: Store, *jobs: Job) -> None:
    await database.commit(Transaction.of(FINISH, *(["/".join(job)] for job in jobs)))
