"""`agentkernel a2a hub`. The hub is a client, but its page is among the server package's files."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agentkernel_cli.clients.a2a.commands import prepare
from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.clients.tools.locations import hub_folder
from agentkernel_server.gateway.http.static import console_routes


def hub(
    *agents: str,
    discover: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    dns_server: str | None = None,
    addr: str = "127.0.0.1:8090",
    data_dir: Path | None = None,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Serve a page from which you direct several agents: the kernel's own, and any others that speak A2A.

    If the kernel has tokens, the page asks for one. The agents of the command line belong to the tenant of --token.

    Parameters
    ----------
    agents
        The URLs of agents to list. With NAME=URL, the agent is @NAME and gets the token in the variable A2A_TOKEN_NAME.
    discover
        List the agents that the DNS SRV records of srv:NAME point to, as they come and go. Repeat it for several.
    dns_server
        IP:PORT of the DNS server for --discover. Default: AGENTKERNEL_DNS_SERVER, else the system's.
    addr
        A loopback HOST:PORT to listen on. Port 0 picks a free port.
    data_dir
        The folder for the hub's agents and conversations. Default: agentkernel/hub in XDG_STATE_HOME.
    """
    prepare()
    from agentkernel_cli.clients.a2a.hub import server

    folder = data_dir.expanduser() if data_dir else hub_folder()
    page = console_routes(page="hub/index.html")
    run_client(server.serve(connection, addr, folder, agents, discover, dns_server, page))
