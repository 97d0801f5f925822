"""Writes a session's replies as a script for the scripted model."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

from agentkernel_cli.admin.database import open_database
from agentkernel_cli.clients.replay.turns import Reply, Turn, calls_of, split_turns, text_of
from agentkernel_cli.terminal import to_stderr
from agentkernel_client.types import Message, ToolUseBlock
from agentkernel_server.core.state.run import Run
from agentkernel_server.errors import SetupError
from agentkernel_server.model.messages import message_wire
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.response.reply_builder import NOT_RUN
from agentkernel_server.runtime.billing.tree_budgets import Budgets
from agentkernel_server.runtime.sessions.loading import load_state
from agentkernel_server.settings import Settings
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.store.sqlite.copies import no_such_session
from agentkernel_server.store.vault import LockedVault

Line = dict[str, Any]

_BATCH_SIZE = 200
# Without this line, a run that had no answer would take the reply of the next one.
_NO_ANSWER: Line = {"failure": {"status": 400, "message": "The recorded run ended here, with no answer."}}
_INSIDE_PLACEHOLDER = re.compile(r"(?<=\{\{)(?=last\}\})")
_USE_GENERATED_IDS = {"agent_spawn", "approval_commit", "approval_cancel", "approval_redeem", "result_read"}


async def export_script(settings: Settings, address: SessionRef, destination: Path) -> int:
    """Returns the number of lines."""
    turns, runs = await _read(settings, address)
    if not turns:
        raise SetupError(f"The session {address.session_id!r} has no reply of a model to export; choose another.")
    lines = list(_lines(turns, runs))
    _write(destination, "".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines))
    if names := _USE_GENERATED_IDS.intersection(call["name"] for line in lines for call in line.get("calls", ())):
        to_stderr(
            f"The script calls {', '.join(sorted(names))}. It has no replies for child agents, and ids differ in each "
            "run, so edit those lines."
        )
    return len(lines)


async def _read(settings: Settings, address: SessionRef) -> tuple[list[Turn], dict[str, Run]]:
    async with open_database(settings) as database:
        database.vault = LockedVault()
        queries = Queries(database)
        state = await load_state(queries, Budgets(queries), address)
        if not state.exists:
            raise no_such_session(address.session_id, address.tenant)
        key, positions = state.row.session_key, range(1, state.row.message_count + 1)
        messages = [
            cast(Message, message_wire(message, address.session_id, hidden=False, omit_media=True))
            for start in range(0, len(positions), _BATCH_SIZE)
            async for message in queries.messages_at(key, positions[start : start + _BATCH_SIZE])
        ]
        turns, _ = split_turns(messages, state.active_context()["rules"]["exclude_ranges"])
        stored = {turn.run_id: await queries.run(key, turn.run_id) for turn in turns}
    return turns, {run_id: Run.restore(run) for run_id, run in stored.items() if run}


def _lines(turns: Sequence[Turn], runs: dict[str, Run]) -> Iterator[Line]:
    previous = None
    for turn in turns:
        # A steer belongs to the previous run, an insert to none, and a retry has no input.
        sends = {message["run_id"] for message in turn.inputs} - {"", previous and previous.run_id}
        if sends:
            yield from [_NO_ANSWER] * (len(sends) - 1 + bool(previous and previous.is_cut_short))
        for step, reply in enumerate(turn.replies, turn.step):
            is_answer = reply is turn.replies[-1] or reply.message["metadata"].get("output_rejected")
            # Any other reply with no call is one that the provider paused. In a script it would end the run.
            if is_answer or calls_of(reply.message):
                run = runs.get(turn.run_id)
                yield _reply(reply, run if run and run.step == step else None)
        previous = turn
    if previous and previous.is_cut_short:
        yield _NO_ANSWER


def _reply(reply: Reply, ended_run: Run | None) -> Line:
    message = reply.message
    refusal = (ended_run and ended_run.refusal) or ""
    text = text_of(message).removesuffix(refusal)  # OpenAI's refusal is stored as text too.
    # Two deltas keep a literal {{last}} from being replaced.
    deltas = _INSIDE_PLACEHOLDER.split(text)
    line = {
        "thinking": "".join(block["thinking"] for block in message["content"] if block["type"] == "thinking"),
        "text": deltas if len(deltas) > 1 else deltas[0],
        "calls": [{"name": wire_name(call["name"]), "input": _as_written(reply, call)} for call in calls_of(message)],
        "refusal": refusal,
        "stop_reason": "max_tokens" if ended_run and ended_run.stop_reason == "max_tokens" else None,
    }
    return {name: value for name, value in line.items() if value} or {"text": ""}


def _as_written(reply: Reply, call: ToolUseBlock) -> object:
    """History has `{}` for arguments that could not be read. With that input, the script would run the tool."""
    result = reply.results.get(call["id"])
    was_unreadable = result and result["is_error"] and result["content"].startswith(NOT_RUN) and not call["input"]
    return "{" if was_unreadable else call["input"]


def _write(destination: Path, text: str) -> None:
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        # Private, as a folder export is, since it holds a conversation.
        with open(destination, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(text.encode())
    except FileExistsError as error:
        raise SetupError(f"{error.filename} exists already; name a new file.") from None
    except OSError as error:
        raise SetupError(f"Cannot write {destination} ({error.strerror}); check the path and the disk.") from None
