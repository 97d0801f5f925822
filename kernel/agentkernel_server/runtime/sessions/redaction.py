"""Redacting a message: finds every record of the session that repeats it."""

from collections.abc import Callable

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_server.context.seeds import SUMMARY, has_summary
from agentkernel_server.core import context_edits
from agentkernel_server.core.change import Change
from agentkernel_server.core.redaction import NOTE, Redaction, blank_delta
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.runtime.sessions.long_histories import visible_history_of
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.rewrites import Rewrites
from agentkernel_server.store.rows import EventRow

_DELTAS = ("model.delta", "tool.input.delta")

_Event = tuple[EventRow, Json]


async def prepare(session: Session, message_id: str) -> tuple[Callable[[Change], None], bool]:
    """Returns a function that redacts in one change, and whether that drops the summary. Hold the session lock."""
    state, history = session.state, History(session)
    if state.runs or session.model_calls.summaries:
        message = (
            "The session has an unfinished run or summary, which may repeat the message; wait for it or cancel it."
        )
        raise KernelError("session_busy", message, retryable=True)
    old, rules = await history.find(message_id), state.rules
    # An application may also hide the messages that its summary covers with an exclusion.
    drops_summary = has_summary(state.seeds) and (rules.summarises(old.position) or rules.hides(old))
    if drops_summary:
        rules = rules.without_summary(old.position)
    kept = set() if drops_summary else {seed.content for seed in state.seeds if seed.kind == SUMMARY}
    redaction, rewrites = Redaction(old, kept), Rewrites(session.services.database, state.row.session_key)
    new = redaction.redacted_message()
    await rewrites.message(new)
    await _rewrite_events(session, redaction, rewrites)
    await _rewrite_records(redaction, rewrites)
    rules = rules.without_shortening(old.result_ids)
    loaded = (await history.visible(rules)).messages
    visible = await visible_history_of((new if each.position == old.position else each for each in loaded), rules)

    def apply(change: Change) -> None:
        rewrites.add_to(change.transaction)
        for approval in list(state.approvals.values()):
            if approval.call_id in redaction.input_ids:  # It must not run with input that nobody asked for.
                approval.input, approval.requested_input, approval.reason = {}, None, ""
                change.set_approval(approval, "cancelled")
            elif approval.reason and redaction.approval({**approval.wire(state.session_id)}):
                approval.reason = NOTE
        stats = state.row.stats
        if stats.summary and old.text.startswith(stats.summary):
            stats.summary = NOTE
        if state.settings.agent and old.position == 1:  # A child's title is the start of its task.
            state.settings.title = ""
            change.save_settings()
            state.put_search_terms(change.transaction)
        if drops_summary:
            context_edits.clear_seeds(change, SUMMARY)
        context_edits.set_visible(change, visible, "redact")
        if drops_summary:
            change.transaction.drop_context_version(state.context_version - 1)
        change.emit(events.MESSAGE_REDACTED({"message_id": message_id}))

    return apply, drops_summary


async def _rewrite_events(session: Session, redaction: Redaction, rewrites: Rewrites) -> None:
    message, row = redaction.message, session.state.row
    own: list[_Event] = []  # With any deltas that a retry voided.
    since_last_step: list[_Event] = []
    # The deltas at a run's end are those of its partial message, or else of no message that could be redacted.
    removes_last = message.role == "assistant"
    async for stored in session.services.queries.events(row.session_key, 0, row.last_seq):
        event = orjson.loads(stored.body)
        kind, payload = event["event_type"], event["payload"]
        if message.run_id and event["run_id"] == message.run_id:
            if kind in _DELTAS:
                since_last_step.append((stored, event))
            elif kind == "model.step":
                own += since_last_step if payload.get("message_id") == message.message_id else ()
                since_last_step = []
            elif kind in ("run.failed", "run.cancelled"):
                removes_last = not payload.get("preserved") or bool(message.metadata.get("interrupted"))
        if redaction.event(event):
            rewrites.event(stored, event)
    is_reply_without_step = message.role == "assistant" and not own
    for deltas, is_own in ((own, True), (since_last_step if removes_last else [], is_reply_without_step)):
        texts = [event for _, event in deltas if event["payload"].get("event_type") == "text"]
        for stored, event in deltas:
            blank_delta(event, has_note=is_own and bool(texts) and event is texts[-1])
            rewrites.event(stored, event)


async def _rewrite_records(redaction: Redaction, rewrites: Rewrites) -> None:
    run_id = redaction.message.run_id
    paused: set[str] = set()

    def step(record: Json) -> bool:
        digest = record.get("paused")
        changed = redaction.step(record)
        paused.update([digest] if digest and "paused" not in record else ())
        return changed

    await rewrites.edit("runs", redaction.run, "(run_id = ? OR instr(body, ?) > 0)", run_id, b'"failure":{')
    await rewrites.edit("steps", step, "run_id = ?", run_id)
    await rewrites.edit("steps", redaction.other_step, "run_id != ? AND instr(body, ?) > 0", run_id, b'"error":')
    for digest in paused:
        rewrites.delete_row("snapshots", digest)
    for call_id in redaction.input_ids | redaction.result_ids:
        await rewrites.edit("calls", redaction.call, "call_id = ?", call_id)
    await rewrites.edit("approvals", redaction.approval, "true")
    summary = SUMMARY.encode()
    await rewrites.edit("receipts", redaction.receipt, "instr(body, ?) + instr(body, ?) > 0", summary, b"approval_id")
    await rewrites.edit("snapshots", redaction.seed, "is_secret = 0 AND instr(body, ?) > 0", summary)
    await rewrites.delete(
        "context_versions", lambda context: any(map(redaction.covers, context["seeds"])), "instr(body, ?) > 0", summary
    )
