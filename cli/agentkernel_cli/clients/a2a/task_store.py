"""Stores the gateway's records about a task in the kernel. Each record is a disabled seed, which no model sees."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from agentkernel_client import KernelError, Session

Kind = Literal["reply", "push", "pushed"]
_PREFIX = "a2a:"


@dataclass(frozen=True)
class TaskRecord:
    id: str
    kind: Kind
    task_id: str
    body: dict[str, Any]


async def read(session: Session) -> list[TaskRecord]:
    """Returns the session's records, oldest first."""
    return [
        TaskRecord(seed["seed_id"], *json.loads(seed["content"].removeprefix(_PREFIX)))
        for seed in (await session.context_preview(omit_media=True))["seeds"]
        if not seed["enabled"] and seed["content"].startswith(f"{_PREFIX}[")
    ]


def select(records: list[TaskRecord], kind: Kind, task_id: str) -> list[TaskRecord]:
    return [record for record in records if (record.kind, record.task_id) == (kind, task_id)]


async def add(session: Session, kind: Kind, task_id: str, body: dict[str, Any]) -> TaskRecord:
    content = _PREFIX + json.dumps([kind, task_id, body], sort_keys=True)
    stored = await session.context_seed_add(content=content, kind="agent_state", enabled=False)
    return TaskRecord(stored["seed"]["seed_id"], kind, task_id, body)


async def remove(session: Session, record: TaskRecord) -> None:
    try:
        await session.context_seed_delete(seed_id=record.id)
    except KernelError as error:
        if error.code != "not_found":
            raise


async def label(session: Session, **labels: object) -> None:
    """Sets keys in the session's metadata, so that `session.list` can filter by them. Other keys are kept."""
    metadata = (await session.info())["metadata"]
    if metadata | labels != metadata:
        await session.update(metadata=metadata | labels)
