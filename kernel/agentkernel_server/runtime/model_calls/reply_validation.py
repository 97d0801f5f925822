"""Checks a reply before it is recorded: its calls against schemas and policies, its answer against `output_schema`."""

import re

import orjson

from agentkernel_server.core.model_step import Step
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.services import Services

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)


async def validate_reply(state: SessionState, services: Services, request: ModelRequest, step: Step) -> None:
    """Hold the session lock until the step is recorded, so that no approval policy can be added in between."""
    schemas, tenant = services.schemas, state.row.tenant
    shown = {tool.name: tool for tool in request.tools} if step.tool_uses else {}
    for use in step.tool_uses:
        call_id, name = use["id"], use["name"]
        if call_id in step.refused_calls:
            continue
        if request.tool_choice == "none":
            step.refused_calls[call_id] = "Tools are turned off for this answer, so none was run."
        elif name not in shown or (tool := await approval_policies.current_tool(state, services, name)) is None:
            step.refused_calls[call_id] = f"There is no tool named {name!r}."
        # Input must fit the schema that the model was shown, or that of a built-in tool that has since taken the name.
        elif problem := await schemas.input_problem(tenant, tool.spec if tool.builtin else shown[name], use["input"]):
            step.refused_calls[call_id] = f"The tool was not run, because its input is invalid: {problem}."
        else:
            mode = await approval_policies.approval_needed(state, services, tool, use["input"])
            step.accepted_calls[call_id] = (tool, mode)
    if not step.tool_uses and request.output_schema is not None and step.reply.stop_reason != "pause_turn":
        text = step.text.strip()
        try:
            step.output = orjson.loads(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
            step.output_problem = await schemas.problem(tenant, request.output_schema, step.output)
        except orjson.JSONDecodeError as error:
            step.output_problem = f"it is not JSON ({error.msg})"
