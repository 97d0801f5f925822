"""One change of a session. It collects the rows to commit, the events, and the effects that follow the commit."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.approvals import ApprovalStatus
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.seeds import count_at_end
from agentkernel_server.context.tokens import estimate_message
from agentkernel_server.core import effects
from agentkernel_server.core.environment import Environment
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.approval import Approval
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.model.messages import Message, Speaker
from agentkernel_server.model.stored import to_format_1, to_stored
from agentkernel_server.providers.types import Attempt
from agentkernel_server.store.event_codec import MAX_REPEATED_BYTES, RUN_ENDS, EventContext, envelope
from agentkernel_server.store.rows import SAME_AS_RUN, EventRow
from agentkernel_server.store.transaction import SessionTransaction
from agentkernel_server.store.usage.statements import UsageRecord
from agentkernel_server.util import large_json
from agentkernel_server.util.timestamps import timestamp

_MAX_ITEMS_WRITTEN_AT_ONCE = 32
_MAX_CALLS_IN_STEP = 10_000
_FEED_FIELDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*RUN_ENDS, "run.paused"), ()),
    "approval.updated": ("call_id", "approval_id", "status"),
    "tool.call.detached": ("call_id",),
}
"""The events that enter the tenant's feed, and the fields that their items get."""


class Emitted(NamedTuple):
    """An event of a change, for logs, metrics and spans. Deltas are not part of any change."""

    event_type: str
    payload: Json
    run: Run | None
    subject: object
    """The call, message or retry that the event is about. It has details that the payload lacks."""


