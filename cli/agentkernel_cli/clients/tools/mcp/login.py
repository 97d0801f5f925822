"""`agentkernel mcp login` and `agentkernel mcp logout`."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mcp.client.oauth import OAuthError

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.locations import login_folder
from agentkernel_cli.clients.tools.mcp import oauth
from agentkernel_cli.clients.tools.mcp.config import parse, read_sources, without_secrets
from agentkernel_cli.clients.tools.mcp.entry import Entry
from agentkernel_cli.terminal import to_stderr


async def log_in(path: Path, name: str, *, browser: bool) -> None:
    async def print_url(url: str) -> None:
        to_stderr(f"Open {url} in a browser within 5 minutes. On another machine, first forward its port over SSH.")

    with _hosted_server(path, name, "login") as entry:
        await oauth.log_in(entry, None if browser else print_url)
    print(f"Logged in to {name!r}. The tokens are in {login_folder()}.")


async def log_out(path: Path, name: str) -> None:
    with _hosted_server(path, name, "logout") as entry:
        is_revoked = await oauth.auth_for(entry).delete_tokens()
    print(f"No tokens of {name!r} are stored now.{' The server has revoked them.' * is_revoked}")


@contextlib.contextmanager
def _hosted_server(path: Path, name: str, action: str) -> Iterator[Entry]:
    path = path.expanduser()
    config = parse(read_sources(path), path)
    if (entry := config.servers.get(name)) is None:
        known = ", ".join(config.servers) or "none"
        raise usage_error(
            config.errors.get(name) or f"{path} has no server named {name!r} that is turned on. There are: {known}."
        )
    if entry.oauth is None:
        raise usage_error(f"{name!r} does not use OAuth, which needs a url and no Authorization header.")
    try:
        yield entry
    except OAuthError as error:
        reason = oauth.explain(error, entry, partial(without_secrets, secrets=config.secrets))
        raise usage_error(f"The {action} for {name!r} failed: {reason}.") from None
