"""The server, which chooses each request's reply and records the requests for tests to read."""

import asyncio
import dataclasses
import inspect
import os
import re
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from agentkernel_server.errors import SetupError
from agentkernel_server.testing import _sending
from agentkernel_server.testing._apis import APIS
from agentkernel_server.testing._apis.answer import Answer, encode, estimate_input
from agentkernel_server.testing._apis.api import Api
from agentkernel_server.testing._apis.validation import Account, ParsedRequest
from agentkernel_server.testing._demo import demo_reply
from agentkernel_server.testing._flag import Flag
from agentkernel_server.testing._listings import listing
from agentkernel_server.testing._prefix import PrefixCheck
from agentkernel_server.testing._script import Script
from agentkernel_server.testing._types import Failure, Raw, Reply, Request, Scripted

Responder = Callable[[Request], Scripted | Awaitable[Scripted | None] | None]

_MAX_BODY = 256 * 1024 * 1024
_BACKLOG = 4096
# Gateways have their own base paths, so any is served, except those that show a client joined a URL wrongly.
_BAD_PATH = re.compile(r"^/(chat/completions|responses|messages|models)$|/v1/(v1|api)/|//")
_REPEATED_VERSION = "anthropic-version: This header must be sent only once."
_BAD_KEY = Failure(401, "Incorrect API key provided.")


