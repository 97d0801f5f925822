"""Finds the approval gates of a child agent's ancestors. They bind the child, but its own folder may not have them."""

from pathlib import Path

from agentkernel_protocol.base import Json
from agentkernel_server.errors import SetupError
from agentkernel_server.importer.jsonl import error_location
from agentkernel_server.importer.records import GateRecord, ParentLinkRecord, Summary
from agentkernel_server.importer.split import SessionRecords, read_summary
from agentkernel_server.store.base import Store
from agentkernel_server.store.queries import Queries, policies
from agentkernel_server.store.rows import GATE_DOCUMENT, SessionRef
from agentkernel_server.store.session_files.mirror import SUMMARY
from agentkernel_server.store.session_files.paths import folder_name, folder_of


async def gates_of_ancestors(database: Store, tenant: str, records: SessionRecords) -> list[GateRecord]:
    """Reads them from an export, else from the ancestors' folders, else from the database."""
    summary, seen = records.summary, {records.summary.session_id}
    found: list[Json] = []
    with error_location(records.path / SUMMARY, "settings.agent"):
        while summary.ancestor_gates is None and (parent_id := _parent_id(summary)) and parent_id not in seen:
            seen.add(parent_id)
            address = SessionRef(tenant, parent_id)
            if parent := _summary_on_disk(address, records.path, database.data_dir):
                summary = parent
                found += [*parent.tools, *(gate.model_dump() for gate in parent.gates)]
                continue
            if (stored := await _stored_policies(database, address)) is None:
                records.notes.append(
                    f"{records.path} is a child agent, and its ancestor {parent_id!r} is neither beside it nor in this "
                    "kernel; register any approval gates that the ancestor got after the spawn."
                )
            found += stored or ()
            break
        gates = [GateRecord.model_validate(each) for each in found if each.get("approval", "never") != "never"]
    return gates + (summary.ancestor_gates or [])


def _parent_id(summary: Summary) -> str:
    return ParentLinkRecord.model_validate(summary.settings.get("agent") or {}).parent_session_id


def _summary_on_disk(address: SessionRef, child_folder: Path, data_dir: Path | None) -> Summary | None:
    folders = [child_folder.resolve().parent / folder_name(address.session_id)]
    if data_dir and child_folder.resolve().is_relative_to(data_dir.resolve()):
        folders.append(data_dir / folder_of(address))  # An interrupted import has moved the child to `imported/`.
    for folder in folders:
        try:
            summary, _ = read_summary(folder)
        except (SetupError, OSError):
            continue
        if summary.session_id == address.session_id:
            return summary
    return None


async def _stored_policies(database: Store, address: SessionRef) -> list[Json] | None:
    stored = await Queries(database).session(address)
    if not stored.row.epoch:
        return None
    kept = [body for name, body in stored.documents.items() if name.startswith(GATE_DOCUMENT)]
    return [*stored.tools, *kept, *await policies.of_ancestors(database, stored.row.session_key, None)]
