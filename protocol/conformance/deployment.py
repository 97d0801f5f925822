"""The only place that knows how kernels are started and killed."""

import signal

from tests.harness import Kernel
from tests.harness.cluster import Cluster

MAX_FRAME_BYTES = 1024 * 1024
FLAGS = ("--max-frame-bytes", MAX_FRAME_BYTES, "--drain-seconds", 0)
ENVIRONMENT = {"AGENTKERNEL_PROVIDER_RETRY_BASE_MS": "5"}


class SingleKernel:
    """Any object with these four members can stand in for it."""

    def __init__(self, folder):
        self._kernel = Kernel(folder, *FLAGS, env=ENVIRONMENT)

    @property
    def url(self):
        """Read anew for each connection."""
        return self._kernel.url

    def start(self):
        """Brings up whatever is not running."""
        if self._kernel.process is None or self._kernel.process.poll() is not None:
            self._kernel.launch()

    def kill(self):
        """Ends, with no warning, the process that `url` leads to."""
        self._kernel.process.kill()
        self._kernel.process.wait()

    def close(self):
        if self._kernel.process is not None:
            self._kernel.end()
            self._kernel.check_log()


class TwoNodes:
    """Each connection goes to the next node, so the runner and the driver are on different ones."""

    def __init__(self, folder, services):
        self._cluster = Cluster(folder, services, *FLAGS, env=ENVIRONMENT)

    @property
    def url(self):
        return self._cluster.url

    def start(self):
        self._cluster.launch()

    def kill(self):
        self._cluster.end(signal.SIGKILL)

    def close(self):
        self._cluster.end()
        self._cluster.check_log()
