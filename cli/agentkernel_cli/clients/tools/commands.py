"""`agentkernel workspace` and `agentkernel mcp`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection
from agentkernel_cli.clients.tools.options import ToolOptions, serve_tools
from agentkernel_cli.clients.tools.serve import serve_until_stopped
from agentkernel_cli.terminal import to_stderr


def workspace(
    folder: Annotated[Path, Parameter(name="DIR")],
    /,
    *,
    session: str | None = None,
    sandbox: Annotated[bool, Parameter(negative=())] = False,
    skills: Path | None = None,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Serve the tools read, write, edit, glob, grep and shell for a folder, until stopped.

    File tools cannot leave the folder. Without --sandbox, an approved shell command can do anything that you can.

    Parameters
    ----------
    folder
        The folder that the model works in.
    session
        Serve only this session. Default: all of the tenant's sessions.
    sandbox
        Run commands under bubblewrap, with no network.
    skills
        A folder of SKILL.md files that the model may load.
    """
    tool_options = ToolOptions(workspace=folder, sandbox=sandbox, skills=skills)
    serve_until_stopped(connection, session, lambda target: serve_tools(target, tool_options, to_stderr))


def mcp(file: Path, /, *, session: str | None = None, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Serve the tools of MCP servers, until stopped. Edits to the file apply immediately.

    Parameters
    ----------
    file
        A JSON file with the servers under the key mcpServers.
    session
        Serve only this session. Default: all of the tenant's sessions.
    """
    serve_until_stopped(connection, session, lambda target: serve_tools(target, ToolOptions(mcp=file), to_stderr))
