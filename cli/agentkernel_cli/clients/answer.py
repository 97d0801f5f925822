"""Prints a run as it streams."""

import asyncio
import contextlib
import json
import sys
from collections.abc import Mapping
from typing import Any

from agentkernel_cli.clients.detached import detached_note
from agentkernel_cli.clients.notes import sources_note, warning_note
from agentkernel_cli.terminal import exact, to_stderr, without_controls
from agentkernel_client import Event, KernelError, Result, Run
from agentkernel_client.types import Citation

CUT_SHORT = "The answer was cut short; raise the provider's max_tokens."
_CANCEL_SECONDS = 5


async def print_answer(stream: Run[Any], *, quiet: bool = False, approvals: bool = True) -> Result[Any]:
    """Cancels the run if the task is cancelled. Without `approvals`, the caller must show them itself."""
    printer = _Printer(quiet=quiet)
    try:
        async for event in stream:
            if approvals or event.type != "approval.updated":
                printer.show(event)
    except (asyncio.CancelledError, BrokenPipeError):
        await _cancel(stream)
        raise
    finally:
        printer.finish()
    printer.list_sources()
    return await stream.result()


async def _cancel(stream: Run[Any]) -> None:
    with contextlib.suppress(KernelError, TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS):
            await stream.cancel()


class _Printer:
    """Prints the answer to stdout, and everything else to stderr."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._in_line = False
        self._is_terminal = sys.stdout.isatty()
        self._held: list[str] = []
        """The current step's text. A program that reads a pipe could not tell which text was voided."""
        self._citations: list[Citation] = []

    def show(self, event: Event) -> None:
        if event.voided:
            self._held.clear()
        if event.type == "model.step":
            self._citations += event.payload.get("citations") or ()
            self._release()
        if event.text and not self._quiet:
            if self._is_terminal:
                # A model may repeat escape sequences from text that it has read.
                self._print(without_controls(event.text))
            else:
                self._held.append(event.text)
        elif note := _note_for(event, is_text_shown=self._is_terminal and not self._quiet):
            self._end_line()
            to_stderr(note)

    def finish(self) -> None:
        """Also prints the start of an answer that was stopped."""
        self._release()
        self._end_line()

    def list_sources(self) -> None:
        if sources := sources_note(self._citations):
            to_stderr(sources)

    def _release(self) -> None:
        text, self._held = "".join(self._held), []
        self._print(text)

    def _print(self, text: str) -> None:
        if text:
            print(text, end="", flush=True)
            self._in_line = not text.endswith("\n")

    def _end_line(self) -> None:
        if self._in_line:
            self._in_line = False
            print(flush=True)


def _note_for(event: Event, *, is_text_shown: bool) -> str:
    payload, voided = event.payload, event.voided and is_text_shown
    if event.type == "run.retrying" and payload["stage"] == "thinking":
        # If the answer was streamed as thinking, nothing has been printed yet.
        return "That text included the model's thinking. The answer alone follows." if voided else ""
    if event.type == "run.warning":
        return warning_note(payload["message"])
    if voided:
        return "The model was interrupted, and is writing that part again."
    if event.type == "run.retrying":
        return f"Trying again: {payload['error']}"
    if event.type == "run.paused":
        return "The context is full, and the run waits for it to be compacted."
    if event.type == "tool.call.request" and payload["attempt"] == 1:
        return f"Calling {payload['tool_name']}."
    if event.type == "tool.call.detached":
        given = json.dumps(payload["input"], ensure_ascii=False)
        return f"{detached_note(payload['tool_name'], payload['call_id'])}: {exact(given)}"
    if event.type == "approval.updated" and payload["status"] == "committed":  # A decision is asked for.
        return approval_note(payload)
    return ""


def approval_note(approval: Mapping[str, Any]) -> str:
    given = json.dumps(approval["input"], ensure_ascii=False)
    return exact(f"{approval['tool_name']} waits for the approval {approval['approval_id']}: {given}")
