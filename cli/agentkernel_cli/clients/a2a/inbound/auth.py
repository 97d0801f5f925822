"""Authentication. Each request opens its own connection to the kernel, so only the kernel validates tokens."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agentkernel_cli.clients.a2a.urls import is_local
from agentkernel_client import Client, KernelError, connect
from agentkernel_client.types import Agent

_KERNEL_WAIT_SECONDS = 2
_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 503: "UNAVAILABLE"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
READ_ONLY = "This token can only read; use one with the role client."
UNREACHABLE = "The kernel is out of reach; try again later."


@dataclass(frozen=True)
class Caller:
    kernel: Client
    """Connected with the caller's token until the request ends."""
    token: str
    base_url: str
    agent: Agent | None
    """The newest definition of the agent that the request is for, unless it is for the agent at `/`."""
    denied: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the token's role is too low. A2A has no error for this case, so the response is HTTP 403."""

    @property
    def agent_name(self) -> str:
        return self.agent["name"] if self.agent else ""


class Refusal(Exception):
    def __init__(self, code: int, text: str) -> None:
        error = {"code": code, "status": _STATUSES[code], "message": text}
        self.response: Response = JSONResponse({"error": error}, code, _HEADERS.get(code))


def token_of(request: Request) -> str:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Authenticator:
    def __init__(self, kernel_url: str, *, no_auth: bool) -> None:
        self._kernel_url = kernel_url
        self._no_auth = no_auth
        self._has_tokens = False
        self._kernels: set[Client] = set()

    async def needs_token(self) -> bool:
        """A kernel may get its first token at any time, and needs tokens from then on. So only True is cached."""
        if not self._has_tokens:
            try:
                await (await connect(self._kernel_url, token="")).close()
            except KernelError as error:
                if error.code != "unauthorized":
                    raise
                self._has_tokens = True
        return self._has_tokens

    async def disconnect_all(self) -> None:
        """Ends the requests that are waiting for a task. The tasks keep running."""
        await asyncio.gather(*(kernel.close() for kernel in self._kernels))

    @contextlib.asynccontextmanager
    async def connected(self, request: Request, token: str) -> AsyncIterator[Client]:
        kernel = await self._connect(request, token)
        self._kernels.add(kernel)
        try:
            yield kernel
        finally:
            self._kernels.discard(kernel)
            await kernel.close()

    async def _connect(self, request: Request, token: str) -> Client:
        # A kernel with no tokens blocks web pages by the Host and Origin headers. It cannot see them here, so we check.
        is_local_caller = self._no_auth or is_local(f"http://{request.headers.get('host', '')}")
        is_local_caller &= is_local(request.headers.get("origin", "http://localhost"))
        try:
            if not (is_local_caller or await self.needs_token()):
                text = "The kernel has no tokens, so only programs on its machine are served; create a token."
                raise Refusal(403, text)
            return await connect(self._kernel_url, token=token, wait=_KERNEL_WAIT_SECONDS)
        except KernelError as error:
            if error.code in ("unauthorized", "invalid_request"):
                raise Refusal(401, "Send a valid kernel token in the header Authorization: Bearer TOKEN.") from None
            raise Refusal(503, UNREACHABLE) from None
