"""Prepares the fork in which one turn is replayed. No run starts in it before all of its tools are external."""

from fnmatch import fnmatchcase
from typing import Any

from agentkernel_cli.clients.replay.record import Record
from agentkernel_cli.clients.replay.turns import Turn
from agentkernel_client import Client, KernelError, Session
from agentkernel_client.types import Agent, ToolSummary

RESULT_READ = "result_read"
"""This built-in tool only reads the fork's own history, by ids that differ in each run. So the kernel answers it."""


def fork_point(record: Record, turn: Turn) -> dict[str, Any]:
    """Returns the fields of `session.fork` for the moment before the turn."""
    source = {"source_session_id": record.session.id}
    if record.first_step(turn):
        return source | {"run_id": turn.run_id, "step": turn.step}
    return source | {"through_message_id": turn.after_message_id}


async def prepare(fork: Session, record: Record, agent: Agent | None) -> list[str]:
    """Returns the names of the tools that the model will be offered."""
    # The application must not take the fork's calls for those of one of its own sessions.
    await fork.update(title="Replay", metadata={"agentkernel_replay": True})
    if agent:
        await _switch_agent(fork, agent, has_own_provider=record.info["provider_override"])
    elif (info := await fork.info())["agent"] and not info["agent_pinned"]:
        # A newer version could offer another built-in tool.
        await fork.update(agent=info["agent"], agent_version=info["agent_version"])
    await fork.context_configure(pause_at=0)
    tools = await _tools(fork)
    names = [tool["name"] for tool in tools if (tool["name"], tool["client_id"]) != (RESULT_READ, "kernel")]
    if len(names) < len(tools):
        # Any tool may have that label. This command removes such a tool, and leaves the built-in one.
        await fork.call("tool.unregister", {"tool_name": RESULT_READ})
    # All are read first, since the tools for deferred approvals are withdrawn with the last gate.
    for details in [await fork.tool_get(tool_name=name) for name in names]:
        tool = details["tool"]
        definition = {"tool_name": tool["name"], "description": tool["description"], "schema": tool["input_schema"]}
        await _register_external(fork, definition | {"max_result_tokens": details["registration"]["max_result_tokens"]})
    await fork.update(shared_tools=[], toolsets=[])
    return names


async def _switch_agent(fork: Session, agent: Agent, *, has_own_provider: bool) -> None:
    """Drops the fork's own settings, which would win over the agent's."""
    choices = agent.get("shared_tools")
    connected = {tool["name"] for tool in await _tools(fork.client)}
    for name in (tool["name"] for tool in await _tools(fork) if tool["shared"]):
        # The fork's copy of a shared tool stays only if the agent wants it and no worker offers the tool now.
        is_wanted = choices is None or any(name == choice or fnmatchcase(name, choice) for choice in choices)
        if name in connected or not is_wanted:
            await fork.call("tool.unregister", {"tool_name": name})
    # A session's own provider settings may hold the only key, so the agent's are put over them.
    provider = agent.get("provider") or {}
    profile = (await fork.provider_get())["provider"]["profile"]
    keeps_provider = has_own_provider and provider.get("profile", profile) == profile
    await fork.update(
        agent=agent["name"],
        agent_version=agent["version"],
        reset=["system_prompt", "shared_tools", "toolsets", "limits"],
    )
    if keeps_provider:
        await fork.call("provider.update", {name: value for name, value in provider.items() if name != "profile"})
    else:
        await fork.update(reset=["provider"])


async def _tools(owner: Client | Session) -> list[ToolSummary]:
    listing = await owner.tool_list()
    if listing["has_more"]:
        message = "The list of tools does not fit in a frame, so they cannot all be replaced; raise max_frame_bytes."
        raise KernelError("limit_exceeded", message)
    return listing["tools"]


async def _register_external(fork: Session, definition: dict[str, Any]) -> None:
    try:
        await fork.call("tool.register", definition | {"external": True})
    except KernelError as error:
        if error.code != "forbidden":
            raise
        # Only an admin may lift a gate. The strictest gate is always allowed, and the replay approves such calls.
        await fork.call("tool.register", definition | {"external": True, "approval": "blocking"})
