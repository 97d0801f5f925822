"""Runs a session's pending calls of built-in tools."""

import asyncio

import structlog

from agentkernel_server.core.builtin_specs import BUILTIN_TOOLS
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.builtin_tools import agents, approvals, context, handoff, results, spawn
from agentkernel_server.runtime.builtin_tools.invocation import IMPLEMENTATIONS, Invocation
from agentkernel_server.runtime.hooks.screening import HookNeeded
from agentkernel_server.runtime.sessions.session import Session

log = structlog.get_logger()

# Importing a module registers its tools.
__all__ = ["agents", "approvals", "context", "handoff", "results", "run_pending_builtins", "spawn"]
assert IMPLEMENTATIONS.keys() == BUILTIN_TOOLS.keys()

# The other calls of a step run as the agent that made them, and `agent_wait` must see the children that they spawn.
_LATE = {"agent_handoff": 1, "agent_wait": 2}
_HOOK_RETRY_SECONDS = 1


async def run_pending_builtins(session: Session) -> None:
    """The caller holds the session lock."""
    if session.children_changed:
        await agents.announce_changes(session)
    ready = [call for call in session.state.open_calls if call.builtin and call.state == "pending"]
    if screenings := session.screened_builtins:
        session.screened_builtins = {
            each.call_id: screenings[each.call_id] for each in ready if each.call_id in screenings
        }
    for call in sorted(ready, key=lambda call: _LATE.get(call.tool_name, 0)):
        run = session.state.active
        if run is None or call.state == "settled" or session.services.draining:
            continue
        if call.call_id in session.state.screened_calls:
            return  # The calls after it wait, so that all run in their order.
        try:
            await _run(Invocation(session, run, call))
        except HookNeeded as needed:
            session.state.screened_calls.add(call.call_id)
            session.tasks.spawn(_ask_hook(session, session.state, call.call_id, needed))
            return


async def _run(invocation: Invocation) -> None:
    try:
        await IMPLEMENTATIONS[invocation.call.tool_name](invocation)
    except KernelError as error:
        if error.code == "storage_error":
            raise
        # While the kernel stops, admission refuses all runs. The call stays open, and is run again after the restart.
        if not invocation.session.services.draining:
            await invocation.answer(error.message, is_refusal=True)


async def _ask_hook(session: Session, state: SessionState, call_id: str, needed: HookNeeded) -> None:
    """With no answer the call stays open, and the hook is asked again."""
    if screening := session.screened_builtins.get(call_id, {}).get(needed.subject.point):
        try:
            await screening.ask(session.services.hooks, needed.subject, needed.texts)
        except KernelError as error:
            log.warning("a built-in tool waits for a hook", **session.address._asdict(), error=error.message)
            await asyncio.sleep(_HOOK_RETRY_SECONDS)
    state.screened_calls.discard(call_id)
    if not session.services.draining:
        session.registry.wake([session.address])
