"""One change of a session: the rows to commit, and what to publish once they are committed. It does no I/O."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial

import orjson

from agentkernel_protocol.approvals import ApprovalStatus
from agentkernel_protocol.base import Json
from agentkernel_server.context.tokens import estimate_message
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.model.messages import Block, Message, Speaker, Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.runtime.events.bus import Client
from agentkernel_server.runtime.observer import Emitted
from agentkernel_server.runtime.services import Services
from agentkernel_server.store.event_codec import MAX_REPEATED_BYTES, EventContext, SharedFrame, envelope
from agentkernel_server.store.repeats import RepeatEncoder
from agentkernel_server.store.rows import SAME_AS_RUN, EventRow
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.util.clock import now_ms, timestamp
from agentkernel_server.util.ids import new_id

_SUMMARY_LENGTH = 120
_MAX_ITEMS_WRITTEN_AT_ONCE = 32


@dataclass(frozen=True, slots=True)
class StartModelCall:
    """A model call that is to start once the change is committed."""

    origin: EventContext
    config: ProviderConfig
    request: ModelRequest
    plain_estimate: int


class Change:
    def __init__(
        self,
        state: SessionState,
        services: Services,
        seq: int = 0,
        spans: Iterable[EventRow] = (),
        partial_text: str = "",
    ) -> None:
        self.state = state
        self.services = services
        self.model_input = ModelInput(state, services)
        self.address = state.row.address
        self.now = now_ms()
        self.time = timestamp(self.now)
        self.seq = seq
        self.partial_text = partial_text
        """What has been streamed of the model call in progress."""
        self.transaction = SessionTransaction(state.row)
        self.output: list[bytes | Run | Callable[[], None]] = []
        """In order: events to publish, runs whose waiters are to be answered, and other effects."""
        self.undo: list[Callable[[], None]] = []
        self.events: list[Emitted] = []
        self.spent: list[tuple[Run, str, Usage]] = []
        """By model, the usage that this change adds to a run. It and `events` are for the observer."""
        self.model_call: StartModelCall | None = None
        self.outage_ms = 0
        """When this session was last unable to take executors' results."""
        self.calls_builtins = False
        self.concerns_parent = False
        """Whether a parent agent may be waiting for what has changed."""
        self._runs: dict[str, Run] = {}
        self._calls: dict[str, Call] = {}
        for span in spans:
            self.transaction.append_event(span)

    def create_session(self) -> None:
        state = self.state
        state.row.created_ms = self.now
        state.context_id = state.context_id or new_id("ctx")
        self.save_settings()
        self.save_context()
        forked_from = state.settings.forked_from
        payload = {"session_id": state.session_id, "auto_created": not forked_from}
        self.emit("session.created", payload | ({"forked_from": forked_from} if forked_from else {}))

    def origin(self, run: Run | None) -> EventContext:
        row = self.state.row
        return EventContext.of(row.session_key, row.session_id, *((run.run_id, run.trace_id) if run else ()))

    def emit(self, event_type: str, payload: Json, run: Run | None = None, subject: object = None) -> None:
        frame = orjson.dumps(self._next_event(event_type, payload, run, subject))
        self.transaction.append_event(EventRow(self.seq, self.seq, frame))
        self.output.append(frame)

    def emit_for_call(self, event_type: str, payload: Json, executors: Collection[Client] = ()) -> bytes | SharedFrame:
        """For an event that may repeat large values, or that must also reach executors. Returns its frame."""
        stored, frame = self.repeats.encode(self._next_event(event_type, payload, self.state.active))
        if self.services.database.has_format_1_nodes:
            stored = bytes(frame)
        self.transaction.append_event(EventRow(self.seq, self.seq, stored))
        self.then(partial(self.services.bus.publish_with_executor, self.address, frame, executors))
        return frame

    @property
    def repeats(self) -> RepeatEncoder:
        encoder: RepeatEncoder = self.state.derived.setdefault("repeats", RepeatEncoder())
        return encoder

    def then(self, effect: Callable[[], None]) -> None:
        """After the commit, and after the events so far."""
        self.output.append(effect)

    def _next_event(self, event_type: str, payload: Json, run: Run | None, subject: object = None) -> Json:
        self.seq += 1
        self.events.append(Emitted(event_type, payload, run, subject))
        return envelope(self.origin(run), event_type, self.seq, self.time, payload)

    def append(
        self,
        role: Speaker,
        content: list[Block],
        run: Run | None,
        *,
        message_id: str = "",
        metadata: Json | None = None,
        replay: Json | None = None,
    ) -> Message:
        row = self.state.row
        message = Message(role, content, message_id or new_id("msg"), run.run_id if run else "")
        message.token_estimate = estimate_message(content)
        message.created_at = self.time
        message.metadata, message.replay = metadata or {}, replay or {}
        message.position = row.message_count + 1
        # Nothing enters history between a step's calls and its results.
        message.group = message.position - bool(message.result_ids)
        self.transaction.append_message(message)
        self.state.visible.append(message)
        note_last_message(row.figures, message)
        row.updated_ms = self.now
        return message

    def save_run(self, run: Run) -> None:
        self._runs[run.run_id] = run

    def save_call(self, call: Call) -> None:
        self._calls[call.call_id] = call

    def set_approval(self, approval: Approval, status: ApprovalStatus) -> None:
        approval.status = status
        self.state.approvals[approval.approval_id] = approval
        if not approval.is_open:
            del self.state.approvals[approval.approval_id]
        is_large = len(orjson.dumps(approval.run_metadata)) > MAX_REPEATED_BYTES
        stored = approval
        if is_large and not self.services.database.has_format_1_nodes:
            stored = replace(approval, run_metadata=SAME_AS_RUN)
        self.transaction.put_approval(approval.approval_id, status, stored, is_open=approval.is_open)
        self.emit_for_call("approval.updated", approval.wire(self.state.session_id))
        self.concerns_parent = True

    def save_copied_parts(self) -> None:
        """For a new session that starts with another's title and tools."""
        state = self.state
        self.transaction.put_search_terms(state.settings.title, state.settings.metadata)
        for name, tool in state.tools.items():
            self.transaction.put_tool(name, tool.stored())

    def save_settings(self) -> None:
        database = self.services.database
        self.state.put_settings(self.transaction, database.vault, mask=not database.has_format_1_nodes)
        self.touch()

    def save_context(self) -> None:
        self.transaction.put_document("context", self.state.context_document())
        rules = self.state.rules
        self._touch_list(len(rules.excluded) + len(rules.muted) + len(self.state.seeds))

    def touch(self) -> None:
        """Marks the session as changed in a way that `session.json` shows."""
        self.state.row.updated_ms = self.now
        self.transaction.rewrites_summary = True

    def touch_tools(self) -> None:
        self._touch_list(len(self.state.tools))

    def _touch_list(self, length: int) -> None:
        """Writing a long list to `session.json` again for each new item would cost the square of its length."""
        if length <= _MAX_ITEMS_WRITTEN_AT_ONCE:
            self.touch()
        else:
            self.state.row.updated_ms = self.now
            self.transaction.outdates_summary = True

    def write_rows(self) -> bool:
        """Adds what has been saved to the transaction, and says whether there is anything to commit."""
        transaction = self.transaction
        for run in self._runs.values():
            self.concerns_parent |= run.finished
            if run.budget_run_id:
                self.state.budgets[run.budget_run_id].note(run)
        if budgets := self.state.budgets:
            self.state.budgets = {each: budgets[each] for run in self.state.runs if (each := run.budget_run_id)}
        if not transaction.erases:
            for run in self._runs.values():
                transaction.put_run(run.run_id, run, finished=run.finished, budget_run_id=run.budget_run_id or None)
            for call in self._calls.values():
                transaction.put_call(call.call_id, call)
        return bool(transaction.statements)


def note_last_message(figures: Json, message: Message) -> None:
    figures["last_message_id"] = message.message_id
    if not message.result_ids and (text := message.text):
        figures["summary"] = text[:_SUMMARY_LENGTH]
