"""Which approval policies apply to a tool's name in a session. The caller holds the session lock.

A policy, which the user docs call a gate, belongs to the name and not to one definition. So it also applies to a
shared, built-in or newly registered tool that takes the name later, and only an admin's registration removes it.
"""

from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.approvals import ApprovalMode
from agentkernel_server.core.change import Change
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool, strictness, too_many_policies
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.services import Services
from agentkernel_server.store.queries import policies
from agentkernel_server.store.rows import SessionRef

_NO_APPROVAL = ApprovalPolicy()


async def current_tool(state: SessionState, services: Services, name: str) -> Tool | None:
    """For a child agent's copy of a tool, returns the tool as its ancestor has it registered now."""
    tool = ModelInput(state, services).tools.get(name)
    if tool is None or not tool.owner:
        return tool
    stored = await services.queries.tool(SessionRef(state.row.tenant, tool.owner), name)
    return None if stored is None else Tool.restore(stored | {"owner": tool.owner})


async def approval_needed(state: SessionState, services: Services, tool: Tool, tool_input: Json) -> ApprovalMode:
    """Returns the strictest mode that the name's policies, a connected executor or a parent agent asks for."""
    name, agent = tool.tool_name, state.settings.agent
    policies = [tool.policy, *own_policies(state, name)]
    if tool.owner or not tool.by_admin:
        policies += await _of_ancestors(state, services, name)
    if not tool.by_admin:
        shared = PoolKey(state.row.tenant, "", name)
        policies += _of_shared_tool(services, shared), await services.shared_tools.policies.for_call(shared)
    key = PoolKey.of(state.row.address, tool)
    policies += (executor.policies[key] for executor in services.executors.members(key))
    if agent is not None and name in agent["ask_first"]:
        policies.append(ApprovalPolicy("blocking"))
    return await strictest_match(services, state.row.tenant, policies, tool_input)


async def strictest_match(services: Services, tenant: str, policies: list[ApprovalPolicy], given: Json) -> ApprovalMode:
    checked: list[ApprovalPolicy] = []
    for policy in sorted(policies, key=lambda policy: -strictness(policy.mode)):
        # The same policy usually comes from several places, and checking its schema may be costly.
        if policy.mode != "never" and policy not in checked:
            if policy.when is None or await services.schemas.may_match(tenant, policy.when, given):
                return policy.mode
            checked.append(policy)
    return "never"


def own_policies(state: SessionState, name: str) -> list[ApprovalPolicy]:
    """Returns the policies that were registered in this session itself."""
    tool = _own_tool(state, name)
    return [state.kept_policies.get(name, _NO_APPROVAL), tool.policy if tool else _NO_APPROVAL]


async def check_shared_registration(services: Services, tenant: str, tool: Tool) -> None:
    """For a client that is not an admin."""
    _refuse_if_weaker(tool, await _of_shared_name(services, PoolKey(tenant, "", tool.tool_name)))


async def check_session_registration(state: SessionState, services: Services, tool: Tool, *, by_admin: bool) -> None:
    """Also sets `tool.by_admin`, which a client's registration keeps from the registration that it replaces."""
    name = tool.tool_name
    earlier = _own_tool(state, name)
    tool.by_admin = by_admin or (earlier is not None and earlier.by_admin)
    if not by_admin:
        policies = own_policies(state, name)
        if not tool.by_admin:
            policies += await _of_ancestors(state, services, name)
            policies += await _of_shared_name(services, PoolKey(state.row.tenant, "", name))
        _refuse_if_weaker(tool, policies)
    # The limit is checked here because `tool.unregister`, which keeps a policy, must always succeed.
    if tool.policy.mode != "never" and state.kept_policies:
        names = {*state.kept_policies, *(each for each, other in state.tools.items() if other.policy.mode != "never")}
        if name not in names and len(names) >= services.settings.max_tools_per_session:
            raise too_many_policies(len(names), min(state.kept_policies))


def keep(change: Change, tool: Tool) -> None:
    """Keeps the policy of a tool that is being unregistered. A child agent's copy needs none: its ancestor has it."""
    if tool.policy.mode != "never" and not tool.owner:
        kept, name = change.state.kept_policies, tool.tool_name
        kept[name] = tool.policy.combined_with(kept.get(name, _NO_APPROVAL))
        change.transaction.put_gate(name, kept[name].stored(name))


def drop_kept(change: Change, name: str) -> None:
    """For a checked registration: the new tool carries the policy, or an admin has removed it."""
    if change.state.kept_policies.pop(name, None):
        change.transaction.drop_gate(name)


async def copy_to_fork(source: SessionState, fork: SessionState, services: Services, *, by_admin: bool) -> None:
    """Copies tools and kept policies. A fork has no ancestors, so it also takes over their policies."""
    kept = dict(source.kept_policies)
    if source.settings.agent is not None:
        for stored in await policies.of_ancestors(services.database, source.row.session_key, None):
            name, policy = stored["tool_name"], ApprovalPolicy.restore(stored)
            own = _own_tool(source, name)
            if policy.mode != "never" and not (own and own.by_admin):
                kept[name] = policy.combined_with(kept.get(name, _NO_APPROVAL))
    tools = {}
    for name, tool in source.tools.items():
        policy = tool.policy.combined_with(kept.pop(name, _NO_APPROVAL))
        tools[name] = replace(tool, owner="", policy=policy, by_admin=by_admin and tool.by_admin and not tool.owner)
    fork.tools, fork.kept_policies = tools, kept


def replace_tools_of_fork(fork: SessionState, earlier: list[Tool]) -> None:
    """Gives a fork the tools of a past step. Each present policy stays, so going back weakens none."""
    kept = fork.kept_policies | {name: tool.policy for name, tool in fork.tools.items() if tool.policy.mode != "never"}
    fork.tools = {}
    for tool in earlier:
        policy = tool.policy.combined_with(kept.pop(tool.tool_name, _NO_APPROVAL))
        fork.tools[tool.tool_name] = replace(tool, owner="", policy=policy, by_admin=False, pinned=tool.shared)
    fork.kept_policies = kept


def _own_tool(state: SessionState, name: str) -> Tool | None:
    tool = state.tools.get(name)
    return None if tool is None or tool.owner else tool


async def _of_ancestors(state: SessionState, services: Services, name: str) -> list[ApprovalPolicy]:
    if state.settings.agent is None:
        return []
    stored = await policies.of_ancestors(services.database, state.row.session_key, name)
    return [ApprovalPolicy.restore(each) for each in stored]


def _of_shared_tool(services: Services, key: PoolKey) -> ApprovalPolicy:
    tool = services.shared_tools.of(key.tenant).get(key.tool_name)
    return tool.policy if tool else _NO_APPROVAL


async def _of_shared_name(services: Services, key: PoolKey) -> list[ApprovalPolicy]:
    return [_of_shared_tool(services, key), await services.shared_tools.policies.read(key)]


def _refuse_if_weaker(tool: Tool, policies: list[ApprovalPolicy]) -> None:
    required = _NO_APPROVAL
    for policy in policies:
        required = required.combined_with(policy)
    if tool.policy.is_weaker_than(required):
        when = "no approval_when" if required.when is None else "the same approval_when as before, or none"
        message = (
            f"The name {tool.tool_name[:80]!r} has an approval gate, which only an admin may weaken; "
            f"register it with approval {required.mode!r} and {when}."
        )
        raise KernelError("forbidden", message)
