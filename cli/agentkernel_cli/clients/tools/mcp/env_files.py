"""Finds the files that an MCP file names in `envFile`, so that the workspace can protect them."""

import contextlib
import os
from pathlib import Path

from agentkernel_cli.clients.tools.mcp.document import read_document
from agentkernel_cli.clients.tools.mcp.entry import InvalidEntry
from agentkernel_cli.clients.tools.mcp.variables import Variables
from agentkernel_client import KernelError


class EnvFiles:
    """A file stays in the set, because a server keeps its settings after an invalid edit of the MCP file."""

    def __init__(self, mcp_file: Path) -> None:
        self._mcp_file = mcp_file
        self._data = b""
        self._paths: frozenset[str] = frozenset()

    def now(self) -> frozenset[str]:
        with contextlib.suppress(OSError, KernelError):
            # Reading a pipe would take its content from the servers.
            if self._mcp_file.is_file() and (data := self._mcp_file.read_bytes()) != self._data:
                self._paths |= _named_in(data, self._mcp_file)
                self._data = data
        return self._paths


def _named_in(data: bytes, mcp_file: Path) -> set[str]:
    """Includes the servers that are turned off, whose keys are as secret."""
    document, paths = read_document(data, mcp_file), set()
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    for entry in servers.values() if isinstance(servers, dict) else ():
        if isinstance(entry, dict) and "envFile" in entry:
            with contextlib.suppress(InvalidEntry):
                paths.add(os.path.abspath(Variables(mcp_file, document.get("inputs")).env_file_path(entry["envFile"])))
    return paths