class Change:
    """Changes the state in place. If the commit fails, the state must be discarded and loaded again."""

    def __init__(
        self, state: SessionState, env: Environment, now: int, seq: int = 0, partial_text: str = "", outage_ms: int = 0
    ) -> None:
        self.state = state
        self.env = env
        self.now = now
        self.time = timestamp(now)
        self.seq = seq
        """The number of the session's last event."""
        self.partial_text = partial_text
        """The text that the model call in progress has streamed so far."""
        self.outage_ms = outage_ms
        """When this session was last unable to take executors' results, or 0."""
        self.reports_applied_ms = 0
        """All the executors' reports that reached the kernel before this time have been applied."""
        self.needs_reports = False
        """Set if a timeout is due, but waits for `reports_applied_ms` to reach its deadline."""
        self.address = state.row.address
        self.model_input = ModelInput(state, env)
        self.transaction = SessionTransaction(state.row)
        self.events: list[Emitted] = []
        self.effects: list[effects.Effect] = []
        self.attempts: list[tuple[UsageRecord, Attempt]] = []
        """The requests whose end this change records. `usage` also has those that were lost."""
        self.usage: list[UsageRecord] = []
        self.releases_reservation = False
        self.must_commit = False
        """Set if the session's row has a change that cannot wait for the next commit."""
        self.shared_snapshots: set[str] = set()
        """The digests of the snapshots that this change stores for no session."""
        self._seeds_before = state.seeds
        self._runs: dict[str, Run] = {}
        self._calls: dict[str, Call] = {}
        self.only_saves_calls = False
        """Set by `write_rows`, as for a claim. Such a change leaves the view as it was."""

    # Events and effects

    def emit(self, event: events.Event, run: Run | None = None, subject: object = None) -> None:
        frame = large_json.dumps(self._next_event(event, run, subject))
        self.transaction.append_event(EventRow(self.seq, self.seq, frame))
        self.effects.append(effects.Publish(frame))

    def emit_for_call(self, event: events.Event, executors: Collection[effects.Executor] = ()) -> int:
        """Emits an event that may repeat large values, or that executors must get. Returns the frame's size."""
        stored, frame = self.state.repeats.encode(self._next_event(event, self.state.active))
        if self.env.has_format_1_nodes:
            stored = bytes(frame)
        self.transaction.append_event(EventRow(self.seq, self.seq, stored))
        self.effects.append(effects.PublishToExecutors(frame, executors))
        return len(frame)

    def _next_event(self, event: events.Event, run: Run | None, subject: object = None) -> Json:
        name, payload = event
        self.seq += 1
        self.events.append(Emitted(name, payload, run, subject))
        if name in _FEED_FIELDS:
            ids = {each: payload[each] for each in _FEED_FIELDS[name]}
            self.transaction.add_to_feed(self.now, {"type": name, "run_id": run and run.run_id, **ids})
        return envelope(self.origin(run), name, self.seq, self.time, payload)

    def origin(self, run: Run | None) -> EventContext:
        row = self.state.row
        return EventContext.of(row.session_key, row.session_id, *((run.run_id, run.trace_id) if run else ()))

    def assign(self, assignment: effects.Assignment) -> None:
        self.env.executors.assign(self.address, assignment)
        if isinstance(assignment, effects.DeliverCall):
            self.effects.append(assignment)

    def then(self, function: Callable[[], None]) -> None:
        """Calls the function after the commit, and after the events so far have been published."""
        self.effects.append(effects.Callback(function))

    @property
    def model_call(self) -> effects.StartModelCall | None:
        return next((each for each in reversed(self.effects) if type(each) is effects.StartModelCall), None)

    # Rows

    def create_session(self) -> None:
        state = self.state
        state.row.created_ms = self.now
        state.context_id = state.context_id or self.env.new_id("ctx")
        self.save_settings()
        self.save_context()
        forked_from = state.settings.forked_from
        payload: events.SessionCreated = {"session_id": state.session_id, "auto_created": not forked_from}
        if forked_from:
            payload["forked_from"] = forked_from
        self.emit(events.SESSION_CREATED(payload))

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
        """Adds a message to history."""
        row = self.state.row
        message = Message(role, content, message_id or self.env.new_id("msg"), run.run_id if run else "")
        message.token_estimate = estimate_message(content)
        message.created_at = self.time
        message.metadata, message.replay = metadata or {}, replay or {}
        message.position = row.message_count + 1
        # A step's results always come directly after its calls.
        message.group = message.position - bool(message.result_ids)
        self.transaction.append_message(message)
        self.state.visible.append(message)
        row.stats.note_message(message)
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
        stored = approval
        if len(orjson.dumps(approval.run_metadata)) > MAX_REPEATED_BYTES and not self.env.has_format_1_nodes:
            stored = replace(approval, run_metadata=SAME_AS_RUN)
        self.transaction.put_approval(approval.approval_id, status, self._stored(stored), is_open=approval.is_open)
        self.emit_for_call(events.APPROVAL_UPDATED(approval.wire(self.state.session_id)))
        self.effects.append(effects.WakeParent())

    def save_copied_parts(self) -> None:
        """Stores the title, tools and approval policies that a new session has copied from another."""
        state = self.state
        state.put_search_terms(self.transaction)
        for name, tool in state.tools.items():
            self.transaction.put_tool(name, tool.stored())
        for name, policy in state.kept_policies.items():
            self.transaction.put_gate(name, policy.stored(name))

    def save_settings(self) -> None:
        self.state.cache.pop("effective", None)
        self.state.put_settings(self.transaction, self.env.vault, for_format_1=self.env.has_format_1_nodes)
        self.touch()

    def save_context(self) -> None:
        state = self.state
        if count_at_end(state.seeds) < count_at_end(self._seeds_before):
            # The reply of a model call that is in progress will hold the removed seed too.
            is_calling = state.active is not None and state.active.phase == "model"
            state.row.stats.tails_removed_through = state.row.message_count + is_calling
        self.transaction.put_document("context", self.state.context_document())
        rules = self.state.rules
        self.touch(len(rules.excluded) + len(rules.muted) + len(self.state.seeds))

    def touch(self, list_length: int = 0) -> None:
        """Marks `session.json` as changed. Give `list_length` if the change is to one item of a list in that file."""
        self.state.row.updated_ms = self.now
        if list_length <= _MAX_ITEMS_WRITTEN_AT_ONCE:
            self.transaction.rewrites_summary = True
        else:
            # Writing a long list again for each new item would take quadratic time, so the file is written later.
            self.transaction.outdates_summary = True

    def write_rows(self) -> bool:
        """Adds the saved runs and calls to the transaction. Returns whether there is anything to commit."""
        transaction = self.transaction
        self.only_saves_calls = bool(self._calls) and not (self._runs or transaction.statements)
        for run in self._runs.values():
            if run.budget_run_id:
                self.state.budgets[run.budget_run_id].note(run)
        if budgets := self.state.budgets:
            self.state.budgets = {each: budgets[each] for run in self.state.runs if (each := run.budget_run_id)}
        if not transaction.erases:
            for run in self._runs.values():
                budget_run_id = run.budget_run_id or None
                transaction.put_run(run.run_id, self._stored(run), finished=run.finished, budget_run_id=budget_run_id)
            for call in self._calls.values():
                open_as = None
                if call.state != "settled":
                    open_as = call.state, call.created_ms * _MAX_CALLS_IN_STEP + self.state.place_in_step(call)
                transaction.put_call(call.call_id, self._stored(call), open_as=open_as)
        return self.must_commit or bool(transaction.statements)

    def _stored(self, value: Run | Call | Approval) -> object:
        return to_format_1(value) if self.env.has_format_1_nodes else to_stored(value)
