"""A kernel that can be given faults, and that starts without parsing a command line."""

import asyncio
import resource
from functools import partial

from tests.harness import Kernel
from tests.system.durability import wrapper


class ForkedKernel(Kernel):
    """`fault` is a function, usually from `wrapper`, that runs at each start of the kernel until set to None."""

    def __init__(self, folder, *flags, env=None, fault=None):
        super().__init__(folder, *flags, env=env)
        self.fault = fault

    def _program(self, arguments):
        # Parsing a command line would take most of the start's time.
        names = [flag.removeprefix("--").replace("-", "_") for flag in self.flags[::2]]
        settings = dict(zip(names, self.flags[1::2], strict=True))
        settings |= {"addr": f"127.0.0.1:{self.port}", "data_dir": self.data_dir}
        return partial(wrapper.serve, settings, self.fault)

    async def exit_code(self):
        """Waits for the kernel to exit by itself."""
        return await asyncio.to_thread(self.process.wait, 60)

    @property
    def wal_size(self):
        return (self.data_dir / "kernel.db-wal").stat().st_size

    def fill_disk(self):
        """Simulates a full disk: the kernel cannot grow any file past the current size of SQLite's WAL."""
        self._limit_files(self.wal_size)

    def free_disk(self):
        self._limit_files(resource.RLIM_INFINITY)

    def _limit_files(self, size):
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
