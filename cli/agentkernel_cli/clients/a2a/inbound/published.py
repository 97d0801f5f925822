"""Which agent definitions a gateway serves, and at which paths."""

from dataclasses import dataclass
from urllib.parse import quote, unquote

from agentkernel_client import Client
from agentkernel_client.types import AgentSummary

INDEX_PATH = "/agents/"


@dataclass(frozen=True)
class Published:
    """If it is empty, the gateway serves one agent at `/`, which has no definition and whose name is empty."""

    names: tuple[str, ...] = ()
    all_agents: bool = False

    def __bool__(self) -> bool:
        return self.all_agents or bool(self.names)

    def includes(self, name: str) -> bool:
        if not self:
            return not name
        # A client would resolve the dots before it sent the request.
        return name not in ("", ".", "..") and (self.all_agents or name in self.names)

    async def agents(self, kernel: Client) -> list[AgentSummary]:
        page = await kernel.agent_list()
        found = page["agents"]
        while cursor := page["next_cursor"]:
            page = await kernel.agent_list(cursor=cursor)
            found += page["agents"]
        return [agent for agent in found if self.includes(agent["name"])]


def url_of(base_url: str, name: str) -> str:
    return f"{base_url.rstrip('/')}{INDEX_PATH}{quote(name, safe='')}/" if name else base_url


def split_path(raw_path: bytes) -> tuple[str, str]:
    """Returns the agent's name and the rest of the path. A name may hold an escaped slash, so this needs raw bytes."""
    path = raw_path.decode(errors="replace")
    if not path.startswith(INDEX_PATH):
        return "", unquote(path)
    name, _, rest = path.removeprefix(INDEX_PATH).partition("/")
    return unquote(name), f"/{unquote(rest)}"
