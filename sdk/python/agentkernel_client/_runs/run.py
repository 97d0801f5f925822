"""A run as its caller sees it: a stream of events, and a result."""

import asyncio
import json
import secrets
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Self

from pydantic import TypeAdapter, ValidationError

from agentkernel_client._agents import AgentChoice
from agentkernel_client._confirmations import Confirmations
from agentkernel_client._errors import KernelError, error_from_payload
from agentkernel_client._events.event import RUN_END_EVENTS, RUN_START_EVENTS, Event, EventDecoder
from agentkernel_client._events.reader import PAGE_SIZE, EventReader
from agentkernel_client._events.subscriptions import Subscriptions
from agentkernel_client._runs.outcome import RunOutcome
from agentkernel_client._tools.arguments import describe_errors
from agentkernel_client._transport.connection import Connection, Json
from agentkernel_client.types import Citation, Usage

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")


@dataclass(frozen=True)
class Result(Generic[Output]):
    """The result of a completed or cancelled run. A failed run raises `KernelError` instead."""

    session_id: str
    run_id: str
    status: str
    """`completed` or `cancelled`."""
    content: str
    """The final answer, or a cancelled run's text so far."""
    output: Output
    """The answer as the `output` type, or as JSON with `output_schema`. `None` with neither, or if cancelled."""
    usage: Usage
    """Empty with an end user's token."""
    stop_reason: str | None
    tool_calls_made: int
    citations: list[Citation] = field(default_factory=list)
    """The sources of `content`. `content[start:end]` is the text that a source supports."""
    refusal: str | None = None
    """Why the model or its provider declined to answer. `content` is not an answer in that case."""
    warnings: list[str] = field(default_factory=list)
    """What the kernel changed in the model's requests, so that the provider would take them."""
    agent: str | None = None
    """The agent that the run started with, or was last handed to."""
    agent_version: int | None = None


@dataclass(frozen=True, slots=True)
class RunContext:
    """The parts of the client that a `Run` uses."""

    connection: Connection
    confirmations: Confirmations
    subscriptions: Subscriptions
    check_open: Callable[[], None]


class RunRequest:
    """A `session.send` or `session.retry` with an idempotency key, so that resending it is safe."""

    def __init__(
        self, command: str, payload: Mapping[str, Any], output: Any = None, agent: AgentChoice | None = None
    ) -> None:
        self.command = command
        self._given, self._agent = payload, agent
        self.payload = dict(payload)
        self.may_join = bool(payload.get("idempotency_key")) or payload.get("if_busy") == "steer"
        """Whether the request may join a run that started earlier."""
        self.payload["idempotency_key"] = payload.get("idempotency_key") or secrets.token_hex(16)
        self.adapter = output_adapter(output)
        if self.adapter is not None:
            self.payload["output_schema"] = self.adapter.json_schema()

    async def prepare_agent(self, connection: Connection, session_id: str) -> None:
        """Acts only once, because a request that is resent under its key must not change."""
        if self._agent is not None:
            self.payload |= await self._agent.prepare(connection, session_id, self.command, self._given)
            self._agent = None


def output_adapter(output: Any) -> TypeAdapter[Any] | None:
    return None if output is None else TypeAdapter(output)


def result_of(report: Json, adapter: TypeAdapter[Any] | None) -> Result[Any]:
    if report["status"] == "failed":
        raise error_from_payload(report)
    output = report.get("output")
    if adapter is not None and report["status"] == "completed":
        try:
            output = adapter.validate_json(json.dumps(output))
        except ValidationError as error:
            message = (
                f"The answer does not fit the output type ({describe_errors(error)}); put that rule in the prompt."
            )
            raise KernelError("output_invalid", message, report) from error
    names = ("session_id", "run_id", "status", "content", "stop_reason", "tool_calls_made")
    return Result(
        output=output,
        usage=report.get("usage", {}),
        citations=list(report.get("citations") or ()),
        refusal=report.get("refusal"),
        warnings=list(report.get("warnings") or ()),
        agent=report.get("agent"),
        agent_version=report.get("agent_version"),
        **{name: report[name] for name in names},
    )


