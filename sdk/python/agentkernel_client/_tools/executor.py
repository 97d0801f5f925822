"""Runs tool calls: claims each call, runs it once, and keeps the result until the kernel has stored it."""

import asyncio
import contextlib
import inspect
import secrets
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from agentkernel_client._errors import KernelError, log
from agentkernel_client._threads import in_thread
from agentkernel_client._tools.arguments import InvalidInput
from agentkernel_client._tools.calls import Detached, ToolCall, result_payload
from agentkernel_client._tools.definitions import Tool
from agentkernel_client._tools.registry import Registry
from agentkernel_client._tools.results import deliver_result
from agentkernel_client._transport.connection import Connection, Json, in_background

# The kernel never resends a settled call. Remembering call ids guards against a proxy that duplicates frames.
_MAX_REMEMBERED_CALLS = 10_000
_MAX_ERROR_LENGTH = 8000
_FINAL_RESULTS_TIMEOUT_SECONDS = 2
_SHUTDOWN_MESSAGE = "The tool's process shut down while the tool was running. It may or may not have had its effect."


@dataclass(slots=True, eq=False)
class _Job:
    tool: Tool
    call: ToolCall
    needs_claim: bool
    claim_id: str = field(default_factory=lambda: secrets.token_hex(16))
    stage: Literal["queued", "claiming", "running", "in_thread", "detaching", "reporting"] = "queued"
    task: asyncio.Task[None] = field(init=False)
    progress: list[Any] = field(default_factory=list)
    """At most two values: the value being sent, and the newest value reported since."""

    @property
    def is_running(self) -> bool:
        return self.stage in ("running", "in_thread")

    @property
    def is_redeliverable(self) -> bool:
        """Whether the kernel delivers the call again if this client ignores it."""
        return self.needs_claim or bool(self.tool.options.get("idempotent"))


class Executor:
    def __init__(self, connection: Connection, registry: Registry, limit: int) -> None:
        self._connection = connection
        self._registry = registry
        self._slots = asyncio.Semaphore(limit)
        self._jobs: dict[str, _Job] = {}
        self._executed: OrderedDict[str, None] = OrderedDict()
        self._closing = False

    def received(self, event: Json) -> None:
        if event["event_type"] == "tool.call.request":
            self._on_request(event, event["payload"])
        elif event["event_type"] == "tool.call.cancelled" and (job := self._jobs.get(event["payload"]["call_id"])):
            _cancel(job)

    def _on_request(self, event: Json, request: Json) -> None:
        call_id, name = request["call_id"], request["tool_name"]
        if job := self._jobs.get(call_id):
            job.needs_claim = job.needs_claim and request["ack"]
            return
        if call_id in self._executed:
            return
        if (tool := self._registry.find(request["tool_session_id"], name)) is None:
            if not request["ack"]:
                # Without a claim, the kernel assumes that this client is running the call, and would wait forever.
                payload = _error_result(f"The tool was not run, because its client no longer serves {name!r}.")
                in_background(self._send_result(call_id, payload))
            return
        call = ToolCall(
            call_id=call_id,
            tool_name=name,
            session_id=event["session_id"],
            run_id=event["run_id"],
            attempt=request["attempt"],
            traceparent=request["traceparent"],
            # Copies, because the session's event readers get the same objects.
            input=_copy_of(request["input"]),
            run_metadata=_copy_of(request["run_metadata"]),
            session_metadata=_copy_of(request["session_metadata"]),
        )
        job = _Job(tool, call, request["ack"])
        if self._closing and job.is_redeliverable:
            return
        job.call._report = partial(_from_any_thread, asyncio.get_running_loop(), partial(self._progress, job))
        job.task = asyncio.create_task(self._serve(job))
        job.task.add_done_callback(lambda _: self._jobs.pop(call_id))
        self._jobs[call_id] = job

    async def _serve(self, job: _Job) -> None:
        call_id = job.call.call_id
        try:
            # Claim only after getting a slot, so that a waiting call can go to a replica with free capacity.
            async with self._slots:
                job.stage = "claiming"
                # While the claim waits, a new request may say that the call no longer needs one.
                if job.needs_claim and not (await self._claim(job))["claimed"] and job.needs_claim:
                    return
                self._executed[call_id] = None
                if len(self._executed) > _MAX_REMEMBERED_CALLS:
                    self._executed.popitem(last=False)
                outcome = await _run_handler(job)
            if isinstance(outcome, Detached):
                await self._detach(job, outcome.timeout_ms)
            else:
                job.stage = "reporting"
                await self._report(call_id, outcome)
        except KernelError as error:
            if error.code not in ("closed", "not_found"):
                log.error("No result was sent for call %s of %r: %s", call_id, job.tool.name, error)

    def _claim(self, job: _Job) -> asyncio.Future[Json]:
        payload = {"call_id": job.call.call_id, "claim_id": job.claim_id}
        return self._connection.request("tool.call.ack", payload, retry_policy="forever")

    async def _detach(self, job: _Job, timeout_ms: int) -> None:
        job.stage, call_id = "detaching", job.call.call_id
        payload = {"call_id": call_id, "claim_id": job.claim_id if job.needs_claim else None, "timeout_ms": timeout_ms}
        try:
            await self._connection.request("tool.call.detach", payload, retry_policy="forever")
        except KernelError as error:
            if error.code in ("closed", "not_found"):
                raise
            log.error("Call %s could not be detached: %s", call_id, error)
            job.stage = "reporting"
            await self._send_result(call_id, _error_result(f"The tool ran, but cannot wait for its result. {error}"))

    def _send_result(self, call_id: str, payload: Json) -> asyncio.Future[Json]:
        return asyncio.create_task(deliver_result(self._connection, {"call_id": call_id} | payload, "forever"))

    async def _report(self, call_id: str, payload: Json) -> None:
        try:
            await deliver_result(self._connection, {"call_id": call_id} | payload, "forever")
        except KernelError as error:
            if error.code in ("closed", "not_found"):
                raise
            log.error("The result of call %s was refused: %s", call_id, error)
            await self._send_result(
                call_id, _error_result(f"The tool ran, but its result could not be delivered. {error}")
            )

    def _progress(self, job: _Job, value: Any) -> None:
        def on_response(outcome: Json | KernelError) -> None:
            if isinstance(outcome, KernelError) and outcome.code in ("invalid_request", "limit_exceeded"):
                log.warning("Progress of %r was dropped: %s", job.tool.name, outcome)
            later, job.progress = job.progress[1:], []
            if later:
                self._progress(job, later[0])

        if not job.is_running:
            return
        job.progress[1:] = [value]
        if len(job.progress) == 1:
            payload = {"call_id": job.call.call_id, "progress": value}
            in_background(self._connection.request("tool.call.progress", payload), on_response)

    def connected(self) -> None:
        """Tells the kernel which calls are still in flight, and cancels those that it settled during the outage."""
        for job in self._jobs.values():
            # A queued call that needs a claim is checked when it is claimed.
            # The kernel takes a detach without a claim only from a connection that it knows to have the call.
            # A result may wait for a hook for longer than the kernel waits for the call's client to come back.
            is_held = job.is_running or job.stage == "reporting"
            if is_held or (job.stage in ("queued", "detaching") and not job.needs_claim):
                if job.needs_claim:
                    response = self._claim(job)
                else:
                    command = "tool.call.status" if job.is_redeliverable else "tool.call.progress"
                    response = self._connection.request(command, {"call_id": job.call.call_id})
                in_background(response, partial(_cancel_if_settled, job))

    def disconnected(self) -> None:
        pass

    async def finish(self, timeout: float) -> None:
        """Stops accepting calls, and waits up to `timeout` seconds for the calls in flight."""
        self._closing = True
        for job in self._jobs.values():
            if job.stage == "queued" and job.is_redeliverable:
                job.task.cancel()
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    # A handler that closes the client must not wait for its own task.
                    while tasks := {job.task for job in self._jobs.values()} - {asyncio.current_task()}:
                        await asyncio.wait(tasks)
        finally:
            final_results = self._abandon_calls()
        if final_results and self._connection.is_connected:
            await asyncio.wait(final_results, timeout=_FINAL_RESULTS_TIMEOUT_SECONDS)

    def _abandon_calls(self) -> list[asyncio.Future[Json]]:
        final_results = []
        for call_id, job in self._jobs.items():
            if job.task is asyncio.current_task():
                continue
            log.warning("Closing with the call %s of %r unfinished.", call_id, job.tool.name)
            if job.is_running and not job.tool.options.get("idempotent"):
                final_results.append(self._send_result(call_id, _error_result(_SHUTDOWN_MESSAGE)))
                in_background(final_results[-1])
            job.call.cancelled.set()
            job.task.cancel()
        return final_results


