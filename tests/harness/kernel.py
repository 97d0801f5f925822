import asyncio
import contextlib
import inspect
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from agentkernel_server.store.rows import SessionRef
from agentkernel_server.store.session_files.paths import folder_of
from tests.harness.forks import FORKS, Forked, command_line, run_in

COMMAND = (sys.executable, "-m", "agentkernel_cli")
_DEVELOPER_VARIABLES = re.compile(
    r"AGENTKERNEL_(?!CACHE_DIR)|OPENAI_|ANTHROPIC_|CLAUDE_|OLLAMA_|OTEL_|.*_API_KEY$"
    r"|AWS_|BOTO_|GOOGLE_|GCLOUD_|GCE_|CLOUDSDK_|CLOUD_ML_|APPENGINE_|AZURE_|MSAL_|MSI_|IDENTITY_|IMDS_"
)
# The clouds' SDKs also look in the home folder, run the vendors' command lines, and ask a metadata service.
_NO_CLOUD_CREDENTIALS = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLOUDSDK_CONFIG": os.devnull,
    "NO_GCE_CHECK": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
}


def clean_environment(**extra):
    """Returns the environment without the developer's keys and settings, so that no test reaches a real provider."""
    own = {name: value for name, value in os.environ.items() if not _DEVELOPER_VARIABLES.match(name)}
    return own | _NO_CLOUD_CREDENTIALS | {"AGENTKERNEL_EMBEDDED_MODEL": "false"} | extra


async def agentkernel(*arguments, env=None, stdin="", cwd=None):
    """Runs an `agentkernel` command and returns the completed process."""
    with tempfile.TemporaryDirectory() as folder:
        files = given, output, errors = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        for path in files:
            path.write_text(stdin if path is given else "")
        program = partial(command_line, arguments)
        process = Forked(run_in, program, clean_environment(**env or {}), cwd or Path.cwd(), *files)
        try:
            status = await asyncio.to_thread(process.wait, 100)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, status, output.read_text(), errors.read_text())


async def eventually(check, timeout=30):
    """Polls `check`, which may be async, and returns its first true value. Use only where no event is available."""
    async with asyncio.timeout(timeout):
        while True:
            value = check()
            if value := await value if inspect.isawaitable(value) else value:
                return value
            await asyncio.sleep(0.02)


def run_aside(work):
    """Runs a coroutine in another thread and blocks for the result. Works whether or not a loop is running."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


def reserve_port(owner):
    """Holds a port for as long as `owner` lives, so that no other program is given it while the server is down."""
    holder = socket.socket()
    weakref.finalize(owner, holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


class Deployment:
    """The base of `Kernel` and `Cluster`. A subclass provides `launch`, `end`, `log` and `folder`."""

    def lines(self, session_id, name):
        return [json.loads(line) for line in (self.folder(session_id) / name).read_bytes().splitlines()]

    def check_log(self):
        assert "Traceback" not in self.log, self.log

    async def start(self):
        return await asyncio.to_thread(self.launch)

    async def stop(self):
        """Sends SIGTERM and returns the exit code."""
        return await asyncio.to_thread(self.end)

    async def kill(self):
        await asyncio.to_thread(self.end, signal.SIGKILL)

    async def crash_and_restart(self):
        await self.kill()
        await self.start()


@contextlib.asynccontextmanager
async def killed_at_the_end():
    """Yields a list. On exit, kills each deployment in the list and checks its log for tracebacks."""
    deployments = []
    try:
        yield deployments
    finally:
        for deployment in deployments:
            await deployment.kill()
    for deployment in deployments:
        deployment.check_log()


class Kernel(Deployment):
    """`agentkernel serve` with its data and its log under `folder`. A restart keeps the port."""

    database_url = None

    def __init__(self, folder, *flags, env=None, command=COMMAND, host="127.0.0.1"):
        self.data_dir = Path(folder) / "data"
        self.log_path = Path(folder) / "kernel.log"
        self.flags = [str(flag) for flag in flags]
        self.env = env or {}
        self.command = command
        self.host = host
        self.port = 0
        self.url = ""
        self.process = None

    @property
    def log(self):
        return self.log_path.read_text()

    @property
    def http_url(self):
        return self.url.replace("ws", "http", 1).removesuffix("/ws")

    @property
    def where(self):
        """The flags that point an `agentkernel` command at this kernel's database."""
        return "--data-dir", self.data_dir

    def folder(self, session_id, tenant="default"):
        return self.data_dir / folder_of(SessionRef(tenant, session_id))

    def launch(self, timeout=90):
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        self.port = self.port or reserve_port(self)
        arguments = ["serve", "--addr", f"{self.host}:{self.port}", "--data-dir", self.data_dir, *self.flags]
        # Python reads PYTHON* variables only at start-up, so a forked process would ignore them.
        can_fork = self.command is COMMAND and not any(name.startswith("PYTHON") for name in self.env)
        line = (self._fork if can_fork else self._execute)(arguments, timeout)
        found = re.search(r"wss?://\S+:(\d+)/ws", line)
        if not found:
            self.end(signal.SIGKILL)
            raise AssertionError(f"The kernel did not start:\n{self.log}")
        self.url, self.port = found[0], int(found[1])
        return self

    def _fork(self, arguments, timeout):
        """Starts the kernel in a forked process, and returns the first line that the kernel prints."""
        self.log_path.touch()
        output, child_end = FORKS.Pipe(duplex=False)
        with output:
            with child_end:
                places = (self.log_path.parent, os.devnull, child_end, self.log_path)
                self.process = Forked(run_in, self._program(arguments), clean_environment(**self.env), *places)
            with open(output.fileno(), closefd=False) as lines:
                return lines.readline() if output.poll(timeout) else ""

    def _program(self, arguments):
        return partial(command_line, arguments)

    def _execute(self, arguments, timeout):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, *arguments],
                env=clean_environment(**self.env),
                cwd=self.log_path.parent,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        with self.process.stdout as output:
            return output.readline().decode() if select.select([output], [], [], timeout)[0] else ""

    def end(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(number)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
