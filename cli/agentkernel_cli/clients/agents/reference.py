"""An agent as a command line names it: `NAME` or `NAME@VERSION`."""

import re
from dataclasses import dataclass

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.terminal import Notify
from agentkernel_client import Client, KernelError, Session
from agentkernel_client.types import Agent

_PINNED = re.compile(r"(.*)@([0-9]{1,15})")


@dataclass(frozen=True)
class AgentReference:
    name: str
    version: int | None = None

    @classmethod
    def parse(cls, text: str) -> "AgentReference":
        """A name may contain `@`, so only final digits are a version."""
        pinned = _PINNED.fullmatch(text)
        reference = cls(pinned[1], int(pinned[2])) if pinned else cls(text)
        if not reference.name or reference.version == 0:
            raise usage_error(f"{text!r} names no agent; write NAME, or NAME@VERSION with a version from 1.")
        return reference

    async def get(self, kernel: Client) -> Agent:
        try:
            return await kernel.agent_get(name=self.name, version=self.version)
        except KernelError as error:
            if error.code != "not_found":
                raise
            what = f"version {self.version} of the agent" if self.version else "agent"
            message = f"There is no {what} {self.name!r}; `agentkernel agents list` shows the agents."
            raise KernelError(error.code, message) from error

    def session(self, kernel: Client, session_id: str | None = None) -> Session:
        return kernel.session(session_id, agent=self.name, agent_version=self.version)


async def checked_agent(kernel: Client, flag: str | None) -> AgentReference | None:
    """Reads `--agent`. An unknown agent fails here, before a title or a tool has created the session."""
    if flag is None:
        return None
    reference = AgentReference.parse(flag)
    await reference.get(kernel)
    return reference


async def warn_of_own_settings(session: Session, notify: Notify) -> None:
    if session.agent is None:
        return
    info = await session.info()
    is_own = {"system_prompt": info["system_prompt_override"], "provider": info["provider_override"]}
    if names := [name for name in is_own if is_own[name]]:
        fix = "use a new session, or send session.update with reset"
        notify(f"The agent's settings are overridden by this session's own {' and '.join(names)}; {fix}.")
