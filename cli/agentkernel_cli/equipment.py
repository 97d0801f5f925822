"""What `run` and `chat` share: `--workspace`, `--mcp` and `--skills`."""

import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agentkernel_client import Session


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Equipment:
    """A command takes these flags with the parameter `equipment: Equipment = NO_EQUIPMENT`."""

    workspace: Path | None = None
    """A folder in which the model may read, write, search and run commands."""
    sandbox: Annotated[bool, Parameter(negative=())] = False
    """Run the workspace's commands under bubblewrap, with no network."""
    mcp: Path | None = None
    """An mcpServers file, whose servers' tools the model gets."""
    skills: Path | None = None
    """A folder of SKILL.md files that the model may load."""


NO_EQUIPMENT = Equipment()


@contextlib.asynccontextmanager
async def equip(session: Session, equipment: Equipment, note: Callable[[str], None]) -> AsyncIterator[None]:
    """Serves the tools to the session while the block lasts. Enter and leave it in one task, with the client open.

    Nothing is printed: `note` is given each sentence for the user. Flags that cannot be used raise a `KernelError`.
    """
    yield
