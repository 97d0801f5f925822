"""Reads a folder's records, and groups them by session.

The Rust server names a folder after its session's id, with `_` for each character that is not plain ASCII. So several
sessions can share a folder. Their lines are mixed in the logs, and each JSON file belongs to its last writer.
"""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from agentkernel_protocol.base import Json, Params
from agentkernel_server.errors import SetupError
from agentkernel_server.importer.jsonl import Lines, error_location, read_object
from agentkernel_server.importer.records import OptionalId, Summary, Time
from agentkernel_server.store.session_files.mirror import EVENTS, FORMAT_VERSION, MESSAGES, SUMMARY

CONTEXT, SEEDS = "context_state.json", "seeds.jsonl"

Record = tuple[str, Json]
"""The file and line, for error messages, and the content."""


@dataclass(slots=True)
class SessionRecords:
    path: Path
    summary: Summary
    is_rust: bool
    by_file: dict[str, list[Record]]
    torn: list[Lines]
    """The logs whose last line was cut short."""
    notes: list[str] = field(default_factory=list)

    def of(self, file_name: str) -> list[Record]:
        return self.by_file.get(file_name, [])


class _WithSessionId(Params):
    session_id: OptionalId = ""


class _WithTime(Params):
    created_at: Time | None = None
    timestamp: Time | None = None


def read_summary(folder: Path) -> tuple[Summary, bool]:
    """Returns the content of `session.json`, and whether the Rust server wrote the file."""
    path = folder / SUMMARY
    record = read_object(path)
    version = record.get("format_version")
    if version not in (None, FORMAT_VERSION):
        raise SetupError(f"{path}: this AgentKernel reads format_version {FORMAT_VERSION} only; upgrade AgentKernel.")
    with error_location(path):
        return Summary.model_validate(record), version is None


def read_sessions(path: Path, summary: Summary, *, is_rust: bool) -> list[SessionRecords]:
    """The session of `summary` comes first."""
    if not is_rust and not (path / MESSAGES).exists():
        raise SetupError(f"{path / MESSAGES} is missing; copy the whole folder, or add an empty file.")
    logs = [Lines(path / name) for name in ((MESSAGES, EVENTS, SEEDS) if is_rust else (MESSAGES, EVENTS))]
    by_file = {log.path.name: list(log) for log in logs}
    torn = [log for log in logs if log.torn_line]
    if is_rust and (path / CONTEXT).exists():
        by_file[CONTEXT] = [(str(path / CONTEXT), read_object(path / CONTEXT))]
    groups = _by_session(by_file, summary.session_id) if is_rust else {}
    if not is_rust or _was_renamed(summary.session_id, list(groups)):
        return [SessionRecords(path, summary, is_rust, by_file, torn)]
    sessions = [SessionRecords(path, summary, is_rust, groups.pop(summary.session_id, {}), torn)]
    for session_id, group in groups.items():
        note = (
            f"{path}: {session_id!r} shared this folder, and {SUMMARY} is that of {summary.session_id!r}; "
            f"set the provider, the system prompt and the tools of {session_id!r} again."
        )
        minimal = _minimal_summary(session_id, group, summary)
        sessions.append(SessionRecords(path, minimal, is_rust, group, torn, [note]))
    return sessions


def _by_session(by_file: dict[str, list[Record]], default_id: str) -> dict[str, dict[str, list[Record]]]:
    groups: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for name, records in by_file.items():
        for location, record in records:
            with error_location(location):
                session_id = _WithSessionId.model_validate(record).session_id
            groups[session_id or default_id][name].append((location, record))
    return groups


def _was_renamed(session_id: str, ids_in_records: list[str]) -> bool:
    """Detects an edited id in `session.json`: all records have one other id, which cannot share this folder."""
    return len(ids_in_records) == 1 and _rust_folder_key(ids_in_records[0]) != _rust_folder_key(session_id)


def _rust_folder_key(session_id: str) -> str:
    """Returns the same key for any ids that may share a folder, also on a case-insensitive file system."""
    return re.sub(r"[^A-Za-z0-9]", "_", session_id).lower()


def _minimal_summary(session_id: str, by_file: dict[str, list[Record]], other: Summary) -> Summary:
    """Returns a summary without the other session's prompt, tools, status or provider key, which must not leak."""
    times = []
    for location, record in itertools.chain.from_iterable(by_file.values()):
        with error_location(location):
            timed = _WithTime.model_validate(record)
        times += [time for time in (timed.created_at, timed.timestamp) if time is not None]
    times = times or [other.created_at]
    return Summary.model_construct(
        session_id=session_id, title=session_id, created_at=min(times), updated_at=max(times)
    )
