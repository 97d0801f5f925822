"""Reads a folder's events, finds the runs that they leave unfinished, and numbers the events for this kernel."""

from collections.abc import Iterable, Iterator

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.core.state.run import Run
from agentkernel_server.importer.jsonl import InvalidRecord, error_location
from agentkernel_server.importer.records import EventRecord
from agentkernel_server.importer.split import Record
from agentkernel_server.model.messages import tool_result
from agentkernel_server.store.event_codec import RUN_ENDS, EventContext, envelope
from agentkernel_server.store.repeats import has_run_metadata, run_metadata_distance
from agentkernel_server.store.rows import EventRow, SessionRow
from agentkernel_server.util.timestamps import timestamp

_RUN_STARTS = ("run.queued", "run.started")


class EventLog:
    def __init__(self, lines: Iterable[Record], *, is_rust: bool) -> None:
        self.open_runs: dict[str, Run] = {}
        self.results: dict[str, Block] = {}
        """The tool results that arrived during the last step, by call id."""
        self._events: list[EventRecord] = []
        self._run_metadata: dict[int, Json] = {}
        """By the number of the event that stores it."""
        self._last_seq = 0
        for location, line in lines:
            with error_location(location):
                event = EventRecord.model_validate(line)
                if is_rust:
                    # The Rust server may omit the number, or count from 1 again after a restart.
                    event.event_seq = max(event.event_seq, self._last_seq + 1)
                self._add(event)

    def _add(self, event: EventRecord) -> None:
        if event.event_seq <= self._last_seq:
            raise InvalidRecord("event_seq is not above the line before; remove the line, or the whole file.")
        payload = event.payload
        if event.lengths:
            text = payload.get("delta")
            if not isinstance(text, str) or len(text) != sum(event.lengths) or len(payload) < 2:
                raise InvalidRecord("lengths does not add up to the delta's length; remove lengths, or the line.")
        self._events.append(event)
        self._last_seq = event.event_seq + max(len(event.lengths) - 1, 0)
        if isinstance(metadata := payload.get("run_metadata"), dict):
            self._run_metadata[event.event_seq] = metadata
            if has_run_metadata(event.event_type, payload) and (run := self.open_runs.get(event.run_id)):
                run.metadata = self._run_metadata.get(event.event_seq - run_metadata_distance(payload), {})
        if event.event_type in _RUN_STARTS and event.run_id:
            run = self.open_runs.setdefault(event.run_id, Run(event.run_id, event.timestamp, event.trace_id))
            if isinstance(account := payload.get("account"), str):
                run.account, run.has_own_account = account, True
        elif event.event_type in RUN_ENDS:
            self.open_runs.pop(event.run_id, None)
        elif event.event_type == "model.step":
            self.results.clear()
        elif event.event_type == "tool.call.result":
            call_id, result = payload.get("call_id"), payload.get("result")
            if isinstance(call_id, str) and isinstance(result, str):
                self.results[call_id] = tool_result(call_id, result, is_error=bool(payload.get("is_error")))

    def context_updates(self) -> Iterator[Json]:
        return (event.payload for event in self._events if event.event_type == "context.updated")

    def rows(self, row: SessionRow) -> Iterator[EventRow]:
        """Events keep their numbers, unless a deleted session with the same id used them. Then all are shifted up."""
        shift = max(row.last_seq + 1 - self._events[0].event_seq, 0) if self._events else 0
        for event in self._events:
            context = EventContext.of(row.session_key, row.session_id, event.run_id, event.trace_id)
            first_seq = event.event_seq + shift
            record = envelope(context, event.event_type, first_seq, timestamp(event.timestamp), event.payload)
            if not shift and event.session_id == row.session_id:
                record["id"] = event.id
            if len(event.lengths) > 1:
                record["lengths"] = event.lengths
            yield EventRow(first_seq + max(len(event.lengths) - 1, 0), first_seq, orjson.dumps(record))
