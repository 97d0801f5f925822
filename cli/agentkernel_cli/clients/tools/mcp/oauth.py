"""OAuth for hosted MCP servers. Only `log_in` involves a person; a running bridge uses and refreshes stored tokens."""

import os
from collections.abc import Awaitable, Callable

from mcp.client.oauth import (
    AuthorizationRequiredError,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from agentkernel_cli.clients.connection import usage_error
from agentkernel_cli.clients.tools.locations import login_folder
from agentkernel_cli.clients.tools.mcp.entry import Entry
from agentkernel_cli.terminal import one_line


class _PrivateStore(FileOAuthStore):
    def __init__(self) -> None:
        self._folder = login_folder()
        # A key that was stored beside the tokens would protect nothing.
        super().__init__(self._folder, encryption_key=None)

    async def get(self, key: StoreKey) -> str | None:
        # The library creates its file on a read. A server that needs no login must work with a read-only home.
        return await super().get(key) if self._exists() else None

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        self._make_private()
        return await super().compare_and_set(key, expected, value, ttl)

    def _exists(self) -> bool:
        return os.path.isdir(self._folder)

    def _make_private(self) -> None:
        """The library sets the modes only of what it creates."""
        if self._exists():
            self._folder.chmod(0o700)
            for file in self._folder.glob("*.sqlite3"):
                file.chmod(0o600)


def auth_for(entry: Entry, issuer: str = "") -> UserAuth:
    """Tokens are stored under the exact URL. With no authorization handler, a missing login raises and never waits."""
    assert entry.oauth is not None
    oauth, client = entry.oauth, None
    issuer = oauth.issuer or issuer
    if oauth.client_id and issuer:
        client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret or None)
    redirect_uri = oauth.redirect_uri or (oauth.callback_port and f"http://localhost:{oauth.callback_port}/callback")
    settings = ServerSettings(
        client=client,
        issuer=issuer or None,
        scopes=oauth.scopes,
        redirect_uri=redirect_uri or None,
        allow_fixed_redirect_uri=bool(redirect_uri),
    )
    app = OAuthApp("AgentKernel", store=_PrivateStore(), server_settings={entry.url: settings})
    return app.auth(entry.url, user_id="local")


async def log_in(entry: Entry, open_url: Callable[[str], Awaitable[None]] | None) -> None:
    """Without `open_url`, the library opens the browser and prints the URL."""
    assert entry.oauth is not None
    issuer = ""
    if entry.oauth.client_id and not entry.oauth.issuer:
        issuer = (await auth_for(entry).discover()).authorization_server.issuer
        # Otherwise the MCP server could choose who receives the secret.
        if entry.oauth.client_secret:
            raise usage_error(
                "A client secret is sent only to an authorization server that the entry names. "
                f'If you registered the client at {one_line(issuer)}, add "issuer": "{one_line(issuer)}" beside it.'
            )
    await authorize_in_browser(auth_for(entry, issuer), open_url=open_url)


def explain(error: OAuthError, entry: Entry, redact: Callable[[str], str]) -> str:
    """Returns a sentence with no full stop."""
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{one_line(error.issuer)} does not register clients by itself; "
            "register one there, and give its clientId and callbackPort under oauth"
        )
    if not isinstance(error, AuthorizationRequiredError):
        code = f" ({error.error_code})" if error.error_code and error.error_code not in str(error) else ""
        return one_line(redact(f"{error}{code}")).rstrip(".")
    if error.challenge and error.challenge.insufficient_scope:
        scopes = one_line(" ".join(error.challenge.scopes))
        return f"It needs more scopes; add {scopes or 'them'} to oauth.scopes, and run `{entry.login_command}`"
    return f"It needs a login (HTTP 401); run `{entry.login_command}`, or give it a key in headers"
