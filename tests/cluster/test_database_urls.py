"""Postgres URLs as hosted providers give them."""

import shutil
import socket

import psutil
import pytest

from agentkernel_server.errors import SetupError
from agentkernel_server.store.postgres.database import open_postgres
from agentkernel_server.store.postgres.leases import Membership
from tests.harness import eventually
from tests.harness.certificates import certificate
from tests.harness.services import Postgres, query

USES_TLS = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def hosted():
    """A Postgres with TLS. Its `address` is a URL with no parameters."""
    with Postgres() as postgres:
        postgres.certificate, key = certificate(postgres.folder, "server")
        key.chmod(0o600)
        shutil.chown(key, postgres.folder.stat().st_uid)
        postgres.configure(ssl_cert_file=postgres.certificate, ssl_key_file=key, ssl="on")
        postgres.address = postgres.url.partition("?")[0].replace("kernel@", "kernel:hunter2@")
        yield postgres


async def ask(url, sql=USES_TLS):
    """Opens the database as a node does."""
    membership = Membership(url, 600)
    async with open_postgres(url, membership) as database:
        await membership.join()
        try:
            return (await database.fetch(sql))[0][0]
        finally:
            await membership.leave()


def open_sockets():
    return {each.laddr for each in psutil.Process().net_connections("tcp")}


async def refusal(url):
    before = open_sockets()
    with pytest.raises(SetupError) as caught:
        await ask(url)
    # asyncpg raises before TLS has shut down. If the event loop ended now, the socket would stay open.
    await eventually(lambda: open_sockets() <= before)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    "parameters",
    [
        "sslmode=require&channel_binding=require&sslrootcert={certificate}",
        "sslmode=require&channel_binding=prefer&gssencmode=disable&sslsni=1&",
        "sslmode=require&connect_timeout=10&application_name=app&target_session_attrs=read-write",
        "sslmode=require&keepalives=1&keepalives_idle=30&keepalives_interval=10&keepalives_count=5&tcp_user_timeout=9000",
        "sslmode=require&supa=base-pooler.x&pgbouncer=false&schema=public&connection_limit=5&pool_timeout=10",
        "sslmode=no-verify",
        "ssl=require",
    ],
)
async def test_a_providers_url_connects_with_tls(hosted, parameters):
    assert await ask(f"{hosted.address}?{parameters.format(certificate=hosted.certificate)}") is True


async def test_server_settings_are_passed_on_but_the_node_keeps_its_own_application_name(hosted):
    url = f"{hosted.address}?options=-c%20work_mem%3D7MB%20-c%20application_name%3Da&application_name=b&lock_timeout=9s"
    settings = "SELECT ARRAY[current_setting('work_mem'), current_setting('lock_timeout'), "
    assert await ask(url, f"{settings} left(current_setting('application_name'), 5)]") == ["7MB", "9s", "node_"]


@pytest.mark.parametrize(
    "parameters",
    [
        "sslmode=require&channel_binding=require",
        "channel_binding=require",
        "sslmode=verify-full",
        "sslmode=verify-full&sslrootcert=system",
        "sslaccept=strict",
        "ssl=true",
    ],
)
async def test_a_url_that_asks_to_verify_the_server_needs_a_certificate_that_is_trusted(
    hosted, parameters, monkeypatch
):
    url = f"{hosted.address}?{parameters}"
    assert "add sslrootcert=FILE" in await refusal(url)
    monkeypatch.setenv("SSL_CERT_FILE", str(hosted.certificate))
    assert await ask(url) is True
    assert "mismatch" in await refusal(url.replace("127.0.0.1", "localhost"))


async def test_channel_binding_never_falls_back_to_a_connection_without_tls(services):
    url = services[0].new_database().replace("sslmode=disable", "sslmode=prefer&channel_binding=require")
    assert "channel_binding" in await refusal(url)


async def test_a_node_starts_with_channel_binding_and_says_what_it_does_instead(hosted, new_cluster, on):
    parameters = f"sslmode=require&channel_binding=require&sslrootcert={hosted.certificate}"
    url = hosted.new_database().replace("sslmode=disable", parameters)
    cluster = await new_cluster(database_url=url, size=1).start()
    assert (await (await on(cluster)).send("Hi"))["status"] == "completed"
    await eventually(lambda: "treated as sslmode=verify-full" in cluster.log)


@pytest.mark.parametrize(
    "parameters",
    [
        "channel_binding=require&sslmode=disable",
        "channel_binding=hunter2",
        "sslmode=hunter2",
        "sslmode=verify-ca",
        "sslrootcert=/absent/hunter2&sslmode=verify-full",
        "connect_timeout=soon",
        "target_session_attrs=standby",
        "pgbouncer=true",
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "no_such_thing=hunter2",
    ],
)
async def test_a_parameter_that_cannot_be_honoured_is_named(hosted, parameters):
    assert parameters.partition("=")[0] in await refusal(f"{hosted.address}?{parameters}")


@pytest.mark.parametrize(
    "form",
    [
        "postgres://kernel@127.0.0.1:{silent},127.0.0.1:{port}/postgres?connect_timeout=1",
        "postgresql+asyncpg:///postgres?user=kernel&host=127.0.0.1,127.0.0.1&port={silent},{port}&connect_timeout=1",
    ],
)
async def test_a_host_that_never_answers_is_passed_over(hosted, form):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = form.format(silent=silent.getsockname()[1], port=hosted.port)
        assert await ask(url, "SELECT inet_server_port()") == hosted.port


async def test_a_read_only_database_is_refused_by_a_node_and_can_be_read_by_a_command(hosted):
    query(hosted.url, "CREATE DATABASE archive")
    url = hosted.address.removesuffix("postgres") + "archive"
    await ask(url)
    query(hosted.url, "ALTER DATABASE archive SET default_transaction_read_only = on")
    assert "read-only" in await refusal(url)
    async with open_postgres(url) as database:
        assert await database.fetch("SELECT * FROM sessions") == []
