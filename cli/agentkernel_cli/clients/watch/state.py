"""What a watcher keeps in its session's private store, so that the next process can continue."""

import os
import secrets
from typing import Any, TypedDict
from urllib.parse import quote, unquote_to_bytes

from agentkernel_cli.clients.watch.changes import Batch
from agentkernel_cli.clients.watch.message import first_lines
from agentkernel_cli.clients.watch.tree import fingerprint
from agentkernel_client import KernelError, Session


class Outgoing(TypedDict):
    idempotency_key: str
    message: str


def _encode(batch: Batch) -> dict[str, Any]:
    # A file's name need not be UTF-8.
    files = first_lines(f"{kind} {quote(os.fsencode(path))}" for path, kind in batch.files.items())
    return {"files": files, "unlisted": len(batch) - len(files), "first_at": batch.first_at}


def _decode(value: dict[str, Any]) -> Batch:
    lines = (line.split() for line in value["files"])
    files = {os.fsdecode(unquote_to_bytes(path)): kind for kind, path in lines}
    return Batch(files, value["unlisted"], value["first_at"], value["first_at"])


class State:
    """One value holds everything, so that changes move from the batch to a message in one write."""

    def __init__(self, session: Session, root: os.PathLike[str]) -> None:
        self.runs: list[int] = []
        self.outgoing: Outgoing | None = None
        """Stored before it is sent, and kept until its run has ended."""
        self.outgoing_batch = Batch()
        """The changes that `outgoing` lists, to send again if stopping cancels the run."""
        self.is_new = True
        """Whether this is the first watcher of the session and folder."""
        self._session = session
        self._key = f"watch/{fingerprint(os.fsencode(root))}"
        self._owner = secrets.token_hex(8)
        self._saved: dict[str, Any] | None = None
        self._version = ""

    async def load(self) -> Batch:
        entry = await self._session.store_get(key=self._key)
        self._version = entry["version"]
        if (value := entry["value"]) is None:
            return Batch()
        self.is_new = False
        self.runs, self.outgoing = value["runs"], value["outgoing"]
        if self.outgoing:
            self.outgoing_batch = _decode(value["outgoing_batch"])
        return _decode(value)

    async def save(self, batch: Batch) -> None:
        value = {
            "owner": self._owner,
            "runs": list(self.runs),
            "outgoing": self.outgoing,
            "outgoing_batch": self.outgoing and _encode(self.outgoing_batch),
            **_encode(batch),
        }
        while value != self._saved:
            try:
                written = await self._session.store_set(key=self._key, value=value, expected_version=self._version)
                self._version, self._saved = written["version"], value
            except KernelError as error:
                if error.code not in ("conflict", "connection_lost"):
                    raise
                await self._check_owner()

    async def _check_owner(self) -> None:
        """A conflict may be with this process's own write, whose response was lost."""
        entry = await self._session.store_get(key=self._key)
        if entry["version"] != self._version and (entry["value"] or {}).get("owner") != self._owner:
            what = "Another watcher has taken over" if entry["value"] else "Another client has deleted"
            raise KernelError("conflict", f"{what} the session {self._session.id!r}, so watching has stopped.")
        self._version = entry["version"]
