"""Runs a session's pending calls of built-in tools."""

from agentkernel_server.core import tool_calls
from agentkernel_server.core.builtin_specs import BUILTIN_TOOLS
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.builtin_tools import agents, approvals, context, handoff, results, spawn
from agentkernel_server.runtime.builtin_tools.invocation import IMPLEMENTATIONS, Invocation
from agentkernel_server.runtime.sessions.session import Session

# Importing a module registers its tools.
__all__ = ["agents", "approvals", "context", "handoff", "results", "run_pending_builtins", "spawn"]
assert IMPLEMENTATIONS.keys() == BUILTIN_TOOLS.keys()

# The other calls of a step run as the agent that made them, and `agent_wait` must see the children that they spawn.
_LATE = {"agent_handoff": 1, "agent_wait": 2}


async def run_pending_builtins(session: Session) -> None:
    """The caller holds the session lock."""
    if session.children_changed:
        await agents.announce_changes(session)
    ready = [call for call in session.state.open_calls if call.builtin and call.state == "pending"]
    for call in sorted(ready, key=lambda call: _LATE.get(call.tool_name, 0)):
        run = session.state.active
        if run is None or call.state == "settled" or session.services.draining:
            continue
        try:
            await IMPLEMENTATIONS[call.tool_name](Invocation(session, run, call))
        except KernelError as error:
            if error.code == "storage_error":
                raise
            if session.services.draining:
                # Admission refuses all runs now. The call stays open, and is run again after the restart.
                return
            async with session.change() as change:
                tool_calls.settle(change, call, error.message, is_error=True, code="not_run")