class Run(Generic[Output]):
    """A run. Iterate it to get all of its events. Awaiting it only starts the run.

    Leaving the loop or cancelling the task does not stop the run in the kernel. Call `cancel` for that.
    """

    def __init__(
        self, context: RunContext, session_id: str, source: RunRequest | str, adapter: TypeAdapter[Any] | None
    ) -> None:
        self.session_id = session_id
        self.id = source if isinstance(source, str) else ""
        """Empty until the kernel has accepted the input."""
        self._context = context
        self._request = source if isinstance(source, RunRequest) else None
        self._adapter = adapter
        self._reader: EventReader | None = None
        self._starting = asyncio.Lock()
        self._decoder = EventDecoder()
        has_schema = self._request is not None and self._request.payload.get("output_schema") is not None
        self._outcome = RunOutcome(has_output=has_schema or adapter is not None)
        self._report: Json | None = None
        self._pieces: list[str] = []
        self._at_start = self._ended = self._must_check_status = False
        self._failure: KernelError | None = None

    @property
    def text(self) -> str:
        """The text of the events read so far, across all steps, without voided text."""
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def __await__(self) -> Generator[Any, None, Self]:
        return self._started().__await__()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not (self._at_start or self._ended):
            await self._seek_to_start()
        while not self._ended:
            assert self._reader is not None
            if self._must_check_status:
                await self._end_if_over(self._reader)
            elif (frame := await self._reader.next()) is None:
                self._must_check_status = True
            elif frame["run_id"] == self.id:
                return self._read(frame)
        raise self._failure or StopAsyncIteration

    async def result(self) -> Result[Output]:
        """Waits for the run to end, whether or not its events are read."""
        await self._started()
        if self._failure is not None:
            raise self._failure
        if self._report is None:
            self._report = await self._final_report()
        return result_of(self._report, self._adapter)

    async def cancel(self) -> bool:
        """Stops the run and keeps its text so far. Returns False if the run had already ended.

        The stream ends with `run.cancelled`.
        """
        await self._started()
        response = await self._context.connection.request("run.cancel", {"run_id": self.id}, self.session_id)
        return bool(response["cancelled"])

    async def _started(self) -> Self:
        async with self._starting:
            self._context.check_open()
            if self._reader is None and not self._ended:
                await self._context.confirmations.wait(self.session_id)
                # Subscribe before sending, to have a cursor to resume from if the socket drops before the first event.
                self._reader = await self._context.subscriptions.open(self.session_id)
            if not self.id and (request := self._request):
                await request.prepare_agent(self._context.connection, self.session_id)
                sent = self._context.connection.request(
                    request.command,
                    request.payload | {"wait": False},
                    self.session_id,
                    sent_at_seq=self._reader.cursor if self._reader else None,
                )
                self.id = (await sent)["run_id"]
        return self

    async def _get(self, *, wait: bool = False) -> Json:
        details = await self._context.connection.request("run.get", {"run_id": self.id, "wait": wait}, self.session_id)
        if details["session_id"] != self.session_id:
            raise KernelError("not_found", f"This session has no run {self.id!r}; follow it on its own session.")
        return details

    async def _final_report(self) -> Json:
        try:
            return await self._get(wait=True)
        except KernelError as error:
            if error.code != "not_found":
                raise
            for frame in self._reader.unread if self._reader else ():
                if frame["run_id"] == self.id:
                    self._record(frame)
            if self._outcome.report is None:
                raise
            return self._outcome.report

    async def _seek_to_start(self) -> None:
        await self._started()
        reader = self._reader
        assert reader is not None
        if self._request is None or self._request.may_join:
            # If the run has just started, its first event arrives before this response.
            await self._get()
            if not any(map(self._is_start_event, reader.live)):
                cursor = reader.cursor
                while cursor > 0:
                    cursor = max(cursor - PAGE_SIZE // 2, 0)
                    if cursor and any(map(self._is_start_event, (await reader.pull(cursor))["events"])):
                        break
                reader.seek(cursor)
        self._at_start = True

    def _is_start_event(self, frame: Json) -> bool:
        return bool(frame["run_id"] == self.id and frame["event_type"] in RUN_START_EVENTS)

    async def _end_if_over(self, reader: EventReader) -> None:
        """Ends the stream if the run is over. The log lacks the last event if the session was deleted in an outage."""
        details = await self._get()
        self._must_check_status = False
        if details["status"] not in ("queued", "running") and reader.is_drained:
            self._end(details if details["status"] == "failed" else None)

    def _record(self, frame: Json) -> None:
        self._outcome.record(frame)
        if frame["event_type"] == "run.warning":
            self._context.connection.warnings.report([frame["payload"]["message"]], self.id)

    def _read(self, frame: Json) -> Event:
        event = self._decoder.read(frame)
        if event.text:
            self._pieces.append(event.text)
            return event
        self._record(frame)
        if event.voided:
            self._pieces = [self.text.removesuffix(event.voided)]
        elif event.type in RUN_END_EVENTS:
            self._end(event.payload if event.type == "run.failed" else None)
        return event

    def _end(self, failure: Json | None) -> None:
        assert self._reader is not None
        self._context.subscriptions.close(self._reader)
        self._reader, self._ended = None, True
        self._failure = error_from_payload(failure) if failure else None
