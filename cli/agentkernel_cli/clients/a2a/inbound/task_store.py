"""The gateway's records about a task, in the private store of the task's session."""

import hashlib
from typing import Literal

from agentkernel_client import Session
from agentkernel_client.types import StoreEntry

Kind = Literal["reply", "push"]


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def key_of(kind: Kind, task_id: str, name: str) -> str:
    """The caller chose `name`, so it may be too long for a key."""
    return f"a2a/{kind}/{task_id}/{digest(name)}"


async def read(session: Session, kind: Kind, task_id: str = "") -> list[StoreEntry]:
    """With no `task_id`, returns the records of all of the session's tasks."""
    prefix = f"a2a/{kind}/{task_id}/" if task_id else f"a2a/{kind}/"
    page = await session.store_list(prefix=prefix)
    entries = page["entries"]
    while cursor := page["next_cursor"]:
        page = await session.store_list(prefix=prefix, cursor=cursor)
        entries += page["entries"]
    return entries


async def label(session: Session, **labels: object) -> None:
    """Sets keys in the session's metadata, so that `session.list` can filter by them. Other keys are kept."""
    metadata = (await session.info())["metadata"]
    if metadata | labels != metadata:
        await session.update(metadata=metadata | labels)
