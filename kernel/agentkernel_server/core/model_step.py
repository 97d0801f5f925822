"""Recording one model call: its reply and its retries."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.approvals import ApprovalMode
from agentkernel_protocol.typed_parts import ToolUseBlock
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.steps import attempts
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.types import ModelReply, RetryNotice

MAX_REPAIRS = 2
_MAX_WARNINGS = 32


@dataclass(slots=True)
class Step:
    """A reply, with the results of checking it against schemas and approval policies."""

    reply: ModelReply
    source: str | None
    """The session's provider that wrote the reply, or None if a fallback did."""
    plain_estimate: int
    first_token_ms: int
    duration_ms: int
    refused_calls: dict[str, str] = field(default_factory=dict)
    """By call id, the reason that the model is given."""
    accepted_calls: dict[str, tuple[Tool, ApprovalMode, Json]] = field(default_factory=dict)
    """By call id, the tool, the approval that the call needs, and its input after any repair."""
    output: Any = None
    output_problem: str = ""

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.reply.content if block["type"] == "text")

    @property
    def citations(self) -> list[events.Citation]:
        """With offsets in `text`."""
        citations: list[events.Citation] = []
        offset = 0
        for block in self.reply.content:
            if block["type"] == "text":
                for citation in block.get("citations") or ():
                    citations.append(moved := citation.copy())
                    if (start := citation.get("start")) is not None and (end := citation.get("end")) is not None:
                        moved["start"], moved["end"] = start + offset, end + offset
                offset += len(block["text"])
        return citations

    @property
    def tool_uses(self) -> list[ToolUseBlock]:
        return [block for block in self.reply.content if block["type"] == "tool_use"]


def record(change: Change, run: Run, step: Step, *, needs_repair: bool) -> None:
    reply = step.reply
    attempts.close_step(change, run)
    for warning in reply.warnings:
        warn(change, run, warning)
    if needs_repair:
        # This comes before `model.step`, because clients discard only the deltas since the last step.
        problem = f"The answer does not fit output_schema ({step.output_problem})."
        error = KernelError("output_invalid", problem, stage="output_schema")
        retry = RetryNotice(run.repairs + 1, MAX_REPAIRS, 0, error, change.model_input.provider.model)
        # The event has no subject, so metrics and spans do not count it as a failed attempt.
        change.emit(events.RUN_RETRYING(_retry_payload(retry)), run)
    metadata = {"output_rejected": True} if step.output_problem else None
    message = change.append("assistant", reply.content, run, metadata=metadata, replay=reply.replay)
    run.phase, run.stop_reason, run.interruptions = "ready", reply.stop_reason, 0
    run.step, run.attempts, run.refusal = run.step + 1, 0, reply.refusal
    change.save_run(run)
    # Models count tokens differently, and the session may have changed its model during the call.
    if reply.prompt_tokens and step.source == change.model_input.provider.source:
        stats = change.state.row.stats
        stats.anchor, stats.anchor_source = [reply.prompt_tokens, step.plain_estimate], step.source
    payload: events.ModelStep = {
        "step": run.step,
        "message_id": message.message_id,
        "provider": reply.provider,
        "model": reply.model,
        "stop_reason": reply.stop_reason,
        "usage": reply.usage.wire(),
        "first_token_ms": step.first_token_ms,
        "duration_ms": step.duration_ms,
    }
    if step.output_problem:
        payload["rejected"] = True
    if citations := step.citations:
        payload["citations"] = citations
    if reply.refusal:
        payload["refusal"] = reply.refusal
    change.emit(events.MODEL_STEP(payload), run, message)


def warn(change: Change, run: Run, warning: events.RunWarning) -> None:
    if warning["message"] not in run.warnings and len(run.warnings) < _MAX_WARNINGS:
        run.warnings.append(warning["message"])
        change.emit(events.RUN_WARNING(warning), run)


def ask_for_repair(change: Change, run: Run, step: Step) -> None:
    run.repairs += 1
    request = f"That answer cannot be used: {step.output_problem}. Answer again, with only the corrected JSON."
    change.append("user", [{"type": "text", "text": request}], run, metadata={"output_repair": True})


def invalid_output_error(step: Step) -> KernelError:
    if step.reply.refusal:
        message = f"The model refused, so there is no output ({step.reply.refusal}); change the request or the model."
        return KernelError("output_invalid", message, stage="run")
    reason = f"The answer did not fit output_schema after {MAX_REPAIRS} repairs ({step.output_problem})"
    return KernelError("output_invalid", f"{reason}; simplify the schema or use a stronger model.", stage="run")


def check_repeated_calls(run: Run, step: Step) -> KernelError | None:
    """Counts the steps in a row that have made each call. Returns an error if one was made too often."""
    names = {_digest(use): use["name"] for use in step.tool_uses}
    run.repeats = {digest: run.repeats.get(digest, 0) + 1 for digest in names}
    for digest, count in run.repeats.items():
        if count > run.max_repeats:
            message = (
                f"The model called {names[digest]!r} with the same input in more than {run.max_repeats} steps in a "
                "row; change the prompt or the tool's result, or raise max_repeated_tool_calls."
            )
            return KernelError("tool_loop", message, stage="run")
    return None


def _digest(use: ToolUseBlock) -> str:
    return hashlib.sha256(orjson.dumps([use["name"], use["input"]], option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


def announce_retry(change: Change, run: Run, retry: RetryNotice) -> None:
    attempts.note_retry(change, run, retry.fallback)
    change.emit(events.RUN_RETRYING(_retry_payload(retry)), run, retry)


def announce_new_request(change: Change, run: Run, error: KernelError) -> None:
    """Voids the step's deltas, before the model is called again with a smaller view."""
    announce_retry(change, run, RetryNotice(1, 1, 0, error, change.model_input.provider.model))


def announce_correction(change: Change, run: Run, model: str) -> None:
    """Voids the step's deltas, which mixed up text and thinking. With no subject, it counts as no failed attempt."""
    message = "The model's thinking and its answer could be told apart only at the end, so both are sent again."
    error = KernelError("provider_error", message, source="provider", stage="thinking")
    change.emit(events.RUN_RETRYING(_retry_payload(RetryNotice(1, 1, 0, error, model))), run)


def _retry_payload(retry: RetryNotice) -> events.RunRetrying:
    return {
        "source": retry.error.source,
        "stage": retry.error.stage,
        "attempt": retry.attempt,
        "next_attempt": retry.attempt + 1,
        "max_retries": retry.max_retries,
        "max_attempts": retry.max_retries + 1,
        "delay_ms": retry.delay_ms,
        "error": retry.error.message,
        "retryable": True,
        "model": retry.model,
    }
