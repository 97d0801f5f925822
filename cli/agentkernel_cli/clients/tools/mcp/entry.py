"""The settings of one MCP server."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import blake2b
from typing import Annotated, Any, Literal, get_args

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

Approval = Literal["never", "deferred", "blocking"]


class InvalidEntry(Exception):
    """Its arguments are the key inside the server's entry, and what is wrong with that key."""


def _split_scopes(scopes: Any) -> Any:
    return scopes.split() if isinstance(scopes, str) else scopes


class OAuth(BaseModel):
    """Takes the keys of Claude Code, VS Code, Gemini CLI and Cursor."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    enabled: bool = True
    client_id: str = Field("", validation_alias=AliasChoices("clientId", "CLIENT_ID", "client_id"))
    client_secret: str = Field("", validation_alias=AliasChoices("clientSecret", "CLIENT_SECRET", "client_secret"))
    issuer: str = ""
    scopes: Annotated[list[Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]] | None, BeforeValidator(_split_scopes)] = (
        Field(None, validation_alias=AliasChoices("scopes", "scope"))
    )
    callback_port: int | None = Field(None, gt=0, lt=65536, validation_alias="callbackPort")
    redirect_uri: str = Field("", validation_alias="redirectUri")


@dataclass(frozen=True)
class ToolRules:
    """Which of a server's tools other clients' settings turn off, or ask the user about."""

    server: str = ""
    allowed: list[list[str]] = field(default_factory=list)
    """A tool must match a pattern in each of these lists."""
    denied: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    named: dict[str, str] = field(default_factory=dict)
    """The key that holds each pattern of the server's own entry."""

    def allows(self, tool: str) -> bool:
        return not self.matches(tool, self.denied) and all(self.matches(tool, each) for each in self.allowed)

    @property
    def allows_none(self) -> bool:
        """A pattern that matches both an empty name and an arbitrary name is for the whole server."""
        return [] in self.allowed or any(self.matches("", [each]) and self.matches("x", [each]) for each in self.denied)

    def matches(self, tool: str, patterns: list[str]) -> bool:
        names = [tool, f"mcp_{self.server}_{tool}", f"Mcp({self.server})", f"Mcp({self.server}:{tool})"]
        for server_name, tool_name in ((self.server, tool), (_as_claude_writes(self.server), _as_claude_writes(tool))):
            names += [f"{server_name}__{tool_name}", f"mcp__{server_name}", f"mcp__{server_name}__{tool_name}"]
        # The model sees a name that its API would refuse with this suffix, and perhaps shortened.
        suffix = "_x" + blake2b(f"{self.server}__{tool}".encode(errors="replace"), digest_size=4).hexdigest()
        is_named = any(name == pattern or fnmatchcase(name, pattern) for name in names for pattern in patterns)
        return is_named or any(pattern.endswith(suffix) for pattern in patterns)


def _as_claude_writes(name: str) -> str:
    return "".join(each if each == "-" or (each.isascii() and each.isalnum()) else "_" for each in name)


class Entry(BaseModel):
    # Ports and the like are often written without quotes.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: str = ""
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuth | None = None
    approval: dict[str, Approval] = {}
    timeout_ms: Annotated[int, Field(ge=0)] = 300_000
    start_timeout_ms: Annotated[int, Field(gt=0)] = 60_000
    rules: ToolRules = ToolRules()
    login_command: str = ""

    @property
    def launch(self) -> object:
        """The settings that need a new connection when they change."""
        return self.model_dump(exclude={"approval", "timeout_ms", "rules"})

    def approval_of(self, tool_name: str) -> Approval:
        """The longest pattern wins, then the strictest mode. Order is ignored, since programs reorder JSON keys."""
        matching = [pattern for pattern in self.approval if fnmatchcase(tool_name, pattern)]
        modes = get_args(Approval)
        best = max(
            matching, key=lambda each: (len(each.replace("*", "")), modes.index(self.approval[each])), default=None
        )
        mode = "never" if best is None else self.approval[best]
        return "blocking" if mode == "never" and self.rules.matches(tool_name, self.rules.asked) else mode
