"""How the kernel under the scenarios is started and killed."""

from tests.harness import Kernel

MAX_FRAME_BYTES = 1024 * 1024
FLAGS = ("--max-frame-bytes", MAX_FRAME_BYTES, "--drain-seconds", 0)
ENVIRONMENT = {"AGENTKERNEL_PROVIDER_RETRY_BASE_MS": "5"}


class SingleKernel:
    """One kernel. The runner accepts any object with `url`, `start`, `kill` and `close`."""

    def __init__(self, folder):
        self._kernel = Kernel(folder, *FLAGS, env=ENVIRONMENT)

    @property
    def url(self):
        """The runner reads this property for each new connection."""
        return self._kernel.url

    def start(self):
        """Starts the kernel if it is not running."""
        if self._kernel.process is None or self._kernel.process.poll() is not None:
            self._kernel.launch()

    def kill(self):
        """Kills the process that serves `url`."""
        self._kernel.process.kill()
        self._kernel.process.wait()

    def close(self):
        if self._kernel.process is not None:
            self._kernel.end()
            self._kernel.check_log()
