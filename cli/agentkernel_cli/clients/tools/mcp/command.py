"""`agentkernel mcp`."""

from pathlib import Path

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection
from agentkernel_cli.clients.tools.options import Equipment, serve_equipment
from agentkernel_cli.clients.tools.serve import provide
from agentkernel_cli.terminal import to_stderr


def mcp(file: Path, /, *, session: str | None = None, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Serve the tools of MCP servers, until stopped. Edits to the file apply at once.

    Parameters
    ----------
    file
        JSON, with the servers under the key mcpServers.
    session
        The one session to serve. Default: all of the tenant's.
    """
    provide(connection, session, lambda target: serve_equipment(target, Equipment(mcp=file), to_stderr))
