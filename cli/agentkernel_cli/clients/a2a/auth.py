"""Who may call. Each request gets a connection of its own to the kernel, which is thus the only judge of tokens."""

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
    """Connected with the caller's token, for the length of the request."""
    token: str
    base_url: str
    denied: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the token's role is too low. A2A has no error for that, and leaves it to HTTP."""


class Admission:
    def __init__(self, pusher: Pusher, *, no_auth: bool) -> None:
        self._pusher = pusher
        self._no_auth = no_auth
        self._has_tokens = False
        self._kernels: set[Client] = set()

    async def needs_token(self) -> bool:
        """A kernel may be given its first token at any time, and never goes back."""
        if not self._has_tokens:
            try:
                await (await connect(self._pusher.kernel_url, token="")).close()
            except KernelError as error:
                if error.code != "unauthorized":
                    raise
                self._has_tokens = True
        return self._has_tokens

    async def dismiss_all(self) -> None:
        """Ends the requests that wait for a task. The tasks go on."""
        await asyncio.gather(*(kernel.close() for kernel in self._kernels))

    def guard(self, app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            if scope["path"] in CARD_PATHS:
                return await app(scope, receive, send)
            caller = await self._admit(Request(scope))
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

    async def _admit(self, request: Request) -> Caller | Response:
        headers = request.headers
        scheme, _, token = headers.get("authorization", "").partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        # A kernel with no tokens takes any, and keeps web pages out by these two headers, which it cannot see here.
        is_near = self._no_auth or is_local(f"http://{headers.get('host', '')}")
        is_near &= is_local(headers.get("origin", "http://localhost"))
        try:
            if not (is_near or await self.needs_token()):
                words = "The kernel has no tokens, so only programs on its machine are served; create a token."
                return _failure(403, "PERMISSION_DENIED", words)
            kernel = await connect(self._pusher.kernel_url, token=token, wait=_KERNEL_WAIT_SECONDS)
        except KernelError as error:
            if error.code in ("unauthorized", "invalid_request"):
                words = "Send a valid token of the kernel's, as Authorization: Bearer TOKEN."
                return _failure(401, "UNAUTHENTICATED", words, {"WWW-Authenticate": "Bearer"})
            return _failure(503, "UNAVAILABLE", "The kernel is out of reach; try again later.", {"Retry-After": "1"})
        return Caller(kernel, token, str(request.base_url))


def _failure(code: int, status: str, words: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": {"code": code, "status": status, "message": words}}, code, headers)
