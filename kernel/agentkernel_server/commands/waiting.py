"""Commands that wait for a hook. They give up the session's lock, so that only the session's later input waits too."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from agentkernel_protocol.base import Params
from agentkernel_protocol.payloads.approvals import Decision
from agentkernel_protocol.payloads.runs import Retry, RunChoice, Send
from agentkernel_protocol.payloads.sessions import Insert
from agentkernel_protocol.payloads.tools import CallResult
from agentkernel_server.commands.request import Request
from agentkernel_server.core.state import hooks
from agentkernel_server.core.tools import tool_calls
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.hooks.screening import HookNeeded


def _is_input(params: Params) -> bool:
    return isinstance(params, Send | Retry | Insert) or (isinstance(params, Decision) and bool(params.reason))


def _cancels_waiting_input(request: Request, params: Params) -> bool:
    """Whether this cancels a run that has not started, because its input still waits for a hook."""
    session = request.session
    if request.command_name != "run.cancel" or not isinstance(params, RunChoice) or params.run_id:
        return False
    return session.state.active is None or any(session.waiting_inputs.values())


def is_behind_input(request: Request, params: Params) -> bool:
    if request.locked_session is None or not request.session.waiting_inputs:
        return False
    return _is_input(params) or _cancels_waiting_input(request, params)


def run_later(request: Request, params: Params, needed: HookNeeded | None, run: Callable[[], Awaitable[None]]) -> None:
    """The caller holds the session lock. `run` is called under that lock again, until it needs no more hooks."""
    session, pools = request.session, request.services.hooks
    with contextlib.ExitStack() as stack:
        stack.enter_context(pools.holding(request.client.tenant, len(request.data)))
        stack.enter_context(session.in_use())
        keeps_order = _is_input(params) or isinstance(params, RunChoice)
        earlier = _take_place_in_queue(request, params, stack) if keeps_order else None
        if isinstance(params, CallResult):
            session.state.screened_calls.add(params.call_id)
        cleanup, deletions = stack.pop_all(), session.deletions

    async def wait_and_run(needed: HookNeeded | None) -> None:
        if earlier is not None:
            await asyncio.wait([earlier])
        while True:
            if needed is not None:
                screening = request.screening if needed.subject.point == "input" else request.result_screening
                await screening.ask(pools, needed.subject, needed.texts)
            async with session.lock():
                if session.deletions != deletions:
                    raise KernelError("not_found", "The session was deleted while this command waited for a hook.")
                request.receipt = None  # A repeat of the command may have been answered meanwhile.
                try:
                    return await run()
                except HookNeeded as more:
                    needed = more

    async def work() -> None:
        with cleanup:
            try:
                await wait_and_run(needed)
            except Exception as error:
                request.fail(error)
            if isinstance(params, CallResult):
                await _end_wait_of_call(request, params.call_id)
            request.data = b""

    request.waiting_for_hook = request.caller.spawn(work())


def _take_place_in_queue(request: Request, params: Params, stack: contextlib.ExitStack) -> asyncio.Future[None] | None:
    """Returns the end of the input before this one."""
    session = request.session
    waiting, limit = session.waiting_inputs, request.services.settings.max_queued_runs
    # A cancel has a higher limit, so that it is accepted when the queue of inputs is full.
    if len(waiting) >= (2 * limit if isinstance(params, RunChoice) else limit):
        message = f"{limit} inputs of this session wait for a hook; send this again later, or raise max_queued_runs."
        raise KernelError("overloaded", message, retryable=True)
    if earlier := next(reversed(waiting), None):
        request.screening.add_hooks(hooks.of_session("input", session.state))
    done = asyncio.get_running_loop().create_future()
    waiting[done] = isinstance(params, Send | Retry) and params.if_busy == "interrupt"
    stack.callback(done.set_result, None)
    stack.callback(waiting.pop, done)
    return earlier


async def _end_wait_of_call(request: Request, call_id: str) -> None:
    """If the result was refused, the call has run all the same, and its executor gets time to send the result again."""
    session = request.session
    with contextlib.suppress(KernelError):
        async with session.lock():
            session.state.screened_calls.discard(call_id)
            if (call := session.state.calls.get(call_id)) and call.is_for_an_executor:
                async with session.change() as change:
                    tool_calls.note_running(change, call, request.client)
