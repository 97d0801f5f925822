"""Input on its way into history. It waits in its run until the model may be shown it."""

from agentkernel_protocol.base import Json
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core import context_edits
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Block, Speaker
from agentkernel_server.util.ids import new_id


def send(change: Change, run: Run, content: list[Block]) -> None:
    """A run's own input, or a steer."""
    _keep(change, run, _entry("user", content, inserted=False))


def insert(change: Change, role: Speaker, content: list[Block]) -> str:
    """Gives the message's id. In mid-step it waits, since the model's reply and its calls' results come first."""
    entry = _entry(role, content, inserted=True)
    run = change.state.active
    if run is not None and run.phase in ("model", "waiting"):
        _keep(change, run, entry)
    else:
        _enter(change, None, entry)
    return str(entry["message_id"])


def has_steer(run: Run) -> bool:
    return any(not entry["inserted"] for entry in run.inbox)


def read(change: Change, run: Run) -> None:
    entries, run.inbox = run.inbox, []
    for entry in entries:
        _enter(change, None if entry["inserted"] else run, entry)


def _entry(role: Speaker, content: list[Block], *, inserted: bool) -> Json:
    return {"message_id": new_id("msg"), "role": role, "content": content, "inserted": inserted}


def _keep(change: Change, run: Run, entry: Json) -> None:
    if len(run.inbox) >= change.services.settings.max_queued_runs:
        message = (
            f"The run already has {len(run.inbox)} unread messages; wait for its next step, or raise max_queued_runs."
        )
        raise KernelError("limit_exceeded", message)
    run.inbox.append(entry)
    change.save_run(run)


def _enter(change: Change, run: Run | None, entry: Json) -> None:
    message = change.append(entry["role"], entry["content"], run, message_id=entry["message_id"])
    kinds = [block["type"] for block in message.content]
    payload = {
        "message_id": message.message_id,
        "role": message.role,
        "content": message.text,
        "image_count": kinds.count("image"),
        "audio_count": kinds.count("audio"),
    }
    if entry["inserted"]:
        payload["session_id"] = change.state.session_id
    change.emit("message.added", payload, run)
    window = change.state.visible
    if message.role == "user" and (rules := window.rules.at_checkpoint(window.messages)) is not window.rules:
        context_edits.set_visible(change, VisibleHistory(rules, window.messages), "trim.checkpoint_applied")
