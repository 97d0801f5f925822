"""Authentication. Each request opens its own connection to the kernel, so only the kernel validates tokens."""

import asyncio
from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentkernel_cli.clients.a2a.push import Pusher
from agentkernel_cli.clients.a2a.urls import CARD_PATHS, is_local
from agentkernel_client import Client, KernelError, connect

_KERNEL_WAIT_SECONDS = 2
READ_ONLY = "This token can only read; use one with the role client."


@dataclass(frozen=True)
class Caller:
    kernel: Client
    """Connected with the caller's token until the request ends."""
    token: str
    base_url: str
    denied: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the token's role is too low. A2A has no error for this case, so the response is HTTP 403."""


class Authenticator:
    def __init__(self, pusher: Pusher, *, no_auth: bool) -> None:
        self._pusher = pusher
        self._no_auth = no_auth
        self._has_tokens = False
        self._kernels: set[Client] = set()

    async def needs_token(self) -> bool:
        """A kernel may get its first token at any time, and needs tokens from then on. So only True is cached."""
        if not self._has_tokens:
            try:
                await (await connect(self._pusher.kernel_url, token="")).close()
            except KernelError as error:
                if error.code != "unauthorized":
                    raise
                self._has_tokens = True
        return self._has_tokens

    async def disconnect_all(self) -> None:
        """Ends the requests that are waiting for a task. The tasks keep running."""
        await asyncio.gather(*(kernel.close() for kernel in self._kernels))

    def guard(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["path"] in CARD_PATHS:
                return await app(scope, receive, send)
            caller = await self._authenticate(Request(scope))
            if isinstance(caller, Response):
                return await caller(scope, receive, send)

            async def answer(message: Message) -> None:
                if not caller.denied.is_set() or has_begun.is_set():
                    has_begun.set()
                    await send(message)
                elif message["type"] == "http.response.start":
                    await _failure(403, "PERMISSION_DENIED", READ_ONLY)(scope, receive, send)

            has_begun = asyncio.Event()
            self._kernels.add(caller.kernel)
            try:
                self._pusher.resume(caller.kernel, caller.token)
                await app({**scope, "auth": caller}, receive, answer)
            finally:
                self._kernels.discard(caller.kernel)
                await caller.kernel.close()

        return guarded

    async def _authenticate(self, request: Request) -> Caller | Response:
        headers = request.headers
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        # A kernel with no tokens blocks web pages by the Host and Origin headers. It cannot see them here, so we check.
        is_local_caller = self._no_auth or is_local(f"http://{headers.get('host', '')}")
        is_local_caller &= is_local(headers.get("origin", "http://localhost"))
        try:
            if not (is_local_caller or await self.needs_token()):
                text = "The kernel has no tokens, so only programs on its machine are served; create a token."
                return _failure(403, "PERMISSION_DENIED", text)
            kernel = await connect(self._pusher.kernel_url, token=token, wait=_KERNEL_WAIT_SECONDS)
        except KernelError as error:
            if error.code in ("unauthorized", "invalid_request"):
                text = "Send a valid kernel token in the header Authorization: Bearer TOKEN."
                return _failure(401, "UNAUTHENTICATED", text, {"WWW-Authenticate": "Bearer"})
            return _failure(503, "UNAVAILABLE", "The kernel is out of reach; try again later.", {"Retry-After": "1"})
        return Caller(kernel, token, str(request.base_url))


def _failure(code: int, status: str, text: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": {"code": code, "status": status, "message": text}}, code, headers)
