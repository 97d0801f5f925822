"""A session's settings. Each field says here whether forks, child agents and imports get it."""

import copy
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict

from agentkernel_protocol.base import Json
from agentkernel_server.model.stored import Stored

Target = Literal["fork", "child", "import"]


class ParentLink(TypedDict):
    parent_session_id: str
    root_key: int
    depth: int
    tools: list[str]
    ask_first: list[str]


def _setting(default: Any, *copied_to: Target) -> Any:
    return field(default_factory=lambda: copy.copy(default), metadata={"copied_to": copied_to})


@dataclass(slots=True)
class SessionSettings(Stored):
    title: str = _setting("", "fork", "import")
    metadata: Json = _setting({}, "fork", "child", "import")
    system_prompt: str | None = _setting(None, "fork", "child", "import")
    provider: Json = _setting({}, "fork", "child", "import")
    """The override, without its key. It may hold other secrets, so store it only with `SessionState.put_settings`."""
    toolsets: list[str] = _setting([], "fork", "child", "import")
    shared_tools: list[str] | None = _setting(None, "fork", "import")
    limits: dict[str, int] = _setting({}, "fork", "child", "import")
    thresholds: list[int] = _setting([80], "fork", "import")
    pause_at: int = _setting(0, "import")
    """A fork or a child would pause with no client watching it."""
    pause_timeout_ms: int = _setting(600_000, "fork", "import")
    forked_from: str | None = _setting(None, "import")
    agent: ParentLink | None = _setting(None)
    """Set in a child agent."""

    @classmethod
    def names_copied_to(cls, target: Target) -> list[str]:
        return [each.name for each in fields(cls) if target in each.metadata.get("copied_to", ())]

    def copy_for(self, target: Target) -> "SessionSettings":
        return SessionSettings(**{name: copy.deepcopy(getattr(self, name)) for name in self.names_copied_to(target)})

    @property
    def parent_session_id(self) -> str | None:
        return self.agent["parent_session_id"] if self.agent else None

    def context_settings(self) -> Json:
        return {"thresholds": self.thresholds, "pause_at": self.pause_at, "pause_timeout_ms": self.pause_timeout_ms}
