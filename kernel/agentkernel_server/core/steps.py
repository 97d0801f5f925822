"""What a model call's outcome does to its run."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import orjson

from agentkernel_protocol.approvals import ApprovalMode
from agentkernel_server.core import context_limits, endings, inbox, tool_calls
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Block, Usage
from agentkernel_server.providers.types import ModelReply, RetryNotice

MAX_REPAIRS = 2


@dataclass(slots=True)
class Step:
    """A reply, checked against the schemas that apply to it."""

    reply: ModelReply
    source: str | None
    """The session's provider that wrote the reply, or None if a fallback did."""
    plain_estimate: int
    first_token_ms: int
    duration_ms: int
    refused_calls: dict[str, str] = field(default_factory=dict)
    """By call id, what to tell the model."""
    admitted: dict[str, tuple[Tool, ApprovalMode]] = field(default_factory=dict)
    """The other calls: each one's tool, and the approval that it needs."""
    output: Any = None
    output_problem: str = ""

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.reply.content if block["type"] == "text")

    @property
    def tool_uses(self) -> list[Block]:
        return [block for block in self.reply.content if block["type"] == "tool_use"]


def record(change: Change, run: Run, step: Step) -> None:
    reply = step.reply
    is_rejected = bool(step.output_problem)
    needs_repair = is_rejected and not inbox.has_steer(run) and run.repairs < MAX_REPAIRS
    if needs_repair:
        # Before `model.step`, since it voids only the deltas that no step has closed.
        _announce_repair(change, run, step.output_problem)
    metadata = {"output_rejected": True} if is_rejected else None
    message = change.append("assistant", reply.content, run, metadata=metadata, replay=reply.replay)
    run.phase, run.stop_reason, run.interruptions = "ready", reply.stop_reason, 0
    run.step += 1
    change.save_run(run)
    # Another model counts tokens in another way, and the session may have changed its model during the call.
    if reply.usage.input_tokens and step.source == change.model_input.provider.source:
        change.state.row.figures["anchor"] = [reply.usage.input_tokens, step.plain_estimate]
    payload = {
        "step": run.step,
        "message_id": message.message_id,
        "provider": reply.provider,
        "model": reply.model,
        "stop_reason": reply.stop_reason,
        "usage": reply.usage.wire(),
        "first_token_ms": step.first_token_ms,
        "duration_ms": step.duration_ms,
    }
    change.emit("model.step", payload | ({"rejected": True} if is_rejected else {}), run, message)
    looping_tool = _count_repeats(run, step.tool_uses)
    if step.tool_uses:
        tool_calls.open_step(change, run, step.tool_uses, step.refused_calls, step.admitted)
        if looping_tool is not None:
            endings.fail(change, run, _tool_loop(looping_tool, run.max_repeats))
    elif inbox.has_steer(run):
        return
    elif not is_rejected:
        endings.complete(change, run, step.text, step.output)
    elif needs_repair:
        run.repairs += 1
        request = f"That answer cannot be used: {step.output_problem}. Answer again, with only the corrected JSON."
        change.append("user", [{"type": "text", "text": request}], run, metadata={"output_repair": True})
    else:
        reason = f"The answer did not fit output_schema after {MAX_REPAIRS} repairs ({step.output_problem})"
        endings.fail(
            change,
            run,
            KernelError("output_invalid", f"{reason}; simplify the schema or use a stronger model.", stage="run"),
        )


def record_failure(change: Change, run: Run, error: KernelError) -> None:
    if error.code == "context_overflow":
        context_limits.overflow(change, run, error)
    else:
        endings.fail(change, run, error)


def announce_retry(change: Change, run: Run, retry: RetryNotice) -> None:
    change.emit("run.retrying", _retry_payload(retry), run, retry)


def _announce_repair(change: Change, run: Run, problem: str) -> None:
    error = KernelError("output_invalid", f"The answer does not fit output_schema ({problem}).", stage="output_schema")
    retry = RetryNotice(run.repairs + 1, MAX_REPAIRS, 0, error, change.model_input.provider.model)
    # With no subject: to metrics and spans, a repair is a new model call and not a failed attempt of this one.
    change.emit("run.retrying", _retry_payload(retry), run)


def _retry_payload(retry: RetryNotice) -> dict[str, Any]:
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


def charge(change: Change, run: Run, model: str, usage: Usage) -> None:
    change.spent.append((run, model, usage))
    figures = change.state.row.figures
    run.usage_by_model[model] = (Usage(**run.usage_by_model.get(model, {})) + usage).wire()
    figures["usage"] = (Usage(**figures.get("usage", {})) + usage).wire()
    change.save_run(run)


def _count_repeats(run: Run, tool_uses: list[Block]) -> str | None:
    """Gives the name of a tool that has been called in the same way too often."""
    names = {
        hashlib.sha256(orjson.dumps([use["name"], use["input"]], option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]: use[
            "name"
        ]
        for use in tool_uses
    }
    run.repeats = {digest: run.repeats.get(digest, 0) + 1 for digest in names}
    return next((names[digest] for digest, count in run.repeats.items() if count > run.max_repeats), None)


def _tool_loop(name: str, limit: int) -> KernelError:
    message = (
        f"The model called {name!r} with the same input in more than {limit} steps in a row; "
        "change the prompt or the tool's result, or raise max_repeated_tool_calls."
    )
    return KernelError("tool_loop", message, stage="run")