def _copy_of(value: Any) -> Any:
    """Copies JSON, several times faster than `copy.deepcopy`."""
    if type(value) is dict:
        return dict(zip(value, map(_copy_of, value.values()), strict=True))
    return list(map(_copy_of, value)) if type(value) is list else value


def _from_any_thread(loop: asyncio.AbstractEventLoop, report: Callable[[Any], None], value: Any) -> None:
    # A thread may outlive its client's loop.
    with contextlib.suppress(RuntimeError):
        loop.call_soon_threadsafe(report, value)


def _cancel(job: _Job) -> None:
    if not job.call.cancelled.is_set():
        job.call.cancelled.set()
        # A thread cannot be stopped. It keeps its slot, and the kernel stores its result as a late result.
        if job.stage not in ("in_thread", "detaching", "reporting"):
            job.task.cancel()


def _cancel_if_settled(job: _Job, outcome: Json | KernelError) -> None:
    if isinstance(outcome, KernelError):
        settled = outcome.code == "not_found"
    else:
        settled = outcome.get("state") == "settled" or not outcome.get("claimed", outcome.get("accepted", True))
    if settled:
        _cancel(job)


async def _run_handler(job: _Job) -> Json | Detached:
    try:
        if inspect.iscoroutinefunction(job.tool.handler):
            value = job.tool.handler(job.call)
        else:
            job.stage = "in_thread"
            value = await in_thread(partial(job.tool.handler, job.call), job.tool.name)
        if inspect.isawaitable(value):
            job.stage = "running"
            value = await value
    except InvalidInput as error:
        return _error_result(f"The tool was not run, because its input is invalid: {error}")
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        if isinstance(error, asyncio.CancelledError) and job.task.cancelling():
            raise
        log.warning("The tool %r raised.", job.tool.name, exc_info=True)
        return _error_result(f"{type(error).__name__}: {error}")
    # A handler that forgot the `return` before `call.detach()` must not answer the call with null.
    value = job.call._detached if value is None else value
    if isinstance(value, Detached):
        return value
    try:
        return result_payload(value)
    except Exception as error:
        log.error("The result of %r is not JSON; return text, or types that pydantic knows: %s", job.tool.name, error)
        return _error_result(f"The tool ran, but its result could not be delivered. {error}")


def _error_result(text: str) -> Json:
    return {"result": text[:_MAX_ERROR_LENGTH], "is_error": True}
