"""Asking for a summary."""

import asyncio
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.context import Configure, Summarize
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.request import Request
from agentkernel_server.context.summaries import older_part
from agentkernel_server.core import admission
from agentkernel_server.core.billing.records import Payer
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.core.view import summaries
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.model.usage import Usage
from agentkernel_server.runtime.model_calls.summary_call import RequestedSummary
from agentkernel_server.runtime.sessions.history import History

_MAX_AT_ONCE = 4


def check_pausing(request: Request, given: Configure, present: SessionSettings) -> None:
    pause_at = present.pause_at if given.pause_at is None else given.pause_at
    if given.keep is not None and 0 < pause_at <= given.keep:
        message = f"keep is {given.keep} and pause_at is {pause_at}, so a summary would make no room; lower keep."
        raise KernelError("invalid_request", message)
    if given.on_pause == "summarize" and not pause_at:
        request.warnings.append("pause_at is 0, so no run pauses and nothing is summarised; set pause_at too.")


@handles("context.summarize")
async def summarize(request: Request, params: Summarize) -> Json | None:
    session, services, tenant = request.session, request.services, request.client.tenant
    # A paused run waits for this summary, so the summary is part of that run. Any other run has nothing to do with it.
    run = session.state.active if session.state.active and session.state.active.phase == "paused" else None
    await session.refresh_agent()
    state = replace(session.state, active=run, cache={})
    if message := admission.provider_refusal(state, services):
        raise KernelError("forbidden", message)
    config = await session.resolve_provider(state)
    messages = await _chosen_messages(request, params, config.context_window_tokens)
    answer = {"session_id": request.session_id, "version": state.context_version}
    if not messages:
        return answer | {"summary": "", "through_message_id": None, "usage": Usage().wire()}
    if error := admission.missing_agent(state):
        raise error
    if len(session.model_calls.summaries) >= _MAX_AT_ONCE:
        message = f"The session is already writing {_MAX_AT_ONCE} summaries; wait for one."
        raise KernelError("overloaded", message, retryable=True)
    counts = request.registry.unfinished_runs
    admission.check_not_stopping(services)
    admission.check_capacity(services, counts[tenant], request.registry.detached_runs[tenant])
    payer = Payer.of(run, "summary") if run else Payer("", state.settings.account, state.settings.agent_name, "summary")
    plan = summaries.plan(state, messages, config.context_window_tokens, params.instructions)
    call = RequestedSummary(session, payer, run, config, plan, lambda: request.client.connected)
    session.model_calls.add_summary(call, session.wake)
    counts[tenant] += 1
    call.task.add_done_callback(lambda _: counts.subtract([tenant]))

    async def result() -> Json:
        await asyncio.wait([call.task])
        if isinstance(call.result, Exception):
            raise call.result
        if call.result is None:
            admission.check_not_stopping(services)
            raise KernelError("not_found", "The session was deleted while its summary was being written.")
        through = messages[-1].message_id
        return answer | {"summary": call.result, "through_message_id": through, "usage": call.usage.wire()}

    request.respond_later(result())
    return None


async def _chosen_messages(request: Request, params: Summarize, window: int) -> list[Message]:
    shown = request.session.state.visible.shown
    if params.through_message_id is None:
        messages = older_part(shown, window * (params.keep or 0) // 100, window)
        if messages or params.keep is not None:
            return messages
        raise KernelError("conflict", "The view has no answered message to summarise; send a message first.")
    if params.keep is not None:
        raise KernelError("invalid_request", "A summary ends at through_message_id or by keep; leave out one of them.")
    last = await History(request.session).find(params.through_message_id)
    if messages := [each for each in shown if each.position <= last.position]:
        return messages
    raise KernelError("conflict", "All messages through that one are hidden; choose one from context.preview.")
