"""The built-in tools, as the model is offered them."""

from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.model.messages import ToolSpec


def _text(description: str) -> Json:
    return {"type": "string", "minLength": 1, "description": description}


def _names(description: str) -> Json:
    return {"type": "array", "items": {"type": "string"}, "description": description}


def _tool(name: str, description: str, required: Json | None = None, optional: Json | None = None) -> Tool:
    schema = {"type": "object", "properties": (required or {}) | (optional or {}), "required": list(required or ())}
    return Tool(ToolSpec(name, description, schema), client_id="kernel", builtin=True)


_APPROVAL = {"id": _text("The approval's id.")}
_AGENT = {"agent_id": _text("The id that agent_spawn gave.")}

_TOOLSETS = {
    "context": [
        _tool("context_status", "Says how full your context window is, and lists your pins."),
        _tool(
            "context_pin",
            "Keeps a note in view whatever is evicted. Pinning a label again replaces its note.",
            {"label": _text("A short name."), "content": _text("The note.")},
        ),
        _tool("context_unpin", "Removes a pin.", {"label": _text("The pin's name.")}),
        _tool(
            "context_evict",
            "Frees context: hides all earlier steps, and shows your summary instead. Pins and the user's present "
            "request stay.",
            {"summary": _text("All that you still need to know. It replaces any earlier summary.")},
        ),
        _tool(
            "history_search",
            "Finds text in the whole conversation, evicted parts too. Gives the newest matches.",
            {"query": _text("Exact text, in any case.")},
        ),
    ],
    "agents": [
        _tool(
            "agent_spawn",
            "Starts a child agent on a task, and gives its id at once. Children work in parallel; agent_wait gives "
            "their results.",
            {"task": _text("The whole task: the child sees nothing of this conversation.")},
            {
                "system_prompt": _text("Leave it out to pass on yours."),
                "tools": _names("Which of your tools it gets. Leave it out for all."),
                "ask_first": _names("Tools that it may call only with approval, which agent_decide gives."),
            },
        ),
        _tool("agent_send", "Sends a child a further message.", _AGENT | {"message": _text("What to tell it.")}),
        _tool(
            "agent_wait",
            "Waits until children have finished or one needs your decision, and gives their results.",
            optional={"agent_ids": _names("Leave it out for all of your children.")},
        ),
        _tool("agent_list", "Lists your children and their status."),
        _tool("agent_cancel", "Stops a child and its own children.", _AGENT),
        _tool(
            "agent_decide",
            "Approves or denies a child's call. You may decide only a call that you could make without approval.",
            {"approval_id": _text("From agent_wait."), "approve": {"type": "boolean"}},
            {"reason": _text("The child is told it.")},
        ),
    ],
    # Offered with any tool whose approval is deferred.
    "approvals": [
        _tool(
            "approval_commit",
            "Asks for a decision on a call that needs approval. You will be told it in a later message.",
            _APPROVAL | {"reason": _text("Why the call should be made.")},
        ),
        _tool("approval_list", "Lists your open approvals."),
        _tool("approval_cancel", "Withdraws an approval that you no longer need.", _APPROVAL),
        _tool("approval_redeem", "Makes an approved call, once, and gives its result.", _APPROVAL),
    ],
}

RESULT_READ = _tool(
    "result_read",
    "Reads more of a tool's result that was shortened.",
    {
        "call_id": _text("From the note in the result."),
        "offset": {"type": "integer", "minimum": 0, "description": "The character to start at."},
    },
)

AGENT_HANDOFF = _tool(
    "agent_handoff",
    "Hands this conversation to another agent, which takes over from the next step.",
    {"agent": _text("The agent's name.")},
)

TOOLSETS = {name: {tool.spec.name: tool for tool in tools} for name, tools in _TOOLSETS.items()}
BUILTIN_TOOLS = {
    tool.spec.name: tool for tools in (*_TOOLSETS.values(), [RESULT_READ, AGENT_HANDOFF]) for tool in tools
}
HANDOFF_TOOL_NAMES = ("agent_handoff", "agent_spawn")


def handoff_tools(descriptions: dict[str, str]) -> dict[str, Tool]:
    """Returns `agent_handoff` and `agent_spawn` with a choice among these agents."""
    listing = "".join(f"\n{name}: {description}" for name, description in descriptions.items() if description)
    texts = "The agent that takes over.", "The child's role. Leave it out for a child like you."
    schemas = {}
    for name, text in zip(HANDOFF_TOOL_NAMES, texts, strict=True):
        schema = BUILTIN_TOOLS[name].spec.schema
        choice = {"type": "string", "enum": list(descriptions), "description": text + listing}
        schemas[name] = schema | {"properties": schema["properties"] | {"agent": choice}}
    return with_schemas(schemas)


def with_schemas(schemas: dict[str, Json]) -> dict[str, Tool]:
    """Returns the named built-in tools, each with another schema."""
    return {
        name: replace(BUILTIN_TOOLS[name], spec=replace(BUILTIN_TOOLS[name].spec, schema=schema))
        for name, schema in schemas.items()
    }
