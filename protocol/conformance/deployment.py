"""How the kernel under the scenarios is started and killed."""

from tests.harness import Kernel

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
