"""Works off a session's open calls of built-in tools."""

from collections.abc import Awaitable, Callable

from agentkernel_server.core import tool_calls
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.runtime.tools.builtin import agents, approvals, context, spawn
from agentkernel_server.runtime.tools.builtin.invocation import Invocation

_TOOLS: dict[str, Callable[[Invocation], Awaitable[None]]] = {
    "context_status": context.status,
    "context_pin": context.pin,
    "context_unpin": context.unpin,
    "context_evict": context.evict,
    "history_search": context.search,
    "agent_spawn": spawn.spawn,
    "agent_send": spawn.send,
    "agent_wait": agents.wait,
    "agent_list": agents.list_children,
    "agent_cancel": agents.cancel,
    "agent_decide": agents.decide,
    "approval_commit": approvals.commit,
    "approval_list": approvals.list_open,
    "approval_cancel": approvals.cancel,
    "approval_redeem": approvals.redeem,
}


async def run_pending_builtins(session: Session) -> None:
    """Within a turn. In call order, but waits come last, so that they see what the same step started."""
    if session.children_changed:
        await agents.announce_changes(session)
    ready = [call for call in session.state.open_calls if call.builtin and call.state == "pending"]
    for call in sorted(ready, key=lambda call: call.tool_name == "agent_wait"):
        run = session.state.active
        if run is None or call.state == "settled" or session.services.draining:
            continue
        try:
            await _TOOLS[call.tool_name](Invocation(session, run, call))
        except KernelError as error:
            if error.code == "storage_error":
                raise
            if session.services.draining:
                # Admission refuses all runs now. The call stays open, and is run again after the restart.
                return
            async with session.change() as change:
                tool_calls.settle(change, call, error.message, is_error=True, code="not_run")
