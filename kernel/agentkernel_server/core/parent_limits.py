"""What a parent agent has forbidden its child also holds in a fork or an import of the child, which has no parent."""

from dataclasses import replace
from typing import get_args

from agentkernel_protocol.payloads.sessions import Toolset
from agentkernel_server.core.builtin_specs import TOOLSETS
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import ApprovalPolicy
from agentkernel_server.model.tool_globs import chooser


def keep_in_copy(copy: SessionState, tools: list[str] | None, ask_first: list[str]) -> None:
    """Turns the limits of the child's `ParentLink` into the copy's own settings and approval policies."""
    settings, blocking = copy.settings, ApprovalPolicy("blocking")
    for name in ask_first:
        if (tool := copy.tools.get(name)) is not None:
            copy.tools[name] = replace(tool, policy=blocking)
        else:
            copy.kept_policies[name] = blocking
    if tools is not None:
        is_chosen = chooser(["*"] if settings.shared_tools is None else settings.shared_tools)
        settings.set("shared_tools", list(filter(is_chosen, tools)))
        toolsets = settings.toolsets if settings.is_own("toolsets") else get_args(Toolset)
        settings.set("toolsets", [each for each in toolsets if TOOLSETS[each].keys() <= set(tools)])
