"""Reads and writes entries. An unfinished entry is kept in memory, so that a streamed delta needs no write."""

from typing import Any

from agentkernel_cli.clients.a2a.hub.changes import Changes
from agentkernel_cli.clients.a2a.hub.entries import Entry
from agentkernel_cli.clients.a2a.hub.store import Store
from agentkernel_cli.clients.a2a.hub.views import entry_view, search_text
from agentkernel_client import KernelError


class Conversations:
    def __init__(self, store: Store, changes: Changes) -> None:
        self.store, self.changes = store, changes
        self.open = {entry.id: entry for entry in store.open_entries()}

    def save(self, entry: Entry) -> None:
        self.show(entry)
        self.store.save(entry, search_text(entry))
        if entry.is_open:
            self.open[entry.id] = entry
        else:
            self.open.pop(entry.id, None)

    def show(self, entry: Entry) -> None:
        """Tells the pages of a change, without storing it."""
        entry.revision = self.changes.note()

    def entry(self, tenant: str, entry_id: int) -> Entry:
        entry = self.open.get(entry_id) or self.store.entry(tenant, entry_id)
        if entry is None or entry.tenant != tenant:
            raise KernelError("not_found", "There is no such message; its conversation may have been deleted.")
        return entry

    def open_in(self, conversation_id: str) -> list[Entry]:
        found = [entry for entry in self.open.values() if entry.conversation_id == conversation_id]
        return sorted(found, key=lambda entry: entry.id)

    def require(self, tenant: str, conversation_id: str) -> None:
        if self.store.title_of(tenant, conversation_id) is None:
            raise KernelError("not_found", "There is no such conversation; start a new one.")

    def summaries(self, tenant: str, search: str, limit: int) -> list[dict[str, str]]:
        states = {entry.conversation_id: "working" for entry in self.open.values()}
        states |= {entry.conversation_id: entry.state for entry in self.open.values() if entry.is_waiting}
        return [
            each | {"state": states.get(each["id"], "")} for each in self.store.conversations(tenant, search, limit)
        ]

    def view(self, tenant: str, conversation_id: str, since: int) -> dict[str, Any] | None:
        if (title := self.store.title_of(tenant, conversation_id)) is None:
            return None
        entries = {
            each.id: each for each in [*self.store.entries(conversation_id, since), *self.open_in(conversation_id)]
        }
        changed = [entry_view(entry) for _, entry in sorted(entries.items()) if entry.revision > since]
        return {"title": title, "entries": changed}
