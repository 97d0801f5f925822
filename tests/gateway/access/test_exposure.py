"""Who can reach a kernel: its address, Host, Origin and TLS."""

import socket
import ssl

import pytest
import websockets

from agentkernel_server.testing import Reply
from tests.gateway.access.guard import bearer, get, handshake, new_token, only_sentence
from tests.harness import Kernel, agentkernel
from tests.harness.certificates import certificate

# The kernel does not take this spelling for loopback, and the system does, so no test listens on a real network.
OUTWARD = "127.1"


async def status_as(kernel, host, **options):
    """Returns the status of a handshake with the kernel's own port, under another host name."""
    own_port = socket.create_connection(("127.0.0.1", kernel.port))
    return (await handshake(f"ws://{host}/ws", sock=own_port, **options))[0]


async def test_a_network_address_needs_a_token_or_no_auth(new_kernel, tmp_path):
    unstarted = Kernel(tmp_path / "outward")
    serve = ("serve", "--addr", f"{OUTWARD}:0", "--data-dir", unstarted.data_dir)
    assert "agentkernel token create" in only_sentence(await agentkernel(*serve))

    open_to_all = await new_kernel("--no-auth", host=OUTWARD)
    assert "--no-auth: whoever reaches this port" in open_to_all.log
    assert await status_as(open_to_all, "kernel.test") == 101
    assert await status_as(open_to_all, "kernel.test", origin="http://kernel.test") == 403

    token = (await agentkernel("token", "create", "--data-dir", unstarted.data_dir)).stdout.strip()
    assert unstarted.data_dir.stat().st_mode & 0o777 == 0o700
    guarded = await new_kernel("--no-auth", host=OUTWARD, folder=tmp_path / "outward")
    assert "in the clear" in guarded.log
    assert await status_as(guarded, "kernel.test") == 401
    assert await status_as(guarded, "kernel.test", **bearer(token)) == 101


async def test_without_tokens_host_must_be_loopback(kernel):
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:80", "[::1]:9991"):
        assert await status_as(kernel, host) == 101, host
    for host in ("kernel.test", "localhost.kernel.test", "127.0.0.1.kernel.test:9991"):
        assert await status_as(kernel, host) == 403, host
        assert [await get(kernel, path, Host=host) for path in ("/", "/health", "/metrics")] == [403] * 3
    assert await get(kernel, "/health", Host="[") == 403


async def test_an_origin_must_be_loopback_or_named_or_with_tokens_the_kernels_own(new_kernel):
    kernel = await new_kernel("--allow-origin", "https://App.test:443/", "--allow-origin", "tauri://app")
    admitted = ["http://localhost:5173", "https://127.0.0.1", "http://[::1]:3000", "https://app.test", "tauri://app"]
    refused = ["null", "http://app.test", "https://app.test:444", "https://app.test.other.test", "http://["]
    refused += ["http://localhost.other.test", "http://localhost@other.test", "http://kernel.test:81"]
    expected = dict.fromkeys(admitted, 101) | dict.fromkeys(refused, 403)
    assert {origin: await status_as(kernel, "localhost", origin=origin) for origin in expected} == expected
    assert "--allow-origin" in (await handshake(kernel.url, origin="https://other.test"))[1]

    token = bearer(new_token(kernel))
    expected |= {"http://kernel.test": 101, "https://kernel.test": 101}
    assert {origin: await status_as(kernel, "kernel.test", origin=origin, **token) for origin in expected} == expected
    assert await status_as(kernel, "kernel.test", origin="https://app.test") == 401


async def test_tls_carries_a_whole_run_and_nothing_is_served_in_the_clear(new_kernel, connect, model, tmp_path):
    cert, key = certificate(tmp_path, "kernel")
    kernel = await new_kernel("--tls-cert", cert, "--tls-key", key, model=model)
    assert kernel.url.startswith("wss://")
    with pytest.raises((websockets.InvalidMessage, ConnectionError)):
        await handshake(kernel.url.replace("wss", "ws"))
    with pytest.raises(ssl.SSLCertVerificationError):
        await handshake(kernel.url)

    session = (await connect(kernel, ssl=ssl.create_default_context(cafile=cert))).session()
    model.script(Reply(["long " * 200_000]))
    assert len((await session.send("Hello"))["content"]) == 1_000_000
    assert await kernel.stop() == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tls-key", "a.key"], "add --tls-cert"),
        (["--tls-cert", "absent.crt"], "Cannot read absent.crt"),
        (["--tls-cert", "a.key", "--tls-key", "a.crt"], "a.key holds no certificate"),
        (["--tls-cert", "b.crt", "--tls-key", "a.key"], "a.key does not hold the private key of b.crt"),
        (["--tls-cert", "b.crt", "--tls-key", "b.key"], "protected by a password"),
        (["--allow-origin", "app.test"], "--allow-origin"),
        (["--allow-base-url", "*"], "--allow-base-url"),
    ],
)
async def test_a_setting_that_cannot_work_stops_the_start_with_a_sentence(tmp_path, flags, words):
    certificate(tmp_path, "a")
    certificate(tmp_path, "b", password=b"password")
    assert words in only_sentence(await agentkernel("serve", "--addr", "127.0.0.1:0", *flags, cwd=tmp_path))
