"""Real processes that start in a moment, since each is forked from one that has imported the kernel already."""

import asyncio
import multiprocessing
import os
import re
import resource
import signal

from tests.durability import wrapper
from tests.harness import Kernel, clean_environment

FORKS = multiprocessing.get_context("forkserver")
# Each new process runs the main script's imports again, and that script may be pytest's.
FORKS.set_forkserver_preload(["tests.durability.wrapper", "tests.durability.backend", "pytest", "uvloop"])


class Forked:
    """As much of `subprocess.Popen` as the harness uses."""

    def __init__(self, target, *arguments):
        self._process = FORKS.Process(target=target, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, "The process did not end."
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()


class ForkedKernel(Kernel):
    """`fault`, one of the wrapper's, is applied in each new process until it is set to None."""

    def __init__(self, folder, *flags, env=None, fault=None):
        super().__init__(folder, *flags, env=env)
        self.fault = fault

    def launch(self, timeout=90):
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        self.log_path.touch()
        # Parsing a command line would take most of the start's time.
        names = [flag.removeprefix("--").replace("-", "_") for flag in self.flags[::2]]
        settings = dict(zip(names, self.flags[1::2], strict=True))
        settings |= {"addr": f"127.0.0.1:{self.port}", "data_dir": self.data_dir}
        output, its_end = FORKS.Pipe(duplex=False)
        with output:
            with its_end:
                environment = clean_environment(**self.env)
                self.process = Forked(wrapper.serve, settings, environment, its_end, self.log_path, self.fault)
            with open(output.fileno(), closefd=False) as lines:
                line = lines.readline() if output.poll(timeout) else ""
        found = re.search(r"wss?://\S+:(\d+)/ws", line)
        if not found:
            self.end(signal.SIGKILL)
            raise AssertionError(f"The kernel did not start:\n{self.log}")
        self.url, self.port = found[0], int(found[1])
        return self

    async def exit_code(self):
        """Waits for it to end by itself."""
        return await asyncio.to_thread(self.process.wait, 60)

    @property
    def wal_size(self):
        return (self.data_dir / "kernel.db-wal").stat().st_size

    def fill_disk(self):
        """For this process alone, no file can grow past the size that the database's log has now."""
        self._limit_files(self.wal_size)

    def free_disk(self):
        self._limit_files(resource.RLIM_INFINITY)

    def _limit_files(self, size):
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
