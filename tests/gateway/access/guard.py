"""Tokens, plain HTTP, and kernels that die if they pass a cap on memory or time."""

import asyncio
import contextlib
import http.client
import sys

import websockets

from agentkernel_server.store import tokens
from agentkernel_server.store.open import opened_store
from tests.harness.kernel import run_aside

_CAPPED = """
import resource, runpy
resource.setrlimit(resource.RLIMIT_DATA, ({mebibytes} << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, ({cpu_seconds},) * 2)
runpy.run_module("agentkernel_cli", run_name="__main__")
"""


def capped(*, mebibytes, cpu_seconds):
    """Returns a kernel's command line. CPU time, unlike wall time, does not run out on a busy machine."""
    return sys.executable, "-c", _CAPPED.format(mebibytes=mebibytes, cpu_seconds=cpu_seconds)


def bearer(token):
    return {"additional_headers": {"Authorization": f"Bearer {token}"}}


def new_token(kernel, tenant="default", role="admin"):
    """What `agentkernel token create` does, without the cost of a process."""

    async def create():
        async with opened_store(kernel.data_dir, kernel.database_url, session_files=False) as database:
            return (await tokens.create(database, tenant, role, ""))[1]

    return run_aside(create())


async def handshake(url, **options):
    """Returns the HTTP status, which is 101 if the client was admitted, and the body."""
    try:
        async with websockets.connect(url, proxy=None, **options):
            return 101, ""
    except websockets.InvalidStatus as error:
        return error.response.status_code, error.response.body.decode()


async def get(kernel, path, **headers):
    """Returns the status."""

    def fetch():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", kernel.port, timeout=60)) as connection:
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                return response.status

    return await asyncio.to_thread(fetch)


def files_with(folder, secret):
    return [path.name for path in folder.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]


def only_sentence(done):
    """Returns the error of a command that was refused."""
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done
    return done.stderr