class FakeModel:
    """A model server on loopback, for use as `async with FakeModel() as model`."""

    _host = "127.0.0.1"
    _demo_delay = 0.0

    def __init__(
        self, port: int = 0, api_key: str | None = None, context_window: int | None = None, check_prefix: bool = False
    ) -> None:
        self.api_key = api_key
        self.context_window = context_window
        self.check_prefix = check_prefix
        self.behaves_like: dict[str, str] = {}
        """For each made-up model name, the known model whose rules apply."""
        self.verified_organization = True
        """If false, the Responses API refuses `reasoning.summary`."""
        self.list_claudes = False
        """If true, Anthropic's model listing has the known Claudes after `fake-model`."""
        self.requests: list[Request] = []
        """Every request for a reply, refused ones too, in order of arrival."""
        self.violations: list[str] = []
        """The client's mistakes. A wrong key and an overflow are not listed, since tests cause those on purpose."""
        self.refusals: list[str] = []
        """The error sent for each request that broke a rule of its model. A client may recover from these."""
        self._port = port
        self._queue: deque[Scripted] = deque()
        self._responder: Responder | None = None
        self._prefixes = PrefixCheck()
        self._raw_bodies: set[bytes] = set()
        self._arrival = Flag()
        self._handlers: set[asyncio.Task[Any]] = set()
        self._runner: web.ServerRunner | None = None

    @property
    def url(self) -> str:
        """The bare origin, such as `http://127.0.0.1:49152`."""
        if not self._port:
            raise RuntimeError("The model has no port yet. Start it with `async with FakeModel() as model`.")
        host = f"[{self._host}]" if ":" in self._host else self._host
        return f"http://{host}:{self._port}"

    def script(self, *replies: Scripted) -> None:
        """Queue replies, to be used in order. A refused request uses none."""
        self._queue.extend([_checked(reply) for reply in replies])

    def respond_with(self, responder: Responder | None) -> None:
        """Call `responder(request)` when the queue is empty. If it returns None, the demo answers."""
        self._responder = responder

    def load_script(self, path: str | os.PathLike[str]) -> None:
        """Answer from a script file when the queue is empty. This replaces any responder."""
        self.respond_with(Script(Path(path), self._demo_delay).respond)

    async def wait_for_requests(self, n: int) -> Request:
        """Wait until `n` requests have arrived, and return the nth."""
        if n < 1:
            raise ValueError("Requests are counted from 1.")
        while True:
            arrival = self._arrival  # Taken first, since the server's thread may add a request at any moment.
            if len(self.requests) >= n:
                return self.requests[n - 1]
            await arrival.wait()

    async def __aenter__(self) -> Self:
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        runner = web.ServerRunner(server, shutdown_timeout=0.5)
        await runner.setup()
        try:
            await web.TCPSite(runner, self._host, self._port, backlog=_BACKLOG).start()
        except OSError as error:
            await runner.cleanup()
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise SetupError(f"Cannot listen on {self._host}:{self._port} ({cause}); choose another address.") from None
        self._port = runner.addresses[0][1]
        self._runner = runner
        return self

    async def __aexit__(self, *_: object) -> None:
        runner, self._runner = self._runner, None
        # A stream at a closed gate would never end by itself.
        for handler in self._handlers:
            handler.cancel()
        if runner:
            await runner.cleanup()

    async def _handle(self, http: web.BaseRequest) -> web.StreamResponse:
        api = next((api for api in APIS.values() if http.path.endswith(api.route)), None)
        if api is None or http.method != "POST" or _BAD_PATH.search(http.path):
            return self._describe(http)
        if http.headers.get("expect", "").lower() == "100-continue":
            await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            http.writer.output_size = 0
        try:
            raw = await http.clone(client_max_size=_MAX_BODY).read()
        except web.HTTPRequestEntityTooLarge:
            return _sending.failure_response(api, Failure(413))
        body, parsed = api.parse(raw, Account(self._sent_raw, self.behaves_like, self.verified_organization))
        if api.name == "claude":
            _check_claude_headers(http, parsed)
        request = Request(
            api=api.name,
            path=http.path,
            headers=http.headers,
            raw=raw,
            body=body,
            model=parsed.requested_model,
            system="\n".join(parsed.system),
            tools=list(parsed.tools),
            turns=parsed.turns,
        )
        handler = http.task
        self._handlers.add(handler)
        try:
            return await self._answer(http, api, request, parsed)
        except asyncio.CancelledError:
            request.outcome = "cut" if self._runner is None else "left"
            raise
        except ConnectionError:
            request.outcome = "left"
            return web.Response()
        finally:
            self._handlers.discard(handler)
            request._ended.set()

    async def _answer(
        self, http: web.BaseRequest, api: Api, request: Request, parsed: ParsedRequest
    ) -> web.StreamResponse:
        self._record(request)
        reply = self._refusal(api, request, parsed) or await self._next_reply(request, parsed)
        if isinstance(reply, Failure):
            request.outcome = "failed"
            return _sending.failure_response(api, reply)
        if isinstance(reply, Raw):
            self._raw_bodies.add(b"".join(piece for piece in _sending.raw_pieces(reply) if isinstance(piece, bytes)))
            response = await _sending.send_raw(http, api, reply)
            request.outcome = "raw"
            return response
        return await _sending.send_reply(http, api, request, reply, Answer(reply, request, parsed), parsed.stream)

    def _refusal(self, api: Api, request: Request, parsed: ParsedRequest) -> Failure | None:
        if not self._is_authorized(request.headers):
            return _BAD_KEY
        if parsed.problems:
            self._report(request, f"was refused: {' '.join(parsed.problems)}")
            return Failure(400, parsed.problems[0])
        if parsed.refusals:
            self._record_refusal(request, parsed.refusals[0].message)
            return parsed.refusals[0]
        self._check_prefix(request)
        if self.context_window and (tokens := estimate_input(request)) > self.context_window:
            return Failure(400, body=api.overflow(tokens, self.context_window))
        return None

    async def _next_reply(self, request: Request, parsed: ParsedRequest) -> Reply | Failure | Raw:
        reply: Scripted | None = self._queue.popleft() if self._queue else None
        if reply is None and self._responder:
            try:
                given = self._responder(request)
                reply = await given if inspect.isawaitable(given) else given
                reply = None if reply is None else _checked(reply)
            except Exception:
                # If the exception escaped, the client would see a 500 and retry, which would hide a failed assertion.
                self._report(request, f"made the responder fail:\n{traceback.format_exc()}")
                return Failure(400, "The function given to respond_with failed; see the model's violations.")
        if reply is None:
            return dataclasses.replace(demo_reply(parsed), delay=self._demo_delay)
        return Reply(reply) if isinstance(reply, str) else reply

    def _describe(self, http: web.BaseRequest) -> web.Response:
        for_claude = "anthropic-version" in http.headers
        api = APIS["claude" if for_claude else "ollama" if http.path.startswith("/api/") else "openai"]
        if not self._is_authorized(http.headers):
            return _sending.failure_response(api, _BAD_KEY)
        if _repeats_version(http):
            self._violation(f"A request for {http.path} was refused: {_REPEATED_VERSION}")
            return _sending.failure_response(api, Failure(400, _REPEATED_VERSION))
        body = listing(
            http.method,
            http.path,
            for_claude=for_claude,
            window=self.context_window,
            list_claudes=self.list_claudes,
            behaves_like=self.behaves_like,
        )
        if body and not _BAD_PATH.search(http.path):
            return web.Response(body=encode(body), content_type="application/json")
        routes = "/v1/chat/completions, /v1/responses, /v1/messages or /api/chat"
        return _sending.failure_response(api, Failure(404, f"No route {http.method} {http.path}. POST to {routes}."))

    def _is_authorized(self, headers: Mapping[str, str]) -> bool:
        return (
            self.api_key is None
            or headers.get("authorization") == f"Bearer {self.api_key}"
            or self.api_key in (headers.get("x-api-key"), headers.get("api-key"))
        )

    def _sent_raw(self, value: str) -> bool:
        quoted = encode(value)
        return bool(value) and any(quoted in body for body in self._raw_bodies)

    def _record(self, request: Request) -> None:
        self.requests.append(request)
        arrival, self._arrival = self._arrival, Flag()
        arrival.set()

    def _record_refusal(self, request: Request, message: str) -> None:
        self.refusals.append(message)

    def _check_prefix(self, request: Request) -> None:
        if difference := self._prefixes.add(request, check=self.check_prefix):
            self._report(request, f"does not extend the one before it in its conversation: {difference}.")

    def _report(self, request: Request, fault: str) -> None:
        number = f" {self.requests.index(request) + 1}" if request in self.requests else ""
        self._violation(f"Request{number} ({request.api}) {fault}")

    def _violation(self, sentence: str) -> None:
        self.violations.append(sentence)


def _check_claude_headers(http: web.BaseRequest, parsed: ParsedRequest) -> None:
    if "anthropic-version" not in http.headers:
        parsed.refuse("anthropic-version", "This header is required.")
    elif _repeats_version(http):
        parsed.refuse("", _REPEATED_VERSION)
    betas = ",".join(http.headers.getall("anthropic-beta", ()))
    for field, beta in parsed.betas.items():
        if beta not in betas:
            parsed.refuse(field, "Extra inputs are not permitted.")


def _repeats_version(http: web.BaseRequest) -> bool:
    # Some clients join the values of a repeated header with a comma.
    return "," in ",".join(http.headers.getall("anthropic-version", ()))


def _checked(reply: Scripted) -> Scripted:
    if not isinstance(reply, str | Reply | Failure | Raw):
        raise TypeError(f"A reply is a str, Reply, Failure or Raw, not {type(reply).__name__}.")
    return reply
