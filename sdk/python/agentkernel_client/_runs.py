"""A run as its caller sees it: a stream of events, and a result."""

import asyncio
import json
import secrets
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Self

from pydantic import TypeAdapter, ValidationError

from agentkernel_client._errors import KernelError, refusal
from agentkernel_client._events import RUN_ENDINGS, RUN_OPENINGS, Event, Transcript
from agentkernel_client._feeds import PAGE, Feed
from agentkernel_client._link import Json
from agentkernel_client._outcomes import Outcome
from agentkernel_client._tools import problems_of
from agentkernel_client.types import Usage

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from agentkernel_client._client import Client

    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")


@dataclass(frozen=True)
class Result(Generic[Output]):
    """How a run ended. One that failed raises `KernelError` instead."""

    session_id: str
    run_id: str
    status: str
    """`completed` or `cancelled`."""
    content: str
    """The final answer, or a cancelled run's text so far."""
    output: Output
    """The answer as the type given in `output`, or as JSON under `output_schema`; else, or if cancelled, `None`."""
    usage: Usage
    stop_reason: str | None
    tool_calls_made: int


class Order:
    """A `session.send` or `session.retry`, keyed so that it can be sent any number of times."""

    def __init__(self, command: str, payload: Mapping[str, Any], output: Any = None) -> None:
        self.command = command
        self.payload = dict(payload)
        self.may_join = bool(payload.get("idempotency_key")) or payload.get("if_busy") == "steer"
        """Whether its run may have begun before it."""
        self.payload["idempotency_key"] = payload.get("idempotency_key") or secrets.token_hex(16)
        self.adapter = adapter_for(output)
        if self.adapter is not None:
            self.payload["output_schema"] = self.adapter.json_schema()


def adapter_for(output: Any) -> TypeAdapter[Any] | None:
    return None if output is None else TypeAdapter(output)


def result_of(report: Json, adapter: TypeAdapter[Any] | None) -> Result[Any]:
    if report["status"] == "failed":
        raise refusal(report)
    output = report.get("output")
    if adapter is not None and report["status"] == "completed":
        try:
            output = adapter.validate_json(json.dumps(output))
        except ValidationError as error:
            message = f"The answer does not fit the output type ({problems_of(error)}); put that rule in the prompt."
            raise KernelError("output_invalid", message, report) from error
    names = ("session_id", "run_id", "status", "content", "usage", "stop_reason", "tool_calls_made")
    return Result(output=output, **{name: report[name] for name in names})


class Run(Generic[Output]):
    """Iterate it for the run's events, from its first. Awaiting it only starts it.

    The run belongs to the kernel: leaving the loop, or cancelling the task, does not stop it. `cancel` does.
    """

    def __init__(
        self, client: "Client", session_id: str, source: Order | str, adapter: TypeAdapter[Any] | None
    ) -> None:
        self.session_id = session_id
        self.id = source if isinstance(source, str) else ""
        """Empty until the kernel has accepted the input."""
        self._client = client
        self._order = source if isinstance(source, Order) else None
        self._adapter = adapter
        self._feed: Feed | None = None
        self._starting = asyncio.Lock()
        self._transcript = Transcript()
        has_schema = self._order is not None and self._order.payload.get("output_schema") is not None
        self._outcome = Outcome(has_output=has_schema or adapter is not None)
        self._report: Json | None = None
        self._pieces: list[str] = []
        self._positioned = self._ended = self._must_ask = False
        self._failure: KernelError | None = None

    @property
    def text(self) -> str:
        """The text of the events read so far, over all steps, less what was voided."""
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def __await__(self) -> Generator[Any, None, Self]:
        return self._started().__await__()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not (self._positioned or self._ended):
            await self._position()
        while not self._ended:
            assert self._feed is not None
            if self._must_ask:
                await self._end_if_over(self._feed)
            elif (frame := await self._feed.next()) is None:
                self._must_ask = True
            elif frame["run_id"] == self.id:
                return self._read(frame)
        raise self._failure or StopAsyncIteration

    async def result(self) -> Result[Output]:
        """Waits for the end, whether or not the events are read."""
        await self._started()
        if self._failure is not None:
            raise self._failure
        if self._report is None:
            self._report = await self._final_report()
        return result_of(self._report, self._adapter)

    async def cancel(self) -> bool:
        """Stops the run and keeps its text so far. False if it had ended. The stream ends with `run.cancelled`."""
        await self._started()
        answer = await self._client._link.request("run.cancel", {"run_id": self.id}, self.session_id)
        return bool(answer["cancelled"])

    async def _started(self) -> Self:
        async with self._starting:
            self._client._check_open()
            if self._feed is None and not self._ended:
                await self._client._registry.confirm(self.session_id)
                # Before the send: if the socket drops before the first event, this is the cursor to go on from.
                self._feed = await self._client._subscriptions.open(self.session_id)
            if not self.id and (order := self._order):
                sent = self._client._link.request(order.command, order.payload | {"wait": False}, self.session_id)
                self.id = (await sent)["run_id"]
        return self

    async def _get(self, *, wait: bool = False) -> Json:
        details = await self._client._link.request("run.get", {"run_id": self.id, "wait": wait}, self.session_id)
        if details["session_id"] != self.session_id:
            raise KernelError("not_found", f"This session has no run {self.id!r}; follow it on its own session.")
        return details

    async def _final_report(self) -> Json:
        try:
            return await self._get(wait=True)
        except KernelError as error:
            if error.code != "not_found":
                raise
            for frame in self._feed.unread if self._feed else ():
                if frame["run_id"] == self.id:
                    self._outcome.note(frame)
            if self._outcome.report is None:
                raise
            return self._outcome.report

    async def _position(self) -> None:
        await self._started()
        feed = self._feed
        assert feed is not None
        if self._order is None or self._order.may_join:
            # Its answer comes behind the opening event of a run that has only just been made.
            await self._get()
            if not any(map(self._opens, feed.live)):
                cursor = feed.cursor
                while cursor > 0:
                    cursor = max(cursor - PAGE // 2, 0)
                    if cursor and any(map(self._opens, (await feed.pull(cursor))["events"])):
                        break
                feed.rewind(cursor)
        self._positioned = True

    def _opens(self, frame: Json) -> bool:
        return bool(frame["run_id"] == self.id and frame["event_type"] in RUN_OPENINGS)

    async def _end_if_over(self, feed: Feed) -> None:
        """The log may lack a run's last event, as when its session was deleted while the socket was down."""
        details = await self._get()
        self._must_ask = False
        if details["status"] not in ("queued", "running") and feed.is_drained:
            self._end(details if details["status"] == "failed" else None)

    def _read(self, frame: Json) -> Event:
        event = self._transcript.read(frame)
        self._outcome.note(frame)
        if event.text:
            self._pieces.append(event.text)
        elif event.voided:
            self._pieces = [self.text.removesuffix(event.voided)]
        elif event.type in RUN_ENDINGS:
            self._end(event.payload if event.type == "run.failed" else None)
        return event

    def _end(self, failure: Json | None) -> None:
        assert self._feed is not None
        self._client._subscriptions.close(self._feed)
        self._feed, self._ended = None, True
        self._failure = refusal(failure) if failure else None
