"""`agentkernel a2a serve`."""

from pathlib import Path

from agentkernel_cli.clients.a2a.inbound.config import Config, load
from agentkernel_cli.clients.a2a.inbound.gateway import open_gateway
from agentkernel_cli.clients.a2a.inbound.published import INDEX_PATH, Published, url_of
from agentkernel_cli.clients.a2a.listening import Server, listen, url_at
from agentkernel_cli.clients.connection import Connection, usage_error
from agentkernel_client import Client


async def _check_profile(kernel: Client, config: Config, path: Path | None) -> None:
    sees_every_profile = (kernel.hello["tenant"], kernel.hello["role"]) == ("default", "admin")
    if config.profile not in (None, "default") and sees_every_profile:
        names = [each["name"] for each in (await kernel.provider_models())["profiles"]]
        if config.profile not in names:
            problem = f"profile in {path} is not one of the kernel's profiles; use one of {', '.join(names)}."
            raise usage_error(problem)


async def _check_agents(kernel: Client, config: Config, published: Published) -> None:
    if wanted := [*published.names, *config.agents]:
        names = [each["name"] for each in await Published(all_agents=True).agents(kernel)]
        if unknown := [name for name in wanted if name not in names]:
            choice = f"choose from {', '.join(names[:20])}, or " if names else ""
            raise usage_error(f"There is no agent {unknown[0]!r}; {choice}define it with `agentkernel agents apply`.")


def _announcement(kernel_url: str, url: str, published: Published) -> str:
    if not published:
        return f"The A2A agent for {kernel_url} is at {url}"
    agents = "".join(f"\n  {url_of(url, name)}" for name in published.names)
    return f"The A2A agents for {kernel_url} are listed at {url.rstrip('/')}{INDEX_PATH}{agents}"


async def serve(
    connection: Connection, addr: str, config_path: Path | None, published: Published, *, no_auth: bool
) -> None:
    if published.names and published.all_agents:
        raise usage_error("--all-agents already includes every --agent; give only one of the two.")
    config = load(config_path, published)
    async with open_gateway(connection, config, published, no_auth=no_auth) as gateway:
        needs_token = await gateway.authenticator.needs_token()
        refusal = f"The kernel needs no token, so {addr} would open it to all; create one, or give --no-auth."
        with listen(addr, unless_local=None if needs_token or no_auth else refusal) as listener:
            if gateway.own_token or not needs_token:
                async with connection.open() as kernel:
                    await _check_profile(kernel, config, config_path)
                    await _check_agents(kernel, config, published)
                    gateway.resume_pushes(kernel)
            server = Server(gateway, gateway.authenticator.disconnect_all)
            print(_announcement(connection.open().url, url_at(addr, listener), published), flush=True)
            await server.serve([listener])
