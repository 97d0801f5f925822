"""What the gateway must remember of a task. Each note is a disabled seed, which the model never sees."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from agentkernel_client import KernelError, Session

Kind = Literal["reply", "push", "pushed"]
_PREFIX = "a2a:"


@dataclass(frozen=True)
class Note:
    id: str
    kind: Kind
    task_id: str
    body: dict[str, Any]


async def read(session: Session) -> list[Note]:
    """Oldest first."""
    return [
        Note(seed["seed_id"], *json.loads(seed["content"].removeprefix(_PREFIX)))
        for seed in (await session.context_preview(omit_media=True))["seeds"]
        if not seed["enabled"] and seed["content"].startswith(f"{_PREFIX}[")
    ]


def select(notes: list[Note], kind: Kind, task_id: str) -> list[Note]:
    return [note for note in notes if (note.kind, note.task_id) == (kind, task_id)]


async def add(session: Session, kind: Kind, task_id: str, body: dict[str, Any]) -> Note:
    content = _PREFIX + json.dumps([kind, task_id, body], sort_keys=True)
    stored = await session.context_seed_add(content=content, kind="agent_state", enabled=False)
    return Note(stored["seed"]["seed_id"], kind, task_id, body)


async def remove(session: Session, note: Note) -> None:
    try:
        await session.context_seed_delete(seed_id=note.id)
    except KernelError as error:
        if error.code != "not_found":
            raise


async def label(session: Session, **labels: object) -> None:
    """Sets keys of the session's metadata, by which `session.list` can find it, and keeps the others."""
    metadata = (await session.info())["metadata"]
    if metadata | labels != metadata:
        await session.update(metadata=metadata | labels)
