"""Configures the session of an A2A context, from the config file or from an agent definition."""

from a2a.utils.errors import InternalError, InvalidParamsError

from agentkernel_cli.clients.a2a.inbound import input_required, task_store
from agentkernel_cli.clients.a2a.inbound.config import Config
from agentkernel_client import KernelError, Session
from agentkernel_client.types import SessionInfo

_OWNER_KEY = "a2a/agent"
_SETTINGS_KEY = "a2a/settings"


async def set_up(session: Session, config: Config, agent: str) -> None:
    info = await session.info()
    if "a2a_setup" not in info["metadata"]:
        if info["session"] is not None:
            raise InvalidParamsError("This contextId names a session that A2A did not make; give another, or none.")
        # Mark the session first, so that an interrupted setup is not mistaken for another application's session.
        await session.update(metadata={"a2a_setup": ""})
    if await _owner(session, info, agent) != agent:
        raise InvalidParamsError("This contextId belongs to another agent; give each agent its own, or none.")
    # Only once, so that the context stays with an agent that it was handed to.
    if agent and info["agent"] is None:
        await session.update(agent=agent)
        info = await session.info()
    if info["metadata"].get("a2a_setup") == _digest(config, info):
        return
    if await _reset_removed_settings(session, config):
        info = await session.info()
    if config.profile is not None:
        try:
            await session.provider_update(profile=config.profile)
        except KernelError as error:
            raise InternalError(f"The profile in the gateway's config file was refused. {error}") from None
    if config.prompt is not None:
        await session.system_prompt_set(system_prompt=config.prompt)
    if _may_ask(config, info):
        await input_required.offer(session)
    elif any(tool["name"] == input_required.TOOL for tool in (await session.tool_list())["tools"]):
        await session.unregister(input_required.TOOL)
    metadata = info["metadata"] | {"a2a_setup": _digest(config, info)} | ({"a2a_agent": agent} if agent else {})
    # Store the digest last, so that an interrupted setup is repeated.
    await session.call(
        "session.update", {"toolsets": config.toolsets, "shared_tools": config.tools, "metadata": metadata}
    )


def _may_ask(config: Config, info: SessionInfo) -> bool:
    # A child agent would inherit the tool, and its question would reach nobody.
    return config.questions and "agents" not in (info["toolsets"] if config.toolsets is None else config.toolsets)


def _digest(config: Config, info: SessionInfo) -> str:
    settings = config.model_dump_json(include={"prompt", "profile", "toolsets", "tools"})
    return task_store.digest(f"{_may_ask(config, info)} {settings}")


async def _reset_removed_settings(session: Session, config: Config) -> bool:
    """Resets only what an earlier config file set, since a backend may have its own settings in the session."""
    values = {
        "system_prompt": config.prompt,
        "provider": config.profile,
        "toolsets": config.toolsets,
        "shared_tools": config.tools,
    }
    given = [name for name, value in values.items() if value is not None]
    earlier = (await session.store_get(key=_SETTINGS_KEY))["value"] or []
    if removed := [name for name in earlier if name not in given]:
        await session.update(reset=removed)
    if given != earlier:
        await session.store_set(key=_SETTINGS_KEY, value=given)
    return bool(removed)


async def _owner(session: Session, info: SessionInfo, agent: str) -> object:
    """Returns the name of the context's agent. If two agents get a new contextId at once, the first to write wins."""
    if info["metadata"].get("a2a_setup"):
        return info["metadata"].get("a2a_agent", "")
    try:
        await session.store_set(key=_OWNER_KEY, value=agent, expected_version="")
    except KernelError as error:
        if error.code != "conflict":
            raise
        return (await session.store_get(key=_OWNER_KEY))["value"]
    return agent
