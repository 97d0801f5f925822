"""Registering and listing tools."""

from collections.abc import Mapping

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.frames import NoParams
from agentkernel_protocol.payloads.tools import ToolChoice, ToolRegister
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.core.state.tool import Tool, check_takes_an_object
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.errors import KernelError
from agentkernel_server.providers.request.schemas import with_object_root
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.tools.shared import check_room


@handles("tool.register")
async def register(request: Request, params: ToolRegister) -> Json:
    if params.ack and params.idempotent:
        raise KernelError(
            "invalid_request", "A tool cannot be both ack and idempotent; keep the one that is true of it."
        )
    if params.external and not request.session_id:
        raise KernelError("invalid_request", "An external tool belongs to a session; give the command a session_id.")
    if not params.external:
        request.check_has_connection("A tool that is not external")
    tool = Tool.registered(params, shared=not request.session_id)
    tool.client_id = tool.client_id or request.client.connection_id
    tool.spec.schema = await request.services.schemas.usable_tool_schema(request.client.tenant, tool.spec.schema)
    check_takes_an_object(tool.spec.schema)
    await _check_policy(request, tool)
    response: Json = {"registered": params.tool_name, "session_id": request.session_id}
    if tool.shared:
        await request.services.shared_tools.register(request.client, tool)
    else:
        await _register_in_session(request, tool)
        response["current_seq"] = request.session.current_seq(request.session.state.row)
    request.registry.wake_callers(PoolKey(*request.address, params.tool_name))
    return response


async def _check_policy(request: Request, tool: Tool) -> None:
    if tool.policy.when is not None:
        if tool.policy.mode == "never":
            raise KernelError("invalid_request", "approval_when needs an approval; set it to blocking or deferred.")
        await request.services.schemas.check(request.client.tenant, tool.policy.when, "approval_when")
    if not tool.shared:
        state = request.session.state
        await approval_policies.check_session_registration(state, request.services, tool, by_admin=request.is_admin)
    elif not request.is_admin:
        await approval_policies.check_shared_registration(request.services, request.client.tenant, tool)


async def _register_in_session(request: Request, tool: Tool) -> None:
    state, name = request.session.state, tool.spec.name
    if name not in state.tools:
        check_room(state.tools, request.services.settings)
    tool.keep_spec_of(state.tools.get(name))
    async with request.session.change() as change:
        if tool != state.tools.get(name):
            state.tools = state.tools | {name: tool}
            change.transaction.put_tool(name, tool.stored())
            change.touch(len(change.state.tools))
        approval_policies.drop_kept(change, name)
        change.emit(events.TOOL_REGISTERED(_tool_event(request, tool)))
    if tool.external:
        request.services.executors.remove_pool(PoolKey(*request.address, name))
    else:
        request.services.executors.join(request.client, PoolKey(*request.address, name), tool)


@handles("tool.unregister")
async def unregister(request: Request, params: ToolChoice) -> Json:
    name = params.tool_name
    key = PoolKey(*request.address, name)
    if not request.session_id:
        request.check_has_connection("Withdrawing from a shared tool")
        request.services.executors.leave(request.client, key)
        request.registry.pool_shrank(key)
    elif tool := request.session.state.tools.get(name):
        async with request.session.change() as change:
            change.state.tools = {other: each for other, each in change.state.tools.items() if other != name}
            change.transaction.drop_tool(name)
            approval_policies.keep(change, tool)
            change.touch(len(change.state.tools))
            change.emit(events.TOOL_UNREGISTERED(_tool_event(request, tool)))
        request.services.executors.remove_pool(key)
    return {"unregistered": name, "session_id": request.session_id}


def _tool_event(request: Request, tool: Tool) -> events.ToolChanged:
    return {"tool_name": tool.spec.name, "client_id": tool.client_id, "session_id": request.session_id}


def _offered(request: Request) -> Mapping[str, Tool]:
    if request.session_id:
        return request.session.model_input.tools
    return request.services.shared_tools.of(request.client.tenant)


@handles("tool.list")
async def list_tools(request: Request, params: NoParams) -> Json:
    def summary(name: str, tool: Tool) -> Json:
        key = PoolKey.of(request.address, tool)
        return {
            "name": name,
            "description": tool.spec.description,
            "client_id": tool.client_id,
            "timeout_ms": tool.timeout_ms,
            "tags": tool.tags,
            "shared": tool.shared,
            "executors": request.services.executors.pool_size(key),
        }

    tools = _offered(request)
    listing = Listing(request).extend(summary(name, tools[name]) for name in sorted(tools))
    return {"session_id": request.session_id, "count": len(tools), "tools": listing.items, "has_more": listing.has_more}


@handles("tool.get")
async def get(request: Request, params: ToolChoice) -> Json:
    tool = _offered(request).get(params.tool_name)
    if tool is None:
        raise KernelError("not_found", f"There is no tool {params.tool_name!r} here; tool.list returns the names.")
    definition = {"name": tool.spec.name, "description": tool.spec.description, "input_schema": tool.spec.schema}
    compiled = with_object_root(tool.spec.schema, needs_properties=True)
    compiled.setdefault("required", [])
    definition["compiled_schemas"] = {"claude": compiled, "openai": compiled}
    return {"tool": definition, "registration": tool.registration()}
