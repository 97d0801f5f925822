"""Redacting a message: finds every record of the session that repeats it."""

from collections.abc import Callable

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import ToolUseBlock
from agentkernel_server.context.seeds import PIN_PREFIX, SUMMARY, has_summary
from agentkernel_server.core.change import Change
from agentkernel_server.core.redaction import NOTE, Redaction, blank_delta
from agentkernel_server.core.view import context_edits
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.runtime.sessions import child_agents
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.runtime.sessions.long_histories import visible_history_of
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.background import schedules
from agentkernel_server.store.background.schedules import Schedule
from agentkernel_server.store.queries import records
from agentkernel_server.store.rewrites import Rewrites
from agentkernel_server.store.rows import EventRow

_DELTAS = ("model.delta", "tool.input.delta")
_DELEGATING_TOOLS = ("agent_spawn", "agent_send")

_Event = tuple[EventRow, Json]


async def prepare(session: Session, message_id: str) -> tuple[Callable[[Change], None], bool]:
    """Returns a function that redacts in one change, and whether that drops the summary. Hold the session lock.

    Copies in child agents are redacted first, since the change removes the calls that identify them.
    """
    state, history = session.state, History(session)
    _check_is_idle(session, "The session")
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

    schedule = await _schedule_of(session, old)
    await _redact_in_children(session, old)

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
        pins = [seed for seed in state.seeds if seed.content in redaction.pins]
        for pin in pins:
            context_edits.delete_seed(change, pin.seed_id)
        if schedule is not None:
            schedules.replace_message(change.transaction, schedule, NOTE, change.now)
        context_edits.set_visible(change, visible, "redact")
        if drops_summary or pins:
            change.transaction.drop_context_version(state.context_version - 1)
        change.emit(events.MESSAGE_REDACTED({"message_id": message_id}))

    return apply, drops_summary


async def _schedule_of(session: Session, message: Message) -> Schedule | None:
    """Returns the schedule that sent the message, if it still has that text."""
    if not isinstance(name := message.metadata.get("schedule"), str):
        return None
    if (schedule := await schedules.find(session.services.database, session.address.tenant, name)) is None:
        return None
    # A hook may have changed the text as it was sent.
    has_ended_with_it = schedule.due_ms is None and schedule.last_run_id == message.run_id
    return schedule if has_ended_with_it or schedule.fields["message"] == message.text else None


async def _redact_in_children(parent: Session, message: Message) -> None:
    calls = [each for each in message.content if each["type"] == "tool_use" and each["name"] in _DELEGATING_TOOLS]
    child_ids = await child_agents.child_ids(parent) if calls else []
    for call in calls:
        is_spawn = call["name"] == "agent_spawn"
        child_id = child_agents.spawned_id(parent, call["id"]) if is_spawn else str(call["input"].get("agent_id"))
        if child_id not in child_ids:
            continue
        child = child_agents.child_of(parent, child_id)
        async with child.lock():
            _check_is_idle(child, "A child agent")
            if is_spawn and (prompt := call["input"].get("system_prompt")):
                await _redact_prompt(child, {prompt, await _first_prompt(child) or prompt})
            for copy in [await History(child).at(1)] if is_spawn else await _sent_by(call, child):
                if copy is not None:
                    apply, _ = await prepare(child, copy.message_id)
                    async with child.change() as change:
                        apply(change)


async def _first_prompt(child: Session) -> str | None:
    """A hook may have changed the prompt that the parent wrote, and a client may have replaced it since."""
    database, key, task = child.services.database, child.state.row.session_key, await History(child).at(1)
    if (step := task and task.run_id and await records.step(database, key, task.run_id, 1, None)) and "setup" in step:
        [setup] = (await records.snapshots(database, key, [step["setup"]])).values()
        [prompt] = (await records.snapshots(database, key, [setup["prompt"]])).values()
        return str(prompt)
    return child.state.settings.system_prompt


async def _redact_prompt(session: Session, prompts: set[str]) -> None:
    """Also in the session's own children, which inherit its prompt."""
    _check_is_idle(session, "A child agent")
    for child_id in await child_agents.child_ids(session):
        child = child_agents.child_of(session, child_id)
        async with child.lock():
            if child.state.exists:
                await _redact_prompt(child, prompts)
    rewrites = Rewrites(session.services.database, session.state.row.session_key)
    for prompt in prompts:
        rewrites.snapshot(prompt, NOTE)
    async with session.change() as change:
        rewrites.add_to(change.transaction)
        if session.state.settings.system_prompt in prompts:
            session.state.settings.system_prompt = NOTE
            change.save_settings()


async def _sent_by(call: ToolUseBlock, child: Session) -> list[Message | None]:
    """Returns the child's copy of the message of an `agent_send`."""
    queries, row = child.services.queries, child.state.row
    if (receipt := await queries.receipt(row.session_key, call["id"])) is None:
        return []
    if message_id := receipt[1].get("message_id"):
        return [await queries.message(row.session_key, message_id)]
    # The first release did not store the id.
    text = str(call["input"].get("message"))
    positions = [at for at, _ in await queries.messages_with_text(row.session_key, text)]
    return [each async for each in queries.messages_at(row.session_key, positions) if each.text == text]


def _check_is_idle(session: Session, subject: str) -> None:
    if session.state.runs or session.model_calls.summaries:
        message = f"{subject} has an unfinished run or summary, which may repeat the message; wait for it or cancel it."
        raise KernelError("session_busy", message, retryable=True)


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
    marks = [SUMMARY.encode(), *[PIN_PREFIX.encode()] * bool(redaction.pins)]
    has_seed = " OR ".join(["instr(body, ?) > 0"] * len(marks))
    await rewrites.edit("receipts", redaction.receipt, f"({has_seed} OR instr(body, ?) > 0)", *marks, b"approval_id")
    await rewrites.edit("snapshots", redaction.seed, f"is_secret = 0 AND ({has_seed})", *marks)
    await rewrites.delete(
        "context_versions", lambda context: any(map(redaction.covers, context["seeds"])), f"({has_seed})", *marks
    )
