"""Which approval gates hold for a tool's name in a session, and how they outlive a registration.

A gate belongs to the name, not to one definition. So it also holds for a shared, built-in or newly registered tool
that takes the name later, and only an admin's registration lifts it.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

from agentkernel_server.core.change import Change
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool, too_many_gates
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.services import Services
from agentkernel_server.store import policy_queries

if TYPE_CHECKING:
    from agentkernel_server.runtime.sessions.session import Session


def own_gates(state: SessionState, name: str) -> list[ApprovalPolicy]:
    """The gates that were registered in this session itself."""
    tool = _own_tool(state, name)
    return [state.kept_policies.get(name, ApprovalPolicy()), tool.gate if tool else ApprovalPolicy()]


async def for_call(session: "Session", tool: Tool) -> list[ApprovalPolicy]:
    """Within a turn. `tool` is from `screening.current_tool`."""
    name, services = tool.tool_name, session.services
    gates = [tool.gate, *own_gates(session.state, name)]
    if tool.owner or not tool.by_admin:
        gates += await _of_ancestors(session, name)
    if not tool.by_admin:
        key = PoolKey(session.address.tenant, "", name)
        gates += [_of_offered_shared_tool(services, key), await services.shared_tools.gates.for_call(key)]
    return gates


async def check_shared_registration(services: Services, tenant: str, tool: Tool) -> None:
    """For a client that is not an admin."""
    _refuse_if_weaker(tool, await _of_shared_name(services, PoolKey(tenant, "", tool.tool_name)))


async def check_session_registration(session: "Session", tool: Tool, *, by_admin: bool) -> None:
    """Within a turn. Also sets `tool.by_admin`, which a client's registration keeps from the one that it replaces."""
    state, name = session.state, tool.tool_name
    earlier = _own_tool(state, name)
    tool.by_admin = by_admin or (earlier is not None and earlier.by_admin)
    if not by_admin:
        gates = own_gates(state, name)
        if not tool.by_admin:
            gates += await _of_ancestors(session, name)
            gates += await _of_shared_name(session.services, PoolKey(session.address.tenant, "", name))
        _refuse_if_weaker(tool, gates)
    # Checked here and not at tool.unregister, which must always work.
    if tool.gate.mode != "never" and state.kept_policies:
        gated = state.kept_policies.keys() | {each for each, other in state.tools.items() if other.gate.mode != "never"}
        if name not in gated and len(gated) >= session.services.settings.max_tools_per_session:
            raise too_many_gates(len(gated), min(state.kept_policies))


def keep(change: Change, tool: Tool) -> None:
    """As the tool is unregistered. A child agent's copy leaves nothing, since its ancestor has the gate."""
    if tool.gate.mode != "never" and not tool.owner:
        kept, name = change.state.kept_policies, tool.tool_name
        kept[name] = tool.gate.combined_with(kept.get(name, ApprovalPolicy()))
        change.transaction.put_gate(name, kept[name].stored(name))


def drop_kept(change: Change, name: str) -> None:
    """As a checked registration takes the name: the new tool carries the gate, or an admin has lifted it."""
    if change.state.kept_policies.pop(name, None):
        change.transaction.drop_gate(name)


async def for_fork(source: "Session", *, by_admin: bool) -> tuple[dict[str, Tool], dict[str, ApprovalPolicy]]:
    """Within a turn. Returns a fork's tools and kept gates. A fork has no ancestors, so it takes over their gates."""
    state, kept = source.state, dict(source.state.kept_policies)
    if state.settings.agent is not None:
        for stored in await policy_queries.of_ancestors(source.services.database, state.row.session_key, None):
            name, gate = stored["tool_name"], ApprovalPolicy.restore(stored)
            own = _own_tool(state, name)
            if gate.mode != "never" and not (own and own.by_admin):
                kept[name] = gate.combined_with(kept.get(name, ApprovalPolicy()))
    tools = {}
    for name, tool in state.tools.items():
        gate = tool.gate.combined_with(kept.pop(name, ApprovalPolicy()))
        tools[name] = replace(tool, owner="", gate=gate, by_admin=by_admin and tool.by_admin and not tool.owner)
    return tools, kept


def save_kept(change: Change) -> None:
    for name, gate in change.state.kept_policies.items():
        change.transaction.put_gate(name, gate.stored(name))


def _own_tool(state: SessionState, name: str) -> Tool | None:
    tool = state.tools.get(name)
    return None if tool is None or tool.owner else tool


async def _of_ancestors(session: "Session", name: str) -> list[ApprovalPolicy]:
    if session.state.settings.agent is None:
        return []
    stored = await policy_queries.of_ancestors(session.services.database, session.state.row.session_key, name)
    return [ApprovalPolicy.restore(each) for each in stored]


def _of_offered_shared_tool(services: Services, key: PoolKey) -> ApprovalPolicy:
    tool = services.shared_tools.of(key.tenant).get(key.tool_name)
    return tool.gate if tool else ApprovalPolicy()


async def _of_shared_name(services: Services, key: PoolKey) -> list[ApprovalPolicy]:
    return [_of_offered_shared_tool(services, key), await services.shared_tools.gates.read(key)]


def _refuse_if_weaker(tool: Tool, gates: list[ApprovalPolicy]) -> None:
    required = ApprovalPolicy()
    for gate in gates:
        required = required.combined_with(gate)
    if tool.gate.is_weaker_than(required):
        when = "no approval_when" if required.when is None else "the same approval_when as before, or none"
        message = (
            f"The name {tool.tool_name[:80]!r} has an approval gate, which only an admin may weaken; "
            f"register it with approval {required.mode!r} and {when}."
        )
        raise KernelError("forbidden", message)
