"""A session's settings. Each field says here whether forks, child agents and imports get it."""

import copy
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict

from agentkernel_protocol.base import Json
from agentkernel_server.core.state.agent import CONTEXT_SETTINGS
from agentkernel_server.model.stored import NOT_IN_FORMAT_1, Stored, to_format_1

Target = Literal["fork", "child", "import"]


class ParentLink(TypedDict):
    parent_session_id: str
    root_key: int
    depth: int
    tools: list[str] | None
    """None for a child that has an agent definition of its own, which then decides."""
    ask_first: list[str]


def _setting(default: Any, *copied_to: Target, in_format_1: bool = True) -> Any:
    metadata = {"copied_to": copied_to} | ({} if in_format_1 else NOT_IN_FORMAT_1)
    return field(default_factory=lambda: copy.copy(default), metadata=metadata)


@dataclass(slots=True)
class SessionSettings(Stored):
    title: str = _setting("", "fork", "import")
    metadata: Json = _setting({}, "fork", "child", "import")
    system_prompt: str | None = _setting(None, "fork", "child", "import")
    provider: Json = _setting({}, "fork", "child", "import")
    """The override, without its key. It may hold other secrets, so store it only with `SessionState.put_settings`."""
    toolsets: list[str] = _setting([], "fork", "child", "import")
    shared_tools: list[str] | None = _setting(None, "fork", "import")
    limits: Json = _setting({}, "fork", "child", "import")
    thresholds: list[int] = _setting([80], "fork", "import")
    pause_at: int = _setting(0, "import")
    """See `context_limits.inherit_pausing`."""
    pause_timeout_ms: int = _setting(600_000, "fork", "import")
    on_pause: Literal["wait", "summarize"] = _setting("wait", "fork", "child", "import", in_format_1=False)
    keep: int | None = _setting(None, "fork", "child", "import", in_format_1=False)
    instructions: str = _setting("", "fork", "child", "import", in_format_1=False)
    hooks: dict[str, str] = _setting({}, "fork", "child", "import", in_format_1=False)
    retention_days: float | None = _setting(None, "fork", "import", in_format_1=False)
    account: str = _setting("", "fork", "import", in_format_1=False)
    """A child gets the account of the run that spawns it."""
    forked_from: str | None = _setting(None, "import")
    agent: ParentLink | None = _setting(None)
    """Set in a child agent."""
    agent_name: str = _setting("", "fork", "import", in_format_1=False)
    agent_version: int | None = _setting(None, "fork", "import", in_format_1=False)
    """None follows the newest version."""
    handed_off_from: str | None = _setting(None, "fork", "import", in_format_1=False)
    forked_step: Json | None = _setting(None, in_format_1=False)
    """In a fork at a step: what else a retry needs to make that step again."""
    explicit: list[str] = _setting([], "fork", "child", "import", in_format_1=False)
    """The settings that the session has set, and that so override its agent's even if they equal their default."""

    def stored(self, *, for_format_1: bool) -> Json:
        """A session that uses no later setting keeps the document, and the `session.json`, of format 1."""
        names = () if for_format_1 else _AFTER_FORMAT_1
        later = {name: value for name in names if (value := getattr(self, name)) != getattr(_DEFAULTS, name)}
        return (self._unknown or {}) | to_format_1(self) | later

    def is_own(self, name: str) -> bool:
        return name in self.explicit or getattr(self, name) != getattr(_DEFAULTS, name)

    def set(self, name: str, value: object) -> None:
        setattr(self, name, value)
        self.explicit = sorted({*self.explicit, name})

    def reset(self, name: str) -> None:
        setattr(self, name, copy.copy(getattr(_DEFAULTS, name)))
        self.explicit = [each for each in self.explicit if each != name]

    @classmethod
    def names_copied_to(cls, target: Target) -> list[str]:
        return [each.name for each in fields(cls) if target in each.metadata.get("copied_to", ())]

    def copy_for(self, target: Target) -> "SessionSettings":
        names = self.names_copied_to(target)
        copied = SessionSettings(**{name: copy.deepcopy(getattr(self, name)) for name in names})
        copied.explicit = [name for name in copied.explicit if name in names]
        return copied

    @property
    def parent_session_id(self) -> str | None:
        return self.agent["parent_session_id"] if self.agent else None

    def context_settings(self) -> Json:
        return {name: getattr(self, name) for name in CONTEXT_SETTINGS}


_DEFAULTS = SessionSettings()
_AFTER_FORMAT_1 = [each.name for each in fields(SessionSettings) if "format" in each.metadata]
