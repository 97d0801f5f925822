"""Real Postgres and Redis servers on loopback. Without their programs, the test is skipped."""

import glob
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import asyncpg
import pytest
import redis

from tests.harness.kernel import reserve_port, run_aside


class _Service:
    def __enter__(self):
        # Postgres may run as another user, who cannot enter pytest's temporary folder.
        self.folder = Path(tempfile.mkdtemp(prefix="agentkernel-service-"))
        self.port = reserve_port(self)
        self.process = None
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        if self.process is not None:
            self.crash()
        shutil.rmtree(self.folder)

    def start(self):
        log = self.folder / "log"
        with log.open("ab") as output:
            self.process = subprocess.Popen(self._command, stdout=output, stderr=output, cwd=self.folder, **self._user)
        deadline = time.monotonic() + 90
        while not self._answers():
            assert self.process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)

    def crash(self):
        if self.process.poll() is None:
            self.process.send_signal(self._crash_signal)
        self.process.wait(60)

    def restart(self):
        self.crash()
        self.start()


class Postgres(_Service):
    """`fsync` is off by default. Tests crash only the server, not the machine, so no data is lost."""

    # On SIGQUIT Postgres exits with no checkpoint, and recovers at the next start.
    _crash_signal = signal.SIGQUIT

    def __init__(self, *, fsync=False, standby_of=None):
        self._fsync = fsync
        self._primary = standby_of
        self._numbers = itertools.count(1)

    def _prepare(self):
        debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
        if not (initdb := shutil.which("initdb") or (debian and debian[-1])):
            pytest.skip("needs Postgres (initdb and postgres)")
        self._user = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        options = ["-D", "data", "-U", "kernel", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        command = [initdb, *options]
        if self._primary is not None:
            backup = Path(initdb).resolve().with_name("pg_basebackup")
            command = [backup, "-d", self._primary.url, "-D", "data", "-R", "--checkpoint=fast", "--no-sync"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._user)
        settings = [
            "listen_addresses=127.0.0.1",
            f"port={self.port}",
            "unix_socket_directories=",
            f"fsync={self._fsync}",
        ]
        self._command = [
            Path(initdb).resolve().with_name("postgres"),
            "-D",
            "data",
            *(f"--{each}" for each in settings),
        ]
        self.url = f"postgresql://kernel@127.0.0.1:{self.port}/postgres?sslmode=disable"

    def _answers(self):
        try:
            return query(self.url, "SELECT 1")
        except (OSError, asyncpg.PostgresError):
            return False

    def configure(self, **settings):
        """Returns once new connections have the settings."""
        for name, value in settings.items():
            query(self.url, f"ALTER SYSTEM SET {name} = '{value}'")
        query(self.url, "SELECT pg_reload_conf()")
        deadline = time.monotonic() + 30
        while any(query(self.url, f"SHOW {name}") != [(str(value),)] for name, value in settings.items()):
            assert time.monotonic() < deadline
            time.sleep(0.02)

    def new_database(self):
        """Returns the URL of an empty schema, which is much quicker to create than a database."""
        name = f"kernel{next(self._numbers)}"
        query(self.url, f"CREATE SCHEMA {name}")
        return f"{self.url}&search_path={name}"


def query(url, sql, *values):
    async def fetch():
        connection = await asyncpg.connect(url)
        try:
            return [tuple(row) for row in await connection.fetch(sql, *values)]
        finally:
            await connection.close()

    return run_aside(fetch())


class Redis(_Service):
    _crash_signal = signal.SIGKILL

    def _prepare(self):
        if not (program := shutil.which("redis-server") or shutil.which("valkey-server")):
            pytest.skip("needs redis-server")
        self._user = {}
        self._command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.url = f"redis://127.0.0.1:{self.port}"

    def command(self, *words):
        with redis.Redis.from_url(self.url, retry=None) as client:
            return client.execute_command(*words)

    def _answers(self):
        try:
            return self.command("PING")
        except redis.RedisError:
            return False
