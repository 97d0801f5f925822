"""Checks a reply before it is recorded: its calls against schemas and policies, its answer against `output_schema`."""

import difflib
import re
from collections.abc import Iterable

import orjson

from agentkernel_server.core.model_step import Step
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.runtime import approval_policies
from agentkernel_server.runtime.services import Services
from agentkernel_server.util.numbers import first_inexact_number

_FENCED = re.compile(r"```\w*\s(.*)```", re.DOTALL)
_MAX_SUGGESTIONS = 8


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
            is_first = len(step.refused_calls) < _MAX_SUGGESTIONS and name not in shown
            step.refused_calls[call_id] = (
                f"There is no tool named {name!r}.{_suggestion(name, shown) if is_first else ''}"
            )
        else:
            # Input must fit the schema that the model was shown, unless a more trusted tool now has the name.
            spec = tool.spec if tool.builtin or shown[name].is_of_run else shown[name]
            tool_input, problem = await schemas.repaired_input(tenant, spec, use["input"])
            if problem:
                step.refused_calls[call_id] = f"The tool was not run, because its input is invalid: {problem}."
            else:
                mode = await approval_policies.approval_needed(state, services, tool, tool_input)
                step.accepted_calls[call_id] = (tool, mode, tool_input)
    if not step.tool_uses and request.output_schema is not None and step.reply.stop_reason != "pause_turn":
        text = step.text.strip()
        try:
            step.output = orjson.loads(fenced[1] if (fenced := _FENCED.fullmatch(text)) else text)
            if number := first_inexact_number(text):
                step.output_problem = f"the number {number} cannot be passed on exactly"
            else:
                step.output_problem = await schemas.problem(tenant, request.output_schema, step.output)
        except orjson.JSONDecodeError as error:
            step.output_problem = f"it is not JSON ({error.msg})"


def _suggestion(wrong: str, names: Iterable[str]) -> str:
    def plain(name: str) -> str:
        return re.sub(r"[\W_]", "", name[:64].casefold())

    by_plain: dict[str, list[str]] = {}
    for name in names:
        by_plain.setdefault(plain(name), []).append(wire_name(name))
    # Models add prefixes such as `functions.`, and leave out those of MCP servers.
    key = plain(wrong)
    near = (
        [key]
        if key in by_plain
        else [each for each in by_plain if each and key and (key.endswith(each) or each.endswith(key))]
    )
    found = [name for each in near or difflib.get_close_matches(key, by_plain) for name in by_plain[each]]
    return f" Did you mean {' or '.join(map(repr, found[:3]))}?" if found else ""
