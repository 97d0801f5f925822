"""Serving hooks."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.hooks import HookRegister, HookResult, HookUnregister
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.request import Request
from agentkernel_server.core import admission
from agentkernel_server.core.state import hooks
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.hooks.screening import subject_of

_MAX_HOOKS_PER_CONNECTION = 256


@handles("hook.register")
async def register(request: Request, params: HookRegister) -> Json:
    if len(request.services.executors.hooks_of(request.client) - {params.name}) >= _MAX_HOOKS_PER_CONNECTION:
        message = f"This connection already serves {_MAX_HOOKS_PER_CONNECTION} hooks; unregister one."
        raise KernelError("limit_exceeded", message)
    request.services.hooks.join(request.client, params.name, params.timeout_ms)
    return {"registered": params.name}


@handles("hook.unregister")
async def unregister(request: Request, params: HookUnregister) -> Json:
    request.services.executors.leave_hook(request.client, params.name)
    return {"unregistered": params.name}


@handles("hook.result")
async def result(request: Request, params: HookResult) -> Json:
    check_result(params)
    return {"hook_id": params.hook_id, "accepted": request.services.hooks.answer(request.client, params)}


def check_result(params: HookResult) -> None:
    if params.action == "replace" and params.text is None:
        raise KernelError("invalid_request", "The action replace needs text; add it.")
    if params.action != "replace" and params.text is not None:
        raise KernelError("invalid_request", f"The action {params.action} takes no text; did you mean replace?")


async def screened_text(request: Request, text: str, run_metadata: Json | None = None) -> str:
    """For input that starts no run of its own. Raises `blocked` or `HookNeeded`."""
    session = request.session
    if session.state.active:
        await session.refresh_agent()
    state = session.state
    # The deleted agent may have had a hook.
    if request.client.tenant in request.services.hooks.tenants and (error := admission.missing_agent(state)):
        raise error
    request.screening.add_hooks(hooks.of_session("input", state))
    return request.screening.check(subject_of(state, "input", state.active, run_metadata), [text])[0]
