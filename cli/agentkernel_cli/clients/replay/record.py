"""Reads a recorded session. Nothing here changes it."""

from dataclasses import dataclass
from typing import Any

from agentkernel_cli.clients.replay.turns import Turn, split_turns
from agentkernel_client import KernelError, Session
from agentkernel_client.types import Message, SessionInfo, StepAttempt

_PAGE_SIZE = 200


@dataclass(frozen=True)
class Record:
    session: Session
    info: SessionInfo
    turns: list[Turn]
    left_out: int
    steps: dict[tuple[str, int], StepAttempt]
    """The last attempt of each step that has a record, by run id and step."""
    repaired_inputs: dict[str, dict[str, Any]]
    """By call id, the input after the kernel's repairs. History has what the model wrote."""

    def first_step(self, turn: Turn) -> StepAttempt | None:
        return self.steps.get((turn.run_id, turn.step))

    def agent_of(self, turn: Turn) -> str | None:
        step = self.first_step(turn)
        return step["agent"] if step else self.info["agent"]


async def read_record(session: Session) -> Record:
    info = await session.info()
    if info["session"] is None:
        raise KernelError(
            "not_found", f"There is no session {session.id!r}; `agentkernel sessions list` shows the ids."
        )
    # Read before the messages, so that every range ends at a message that is read.
    rules = (await session.context_preview(omit_media=True))["active_context"]["rules"]
    turns, left_out = split_turns(await messages_after(session, None), rules["exclude_ranges"])
    if not turns:
        raise KernelError("conflict", f"The session {session.id!r} has no reply of a model to compare; choose another.")
    steps = {
        (run_id, attempt["step"]): attempt
        for run_id in dict.fromkeys(turn.run_id for turn in turns)
        for attempt in await _attempts(session, run_id)
    }
    return Record(session, info, turns, left_out, steps, await _repaired_inputs(session))


async def messages_after(session: Session, message_id: str | None) -> list[Message]:
    messages: list[Message] = []
    while True:
        page = await session.messages(limit=_PAGE_SIZE, after_message_id=message_id)
        messages += page["messages"]
        if len(page["messages"]) == page["total"]:
            return messages
        message_id = messages[-1]["message_id"]


async def _attempts(session: Session, run_id: str) -> list[StepAttempt]:
    """A fork or an import has no record of the runs that it copied."""
    attempts: list[StepAttempt] = []
    while True:
        try:
            page = await session.run_steps(run_id=run_id, offset=len(attempts))
        except KernelError as error:
            if error.code != "not_found":
                raise
            return []
        attempts += page["steps"]
        if not page["has_more"]:
            return attempts if page["session_id"] == session.id else []


async def _repaired_inputs(session: Session) -> dict[str, dict[str, Any]]:
    inputs: dict[str, dict[str, Any]] = {}
    since_seq = 0
    while True:
        page = await session.events_pull(since_seq=since_seq)
        for event in page["events"]:
            # Only a call's first event counts, since an approver may change the input afterwards.
            if event["event_type"] in ("approval.updated", "tool.call.request", "tool.call.observed"):
                inputs.setdefault(event["payload"]["call_id"], event["payload"]["input"])
            since_seq = event["event_seq"]
        if not page["has_more"]:
            return inputs
