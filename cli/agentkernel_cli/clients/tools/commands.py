"""`agentkernel workspace` and `agentkernel mcp`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.clients.tools.options import ToolOptions, serve_tools
from agentkernel_cli.clients.tools.serve import serve_until_stopped
from agentkernel_cli.extras import has_extra, needs_extra
from agentkernel_cli.terminal import to_stderr

mcp = App(name="mcp")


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


@mcp.default
def serve_mcp(file: Path, /, *, session: str | None = None, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Serve the tools of MCP servers, until stopped. Edits to the file apply immediately.

    Parameters
    ----------
    file
        A JSON file with the servers under the key mcpServers.
    session
        Serve only this session. Default: all of the tenant's sessions.
    """
    serve_until_stopped(connection, session, lambda target: serve_tools(target, ToolOptions(mcp=file), to_stderr))


@mcp.command
def login(file: Path, server: str, /, *, browser: bool = True) -> None:
    """Log in to a hosted MCP server with OAuth. Later commands refresh the tokens by themselves.

    Parameters
    ----------
    file
        The JSON file that has the server.
    server
        The server's name in that file.
    browser
        Open the browser. With --no-browser, only print a URL.
    """
    _require_mcp()
    from agentkernel_cli.clients.tools.mcp.login import log_in

    run_client(log_in(file, server, browser=browser))


@mcp.command
def logout(file: Path, server: str, /) -> None:
    """Delete the stored tokens of a hosted MCP server, and ask the server to revoke them.

    Parameters
    ----------
    file
        The JSON file that has the server.
    server
        The server's name in that file.
    """
    _require_mcp()
    from agentkernel_cli.clients.tools.mcp.login import log_out

    run_client(log_out(file, server))


def _require_mcp() -> None:
    if not has_extra("mcp"):
        sys.exit(f"agentkernel: {needs_extra('MCP', 'mcp')}.")
