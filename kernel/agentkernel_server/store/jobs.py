"""Work that must survive a crash until it is done once. It is also how a command gives work to a running kernel."""

from collections.abc import Iterable

from agentkernel_server.store.base import Store
from agentkernel_server.store.transaction import Transaction

Job = tuple[str, ...]
"""A kind and its arguments, none of which has a slash."""

_FINISH = "DELETE FROM chores WHERE name = ?"


async def add(database: Store, chores: Iterable[Job]) -> None:
    transaction = Transaction()
    for chore in chores:
        transaction.add("INSERT INTO chores VALUES (?) ON CONFLICT DO NOTHING", "/".join(chore))
    await database.commit(transaction)


async def pending(database: Store, kind: str) -> list[list[str]]:
    """The arguments of each."""
    chores = (name.split("/") for (name,) in await database.fetch("SELECT name FROM chores ORDER BY name"))
    return [arguments for each, *arguments in chores if each == kind]


def finish_with(transaction: Transaction, chore: Job) -> None:
    transaction.add(_FINISH, "/".join(chore))


async def finish(database: Store, chore: Job) -> None:
    transaction = Transaction()
    finish_with(transaction, chore)
    await database.commit(transaction)
