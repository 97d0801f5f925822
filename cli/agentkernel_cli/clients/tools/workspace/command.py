"""`agentkernel workspace`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection
from agentkernel_cli.clients.tools.options import Equipment, serve_equipment
from agentkernel_cli.clients.tools.serve import provide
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

    File tools cannot leave the folder. The shell is no sandbox: an approved command can do all that you can.

    Parameters
    ----------
    folder
        Where the model works.
    session
        The one session to serve. Default: all of the tenant's.
    sandbox
        Run commands under bubblewrap, with no network.
    skills
        A folder of SKILL.md files that the model may load.
    """
    equipment = Equipment(workspace=folder, sandbox=sandbox, skills=skills)
    provide(connection, session, lambda target: serve_equipment(target, equipment, to_stderr))
