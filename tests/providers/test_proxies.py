"""Proxies. The proxy here forwards only to the scripted model, whichever host it is asked for."""

import asyncio
import base64
import os
import socket
import ssl

import pytest

from agentkernel_server.providers.errors import AttemptError
from agentkernel_server.providers.http.proxies import proxy_for
from tests.harness.certificates import certificate
from tests.providers.sessions import retries

PASSWORD = "hunter2/@"
LOGIN = "ann:hunter2%2F%40"
BASIC = base64.b64encode(f"ann:{PASSWORD}".encode()).decode()


class Proxy:
    def __init__(self, model):
        self.address = ""
        self.heads = []
        self.statuses = []
        """The answers to the next requests. Later requests are forwarded."""
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        """Ends a tunnel's TLS, in place of the provider."""
        self._port = int(model.url.rpartition(":")[2])

    async def handle(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.heads.append(head.decode())
        if self.statuses:
            page = f"<p>{PASSWORD} {BASIC}</p>".encode() + head
            writer.write(b"HTTP/1.1 %d No\r\nconnection: close\r\n" % self.statuses.pop(0))
            writer.write(b"content-type: text/html\r\ncontent-length: %d\r\n\r\n%s" % (len(page), page))
            await reader.read()
        elif head.startswith(b"CONNECT "):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(self.tls)
            await self.handle(reader, writer)
        else:
            answer, onward = await asyncio.open_connection("127.0.0.1", self._port)
            onward.write(head.replace(b"\r\n", b"\r\nconnection: close\r\n", 1))
            await asyncio.gather(_copy(reader, onward), _copy(answer, writer))
        writer.close()


async def _copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()


@pytest.fixture
async def proxy(model):
    proxy = Proxy(model)
    async with await asyncio.start_server(proxy.handle, "127.0.0.1", 0) as server:
        proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield proxy


@pytest.fixture
def behind(new_kernel, connect):
    """Starts a kernel with these proxy variables, and returns it and a session whose provider is not on loopback."""

    async def start(scheme, **variables):
        env = dict.fromkeys(("http_proxy", "https_proxy", "no_proxy"), "") | variables
        kernel = await new_kernel(env=env)
        session = (await connect(kernel)).session()
        address = f"{scheme}://provider.invalid"
        await session.call("provider.update", base_url=address, model="scripted", context_window_tokens=9000)
        return kernel, session

    return start


async def test_a_proxy_with_no_scheme_gets_its_password_and_a_503_is_retried(behind, proxy, model):
    _, session = await behind("http", http_proxy=f"{LOGIN}@{proxy.address}")
    proxy.statuses = [503]
    model.script("Through")
    assert (await session.send("Hello"))["content"] == "Through"
    assert f"the proxy at http://{proxy.address} answered with an error (HTTP 503)" in str(retries(session))
    assert proxy.heads[1].startswith("POST http://provider.invalid/v1/chat/completions ")
    assert BASIC in proxy.heads[1]


async def test_a_tunnel_gets_the_proxys_password_and_the_provider_does_not(behind, proxy, model, tmp_path):
    files = certificate(tmp_path, "provider", host="provider.invalid")
    proxy.tls.load_cert_chain(*files)
    _, session = await behind("https", https_proxy=f"{LOGIN}@{proxy.address}", SSL_CERT_FILE=str(files[0]))
    model.script("Through")
    assert (await session.send("Hello"))["content"] == "Through"
    seen = [(head.partition(" HTTP/")[0], BASIC in head) for head in proxy.heads]
    assert seen == [("CONNECT provider.invalid:443", True), ("POST /v1/chat/completions", False)]


@pytest.mark.parametrize(
    ("scheme", "login", "status", "attempts", "sentence"),
    [
        ("https", "", 407, 1, "asks for a user name and password (HTTP 407); set HTTPS_PROXY"),
        ("https", f"{LOGIN}@", 407, 1, "refused the user name and password (HTTP 407)"),
        ("http", f"http://{LOGIN}@", 407, 1, "refused the user name and password (HTTP 407); set HTTP_PROXY"),
        ("https", f"{LOGIN}@", 503, 4, "answered with an error (HTTP 503)"),
        ("https", "", 403, 1, "refused the connection (HTTP 403)"),
    ],
)
async def test_a_proxy_that_refuses_is_named_without_its_password(
    behind, proxy, scheme, login, status, attempts, sentence
):
    kernel, session = await behind(scheme, **{f"{scheme}_proxy": login + proxy.address})
    proxy.statuses = [status] * 4
    failure = await session.refused("session.send", message="Hello")
    assert f"the proxy at http://{proxy.address} {sentence}" in failure["error"]
    assert (failure["code"], len(proxy.heads)) == ("provider_error", attempts)
    assert proxy.heads[0].startswith("CONNECT provider.invalid:443 " if scheme == "https" else "POST ")
    assert "hunter2" not in failure["error"] + kernel.log


async def test_a_page_that_may_be_the_providers_is_quoted_without_the_proxys_password(behind, proxy):
    _, session = await behind("http", http_proxy=f"{LOGIN}@{proxy.address}")
    proxy.statuses = [403, 403]
    assert "<p>[key] [key]</p>" in (await session.refused("session.send", message="Hello"))["error"]
    assert "<p>[key] [key]</p>" in (await session.call("provider.models"))["models_error"]


async def test_a_proxy_that_is_down_is_named(behind):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        _, session = await behind("https", https_proxy=f"{LOGIN}@{address}")
        failure = await session.refused("session.send", message="Hello")
    assert f"cannot be reached through the proxy at http://{address} (Connection refused)" in failure["error"]


async def test_a_socks_proxy_is_neither_used_nor_bypassed(behind, proxy):
    _, session = await behind("https", https_proxy=f"socks5h://{LOGIN}@{proxy.address}")
    failure = await session.refused("session.send", message="Hello")
    assert "HTTPS_PROXY names a SOCKS proxy, which the kernel does not support" in failure["error"]
    assert (proxy.heads, retries(session)) == ([], [])


@pytest.fixture
def choose(monkeypatch):
    """Returns the proxy for an origin under these variables, and connects to nothing."""

    def choose(origin, **variables):
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return proxy_for.__wrapped__(origin)

    return choose


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("192.0.2.0/25", "192.0.2.127:8000", "192.0.2.128"),
        ("a.invalid, 192.0.2.9/24", "192.0.2.1", "198.51.100.1"),
        ("192.0.2.1", "192.0.2.1", "192.0.2.11"),
        ("192.0.2.0/24:8000", "192.0.2.1:8000", "192.0.2.1"),
        ("2001:db8:1::/48", "[2001:db8:1::5]", "[2001:db8:2::5]"),
        ("2001:DB8:0::1", "[2001:db8::1]:8000", "192.0.2.1"),
        ("[2001:db8::1]:443", "[2001:db8::1]", "[2001:db8::1]:8000"),
        ("shop.invalid", "api.shop.invalid", "workshop.invalid"),
        (".shop.invalid", "shop.invalid", "shop.invalid.other.invalid"),
        ("x.invalid *.Shop.invalid", "api.shop.invalid", "workshop.invalid"),
        ("shop.invalid:443", "shop.invalid", "shop.invalid:8443"),
        ("x.invalid,*:8000", "shop.invalid:8000", "shop.invalid"),
        ("192.0.2.0/99,,.,:", "127.0.0.1", "192.0.2.1"),
        ("", "localhost", "shop.invalid"),
    ],
)
def test_no_proxy_takes_hosts_suffixes_ports_and_ranges(choose, no_proxy, direct, proxied):
    variables = {"HTTPS_PROXY": "proxy.invalid:3128", "NO_PROXY": no_proxy}
    assert choose(f"https://{direct}", **variables) is None
    assert choose(f"https://{proxied}", **variables).name == "the proxy at http://proxy.invalid:3128"


def test_a_socks_proxy_does_not_matter_to_a_request_that_would_not_use_it(choose):
    origin, socks = "https://shop.invalid", "socks5://proxy.invalid"
    assert choose(origin, HTTP_PROXY=socks, ALL_PROXY=socks) is None
    assert choose(origin, HTTPS_PROXY=socks, NO_PROXY="*") is None


@pytest.mark.parametrize(
    "value", ["ann:2468/hunter2@proxy.invalid", "ann:hunter2#@proxy.invalid", "ftp://a", "http://"]
)
def test_a_malformed_proxy_is_named_but_not_quoted(choose, value):
    with pytest.raises(AttemptError) as caught:
        choose("https://shop.invalid", HTTPS_PROXY=value)
    assert caught.value.advice[0] == "cannot be reached, because HTTPS_PROXY is not the address of an HTTP proxy"
