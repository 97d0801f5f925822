"""Loopback servers in place of the clouds. They check what a platform adds, and the scripted model checks the rest."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import json
import re
import ssl
import struct
import zlib
from dataclasses import dataclass
from urllib.parse import quote, unquote

import aiohttp
from aiohttp import web

ACCESS_KEY, SECRET_KEY, SESSION_TOKEN = "AKIAMADEUPFORTESTS00", "made/up+secret", "made/up+session=token"
AWS_KEYS = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY, "AWS_SESSION_TOKEN": SESSION_TOKEN}


@contextlib.asynccontextmanager
async def serving(handle, certificate=None):
    """Yields the server's origin."""
    tls = None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*certificate)
    runner = web.ServerRunner(web.Server(handle, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    try:
        yield f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def frame(headers, payload):
    """One message of an AWS event stream, whose headers are all strings."""
    head = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in headers.items()
    )
    prelude = struct.pack(">II", 16 + len(head) + len(payload), len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + payload
    return message + struct.pack(">I", zlib.crc32(message))


def framed(events):
    """Turns server-sent events into Bedrock's frames."""
    return [
        frame(
            {":message-type": "event", ":event-type": "chunk", ":content-type": "application/json"},
            json.dumps({"bytes": base64.b64encode(data.encode()).decode(), "p": "abcdef"}).encode(),
        )
        for data in re.findall(r"^data: (.*)$", events, re.MULTILINE)
    ]


def exception(kind, message):
    return frame({":message-type": "exception", ":exception-type": kind}, json.dumps({"message": message}).encode())


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)

    def signer(self, secret_key):
        """Verifies Signature Version 4 with no AWS library. Returns the access key, the region and the service."""
        pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
        access_key, scope, names, signature = re.fullmatch(pattern, self.headers["authorization"]).groups()
        assert {"host", *(name for name in self.headers if name.startswith("x-amz-"))} <= set(names.split(";"))
        path, _, query = self.path.partition("?")
        lines = "".join(f"{name}:{self.headers[name]}\n" for name in names.split(";"))
        canonical = "\n".join(("POST", quote(path), query, lines, names, hashlib.sha256(self.raw).hexdigest()))
        digest = hashlib.sha256(canonical.encode()).hexdigest()
        key = f"AWS4{secret_key}".encode()
        for part in (*scope.split("/"), "\n".join(("AWS4-HMAC-SHA256", self.headers["x-amz-date"], scope, digest))):
            key = hmac.digest(key, part.encode(), "sha256")
        assert key.hex() == signature
        return access_key, *scope.split("/")[1:3]


class Platform:
    """Bedrock, Vertex AI, Foundry or Azure OpenAI, by the request's path."""

    def __init__(self, model):
        self.url = ""
        self.requests = []
        self.answers = []
        """Responses to send in place of the model's."""
        self._model = model

    def answer(self, *frames):
        self.answers.append(web.Response(body=b"".join(frames), content_type="application/vnd.amazon.eventstream"))

    def refuse(self, status, body):
        self.answers.append(web.json_response(body, status=status))

    async def handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = Seen(request.raw_path, headers, await request.clone(client_max_size=1 << 24).read())
        self.requests.append(seen)
        if request.method != "POST":
            return web.json_response({"data": []})
        if self.answers:
            return self.answers.pop(0)
        body, path = seen.body, request.path
        bedrock = re.fullmatch(r"/model/([^/]+)/invoke-with-response-stream", seen.path)
        vertex = re.fullmatch(r"/v1/projects/.+/publishers/anthropic/models/([^/]+):streamRawPredict", seen.path)
        if found := bedrock or vertex:
            if body.pop("anthropic_version", None) != ("bedrock-2023-05-31" if bedrock else "vertex-2023-10-16"):
                return web.json_response({"message": "Invalid API version"}, status=400)
            if extra := body.keys() & {"model", "cache_control", *(["stream"] if bedrock else [])}:
                return web.json_response({"message": f"{min(extra)}: Extra inputs are not permitted"}, status=400)
            body.pop("anthropic_beta", None)
            # The scripted model knows each model's rules by Anthropic's own id.
            name = re.sub(r"^.*anthropic\.|-v1(:0)?$", "", unquote(found[1])).replace("@", "-")
            body |= {"model": name} | ({"stream": True} if bedrock else {})
            path, headers = "/v1/messages", {"anthropic-version": "2023-06-01"}
        version = {name: value for name, value in headers.items() if name == "anthropic-version"}
        async with aiohttp.request("POST", self._model.url + path, json=body, headers=version) as reply:
            text = await reply.text()
        if not bedrock or reply.status != 200:
            return web.Response(text=text, status=reply.status, content_type=reply.content_type)
        response, data = web.StreamResponse(), b"".join(framed(text))
        await response.prepare(request)
        for start in range(0, len(data), 101):  # Reads end inside frames.
            await response.write(data[start : start + 101])
            await asyncio.sleep(0)
        return response

    @property
    def posts(self):
        return [request for request in self.requests if request.raw]


class TokenEndpoint:
    """Google's or Entra ID's. The nth token is `made-up-token-n`."""

    def __init__(self):
        self.forms = []
        self.lifetimes = []
        """The seconds for which the next tokens are valid. Later tokens last an hour."""
        self.error = None
        self.asked, self.open = asyncio.Event(), asyncio.Event()
        self.open.set()

    async def handle(self, request):
        self.forms.append(dict(await request.post()))
        token = f"made-up-token-{len(self.forms)}"
        self.asked.set()
        await self.open.wait()
        if self.error:
            return web.json_response(self.error, status=400)
        lifetime = self.lifetimes.pop(0) if self.lifetimes else 3600
        return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": lifetime})
