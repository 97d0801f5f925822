"""Input on its way into history. Input waits in its run's inbox until the next model call."""

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import InboxEntry, Run
from agentkernel_server.core.view import context_edits
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Speaker


def send(change: Change, run: Run, content: list[Block], metadata: Json | None = None) -> str:
    """Adds a run's first input, or a steer. Returns the message's id."""
    _add_to_inbox(change, run, entry := _entry(change, "user", content, metadata, inserted=False))
    return entry["message_id"]


def insert(change: Change, role: Speaker, content: list[Block], metadata: Json | None = None) -> str:
    """Returns the message's id. During a step the message waits, because the reply and its results come first."""
    entry = _entry(change, role, content, metadata, inserted=True)
    run = change.state.active
    if run is not None and run.phase in ("model", "waiting"):
        _add_to_inbox(change, run, entry)
    else:
        _add_to_history(change, None, entry)
    return entry["message_id"]


def has_steer(run: Run) -> bool:
    return any(not entry["inserted"] for entry in run.inbox)


def read(change: Change, run: Run) -> None:
    """Moves the inbox into history."""
    entries, run.inbox = run.inbox, []
    for entry in entries:
        _add_to_history(change, None if entry["inserted"] else run, entry)


def _entry(change: Change, role: Speaker, content: list[Block], metadata: Json | None, *, inserted: bool) -> InboxEntry:
    entry: InboxEntry = {"message_id": change.env.new_id("msg"), "role": role, "content": content, "inserted": inserted}
    if metadata:
        entry["metadata"] = metadata
    return entry


def _add_to_inbox(change: Change, run: Run, entry: InboxEntry) -> None:
    if len(run.inbox) >= change.env.settings.max_queued_runs:
        message = (
            f"The run already has {len(run.inbox)} unread messages; wait for its next step, or raise max_queued_runs."
        )
        raise KernelError("limit_exceeded", message)
    run.inbox.append(entry)
    change.save_run(run)


def _add_to_history(change: Change, run: Run | None, entry: InboxEntry) -> None:
    message = change.append(
        entry["role"], entry["content"], run, message_id=entry["message_id"], metadata=entry.get("metadata")
    )
    kinds = [block["type"] for block in message.content]
    payload: events.MessageAdded = {
        "message_id": message.message_id,
        "role": message.role,
        "content": message.text,
        "image_count": kinds.count("image"),
        "audio_count": kinds.count("audio"),
    }
    if entry["inserted"]:
        payload["session_id"] = change.state.session_id
    if message.is_automatic:
        payload["automatic"] = True
    change.emit(events.MESSAGE_ADDED(payload), run)
    visible = change.state.visible
    if message.role == "user" and (rules := visible.rules.at_checkpoint(visible.messages)) is not visible.rules:
        context_edits.set_visible(change, VisibleHistory(rules, visible.messages), "trim.checkpoint_applied")
