"""`agentkernel a2a`."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client
from agentkernel_cli.extras import has_extra, needs_extra

app = App(name="a2a", help="Publish the kernel as an A2A agent, or use other agents as tools.")
app.command("agentkernel_cli.admin.hub:hub", name="hub", help="Serve a page from which you direct several agents.")


def prepare() -> None:
    if not has_extra("a2a"):
        sys.exit(f"agentkernel: {needs_extra('A2A', 'a2a')}.")
    # The A2A library's deprecated tracing would wrap every method.
    os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
    logging.basicConfig(format="agentkernel: %(message)s", level=logging.WARNING)
    # The library logs a traceback for each malformed request, although the caller already gets the error.
    logging.getLogger("a2a").setLevel(logging.CRITICAL)


@app.command
def serve(
    *,
    agent: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    all_agents: Annotated[bool, Parameter(negative=())] = False,
    addr: str = "127.0.0.1:8080",
    config: Path | None = None,
    no_auth: Annotated[bool, Parameter(negative=())] = False,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Publish a running kernel as an A2A agent, or its agent definitions as one A2A agent each.

    Each caller must send its own kernel token. --token is never used for a caller's task: it only reads the cards of
    its tenant's agents, and resumes its tenant's pending push notifications at start-up.

    Parameters
    ----------
    agent
        An agent definition to serve at /agents/NAME/. Repeat it for several.
    all_agents
        Serve every agent definition, including those that are added later.
    addr
        HOST:PORT to listen on. Port 0 picks a free port.
    config
        A TOML file with the card, prompt, profile, tools and allowed push URLs.
    no_auth
        If the kernel has no tokens, also accept callers from other machines.
    """
    prepare()
    from agentkernel_cli.clients.a2a.inbound import server
    from agentkernel_cli.clients.a2a.inbound.published import Published

    published = Published(tuple(dict.fromkeys(agent)), all_agents)
    run_client(server.serve(connection, addr, config, published, no_auth=no_auth))


@app.command
def connect(
    agents: tuple[str, ...] = (),
    /,
    *,
    discover: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    dns_server: str | None = None,
    max_hops: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 4,
    connection: Connection = FROM_ENVIRONMENT,
) -> None:
    """Serve other A2A agents to the kernel's sessions, each as a tool.

    Parameters
    ----------
    agents
        The agents' URLs. With NAME=URL, the tool is named NAME and sends the token in the variable A2A_TOKEN_NAME.
    discover
        srv:DNS_NAME, to follow the agents in that name's SRV records. With NAME=srv:DNS_NAME, they are sent the token
        in A2A_TOKEN_NAME. Repeat it for several.
    dns_server
        IP:PORT of the DNS server for --discover. Default: AGENTKERNEL_DNS_SERVER, else the system's.
    max_hops
        Do not delegate a task that has already passed through this many agents.
    """
    prepare()
    from agentkernel_cli.clients.a2a.outbound import connector

    run_client(connector.serve(connection, agents, max_hops, discover, dns_server))


@app.command
def card(url: str, /) -> None:
    """Print an A2A agent's card as JSON.

    Parameters
    ----------
    url
        The URL of the agent or its card. With NAME=URL, the token in the variable A2A_TOKEN_NAME is sent.
    """
    prepare()
    from agentkernel_cli.clients.a2a.outbound import connector

    run_client(connector.print_card(url))
