"""Spans for runs, model calls and tool calls.

A span is created when its work ends. Spans of runs and tool calls take their ids and start times from stored state, so
a trace stays complete across a restart.
"""

import itertools
from dataclasses import dataclass, field, replace

from agentkernel_protocol.base import Json
from agentkernel_server.core.change import Change, Emitted
from agentkernel_server.core.effects import StartModelCall
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.run import Run, new_trace_id
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.model.messages import Message
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import Attempt, RetryNotice
from agentkernel_server.store.usage.statements import UsageRecord
from agentkernel_server.telemetry import genai
from agentkernel_server.telemetry.labels import Labels, shortened, tool_name
from agentkernel_server.telemetry.otel_export import Exporter, SpanEvent
from agentkernel_server.util.clock import now_ms

_AGENT = "agentkernel"


@dataclass(slots=True)
class _Chat:
    """A model call in progress. By the conventions, one span covers all of its attempts."""

    run: Run
    started_ms: int
    attributes: Json
    usage: Usage = field(default_factory=Usage)
    response: Json = field(default_factory=dict)
    """What the provider called its last reply, and the model that wrote it."""
    retries: list[SpanEvent] = field(default_factory=list)


class Spans:
    def __init__(self, exporter: Exporter, *, with_content: bool) -> None:
        self._exporter = exporter
        self.has_traces = exporter.has_traces
        self._with_content = with_content
        self._chats: dict[str, _Chat] = {}
        """The model calls in progress, by run id."""
        self._model = Labels(30)

    def trace_flags(self, run: Run) -> str:
        if not self.has_traces:
            return run.trace_flags
        return f"{int(run.trace_flags, 16) & ~1 | self._exporter.is_sampled(run):02x}"

    def committed(self, change: Change) -> None:
        for record in change.usage:
            if record.purpose == "step" and (chat := self._chats.get(record.run_id)):
                chat.usage += record.usage
        for record, attempt in change.attempts:
            if record.purpose == "summary":
                self._summary_span(change, record, attempt)
            elif chat := self._chats.get(record.run_id):
                chat.response = {genai.RESPONSE_ID: attempt.response_id, genai.RESPONSE_MODEL: attempt.response_model}
        for event in change.events:
            if event.run is not None:
                self._on_event(change, event, event.run)
        if (run := change.state.active) is not None and change.model_call is not None:
            self._end_chat(run, change.now, {genai.ERROR_TYPE: "interrupted"})
            self._begin_chat(change, run, change.model_call)

    def close(self) -> None:
        for chat in list(self._chats.values()):
            self._end_chat(chat.run, now_ms(), {genai.ERROR_TYPE: "interrupted"})
        self._exporter.close()

    def _is_traced(self, run: Run) -> bool:
        """The sampler is asked when a run starts, so it has not yet decided on a run that is cancelled in the queue."""
        flags = run.trace_flags if run.started_ms else self.trace_flags(run)
        return self.has_traces and bool(int(flags, 16) & 1)

    def _on_event(self, change: Change, event: Emitted, run: Run) -> None:
        payload, subject = event.payload, event.subject
        match event.event_type:
            case "model.step":
                self._end_chat(run, change.now, self._response_attributes(payload, subject))
            case "run.retrying" if isinstance(subject, RetryNotice):
                self._note_retry(change, run, subject)
            case "context.overflow":
                self._end_chat(run, change.now, {genai.ERROR_TYPE: "context_overflow"})
            case "tool.call.result" if isinstance(subject, Call) and self._is_traced(run):
                self._tool_span(change, run, subject)
            case "run.completed" | "run.cancelled" | "run.failed":
                failure = {genai.ERROR_TYPE: run.failure["code"]} if run.failure else {}
                self._end_chat(run, change.now, failure or {genai.ERROR_TYPE: "cancelled"})
                if self._is_traced(run):
                    self._run_span(change, run, failure)

    def _begin_chat(self, change: Change, run: Run, call: StartModelCall) -> None:
        config = call.config
        attributes = _common(genai.CHAT, change, run) | _provider(config)
        options = {genai.REQUEST_MAX_TOKENS: config.max_tokens, genai.REQUEST_TEMPERATURE: config.temperature}
        attributes |= {name: value for name, value in options.items() if value is not None}
        if self._with_content and self._is_traced(run):
            # Only the new messages: with the whole history in every span, a trace would grow quadratically.
            new = itertools.takewhile(lambda message: message.role == "user", reversed(call.request.messages))
            attributes[genai.INPUT_MESSAGES] = genai.messages(reversed(list(new)))
            if call.request.system:
                attributes[genai.SYSTEM_INSTRUCTIONS] = genai.instructions(call.request.system)
        self._chats[run.run_id] = _Chat(run, change.now, attributes)

    def _note_retry(self, change: Change, run: Run, retry: RetryNotice) -> None:
        if (chat := self._chats.get(run.run_id)) is None:
            return
        failed = {name: chat.attributes[name] for name in (genai.PROVIDER, genai.REQUEST_MODEL)}
        cause = {genai.ERROR_TYPE: retry.error.code, "agentkernel.retry.delay_ms": retry.delay_ms}
        chat.retries.append(SpanEvent("retry", change.now, failed | cause))
        if retry.fallback is not None:
            chat.attributes |= _provider(retry.fallback)

    def _response_attributes(self, payload: Json, message: object) -> Json:
        reason = shortened(genai.finish_reason(payload["stop_reason"]))
        answer = {
            genai.FINISH_REASONS: [reason],
            genai.TIME_TO_FIRST_CHUNK: payload["first_token_ms"] / 1000,
        }
        if self._with_content and isinstance(message, Message):
            answer[genai.OUTPUT_MESSAGES] = genai.messages([message], finish_reason=reason)
        return answer

    def _end_chat(self, run: Run, end_ms: int, outcome: Json) -> None:
        if chat := self._chats.pop(run.run_id, None):
            self._export_chat(chat, end_ms, outcome)

    def _summary_span(self, change: Change, record: UsageRecord, attempt: Attempt) -> None:
        """One span for each request. A summary outside a run starts a trace of its own."""
        ended = (event.run for event in change.events if event.run and event.run.run_id == record.run_id)
        run = change.state.unfinished_run(record.run_id) or next(ended, None) or Run("", 0, new_trace_id())
        attributes = _common(genai.CHAT, change, run) | _provider(attempt.config) | {"agentkernel.purpose": "summary"}
        response = {genai.RESPONSE_ID: attempt.response_id, genai.RESPONSE_MODEL: attempt.response_model}
        cause = attempt.error.code if attempt.error else record.outcome
        failure = {} if record.outcome == "completed" else {genai.ERROR_TYPE: cause}
        chat = _Chat(run, attempt.started_ms, attributes, record.usage, response)
        self._export_chat(chat, attempt.started_ms + (attempt.duration_ms or 0), failure)

    def _export_chat(self, chat: _Chat, end_ms: int, outcome: Json) -> None:
        run, exporter, attributes = chat.run, self._exporter, chat.attributes | outcome
        attributes |= {name: value for name, value in chat.response.items() if value}
        model = attributes[genai.REQUEST_MODEL]
        labels = {genai.OPERATION: genai.CHAT, genai.PROVIDER: attributes[genai.PROVIDER]}
        labels[genai.REQUEST_MODEL] = self._model(model)
        failure = {genai.ERROR_TYPE: outcome[genai.ERROR_TYPE]} if genai.ERROR_TYPE in outcome else {}
        exporter.durations.record(max(end_ms - chat.started_ms, 0) / 1000, labels | failure)
        if chat.usage.total_tokens:
            attributes |= genai.usage_attributes(chat.usage)
            exporter.tokens.record(chat.usage.input_tokens, labels | {genai.TOKEN_TYPE: "input"})
            exporter.tokens.record(chat.usage.output_tokens, labels | {genai.TOKEN_TYPE: "output"})
        if self._is_traced(run):
            exporter.span(run, model, attributes, chat.started_ms, end_ms, chat.retries)

    def _tool_span(self, change: Change, run: Run, call: Call) -> None:
        name = tool_name(change, call.tool_name)
        attributes = _common(genai.EXECUTE_TOOL, change, run)
        attributes |= {genai.TOOL_NAME: name, genai.TOOL_CALL_ID: call.call_id, genai.TOOL_TYPE: "function"}
        attributes["agentkernel.tool.attempts"] = call.attempt
        if call.is_error:
            attributes[genai.ERROR_TYPE] = call.code or "tool_error"
        if self._with_content:
            attributes[genai.TOOL_ARGUMENTS] = genai.arguments(call.input)
            attributes[genai.TOOL_RESULT] = genai.truncate(call.result)
        self._exporter.span(run, name, attributes, call.created_ms, change.now)

    def _run_span(self, change: Change, run: Run, failure: Json) -> None:
        draft = replace(change.state, active=run, cache={})  # The run has ended, and its options with it.
        attributes = (
            _common(genai.INVOKE_AGENT, change, run) | _provider(ModelInput(draft, change.env).provider) | failure
        )
        # Not under the conventions' names, or a backend would add these to the model calls' own usage.
        attributes |= {
            f"agentkernel.run.{name}": value for name, value in run.usage.wire().items() if value is not None
        }
        attributes |= {genai.AGENT_NAME: run.agent or _AGENT, "agentkernel.run.status": run.status}
        if run.agent:
            attributes[genai.AGENT_VERSION] = str(run.agent_version)
        self._exporter.span(run, run.agent or _AGENT, attributes, run.started_ms or run.created_ms, run.finished_ms)


def _common(operation: str, change: Change, run: Run) -> Json:
    return {
        genai.OPERATION: operation,
        genai.CONVERSATION: change.address.session_id,
        "agentkernel.tenant": change.address.tenant,
        "agentkernel.run.id": run.run_id,
    }


def _provider(config: ProviderConfig) -> Json:
    return {genai.PROVIDER: genai.provider_name(config), genai.REQUEST_MODEL: shortened(config.model)}
