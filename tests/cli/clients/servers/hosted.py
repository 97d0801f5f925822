"""An MCP server behind the `mcp` package's own authorization server. It prints its port.

Its user consents at once. POST /expire ends the access tokens, and POST /forget the refresh tokens too.
"""

import secrets
import socket
import time

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import Response


class RegisteredByHand(OAuthClientInformationFull):
    def validate_redirect_uri(self, redirect_uri):
        assert redirect_uri.host in ("127.0.0.1", "localhost")
        return redirect_uri


class Provider:
    def __init__(self):
        self.codes, self.access, self.refresh = {}, {}, {}
        self.clients = {
            name: RegisteredByHand(
                client_id=name, client_secret=secret, token_endpoint_auth_method=method, scope="read write"
            )
            for name, secret, method in [("public", None, "none"), ("private", "classified", "client_secret_post")]
        }

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 60, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant, scopes=None):
        access, refresh = (f"classified-{secrets.token_hex()}" for _ in range(2))
        given = {"client_id": client.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **given)
        self.refresh[refresh] = RefreshToken(token=refresh, **given)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()


listener = socket.create_server(("127.0.0.1", 0))
origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
provider = Provider()
settings = AuthSettings(
    issuer_url=origin,
    resource_server_url=f"{origin}/mcp",
    validate_token_resource=True,
    required_scopes=["read"],
    client_registration_options=ClientRegistrationOptions(enabled=True, default_scopes=["read", "write"]),
    revocation_options=RevocationOptions(enabled=True),
)
server = MCPServer("hosted", log_level="ERROR", auth=settings, auth_server_provider=provider)


@server.tool()
def whoami() -> str:
    token = get_access_token()
    return f"{token.client_id}: {' '.join(sorted(token.scopes))}"


@server.custom_route("/expire", ["POST"])
async def expire(_):
    provider.access.clear()
    return Response()


@server.custom_route("/forget", ["POST"])
async def forget(_):
    await provider.revoke_token(None)
    return Response()


print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
