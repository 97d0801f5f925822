"""Screening a reply before it is recorded: its calls against schemas and gates, its answer against `output_schema`."""

import re
from typing import TYPE_CHECKING

import orjson

from agentkernel_protocol.approvals import ApprovalMode
from agentkernel_protocol.base import Json
from agentkernel_server.core.state.tool import ApprovalPolicy, Tool, strictness
from agentkernel_server.core.state.tool_call import PoolKey
from agentkernel_server.core.steps import Step
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.runtime.tools import approval_policies
from agentkernel_server.store.rows import SessionRef

if TYPE_CHECKING:
    from agentkernel_server.runtime.sessions.session import Session

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)


async def validate_reply(session: "Session", request: ModelRequest, step: Step) -> None:
    """Within the turn that records the step, so that no gate can appear in between."""
    schemas, tenant = session.services.schemas, session.address.tenant
    # Input is held to the schemas that the model was shown. A built-in tool that has since taken a name needs its own.
    shown = {tool.name: tool for tool in request.tools} if step.tool_uses else {}
    for use in step.tool_uses:
        call_id, name = use["id"], use["name"]
        if call_id in step.refused_calls:
            continue
        if request.tool_choice == "none":
            step.refused_calls[call_id] = "Tools are turned off for this answer, so none was run."
        elif name not in shown or (tool := await current_tool(session, name)) is None:
            step.refused_calls[call_id] = f"There is no tool named {name!r}."
        elif problem := await schemas.input_problem(tenant, tool.spec if tool.builtin else shown[name], use["input"]):
            step.refused_calls[call_id] = f"The tool was not run, because its input is invalid: {problem}."
        else:
            step.admitted[call_id] = (tool, await approval_needed(session, tool, use["input"]))
    if not step.tool_uses and request.output_schema is not None:
        text = step.text.strip()
        try:
            step.output = orjson.loads(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
            step.output_problem = await schemas.problem(tenant, request.output_schema, step.output)
        except orjson.JSONDecodeError as error:
            step.output_problem = f"it is not JSON ({error.msg})"


async def current_tool(session: "Session", name: str) -> Tool | None:
    """A child agent's copy of a tool is only what it is offered. Its ancestor's registration decides."""
    tool = session.model_input.tools.get(name)
    if tool is None or not tool.owner:
        return tool
    stored = await session.services.queries.tool(SessionRef(session.address.tenant, tool.owner), name)
    return None if stored is None else Tool.restore(stored | {"owner": tool.owner})


async def approval_needed(session: "Session", tool: Tool, tool_input: Json) -> ApprovalMode:
    """The strictest that a gate on the tool's name, any live executor or a parent agent asks for."""
    key = PoolKey.of(session.address, tool)
    found = await approval_policies.for_call(session, tool)
    found += (peer.gates[key] for peer in session.services.executors.members(key))
    agent = session.state.settings.agent
    if agent is not None and tool.spec.name in agent["ask_first"]:
        found.append(ApprovalPolicy("blocking"))
    return await strictest_match(session, found, tool_input)


async def strictest_match(session: "Session", found: list[ApprovalPolicy], tool_input: Json) -> ApprovalMode:
    schemas, tenant = session.services.schemas, session.address.tenant
    checked: list[ApprovalPolicy] = []
    for gate in sorted(found, key=lambda gate: -strictness(gate.mode)):
        # The same gate usually comes from several places, and checking its schema may be costly.
        if gate.mode != "never" and gate not in checked:
            if gate.when is None or await schemas.may_match(tenant, gate.when, tool_input):
                return gate.mode
            checked.append(gate)
    return "never"
