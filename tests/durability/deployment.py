"""What is under test. Another kind of deployment needs `url`, `start`, `kill`, `faults` and `check_log`."""

from tests.durability.processes import ForkedKernel

# No clock moves a call unless the test asks for that.
_DEFAULTS = (
    *("--claim-seconds", 600, "--shared-tool-seconds", 600, "--ping-seconds", 600),
    *("--drain-seconds", 0, "--provider-retry-base-ms", 5),
)


class Deployment(ForkedKernel):
    """One kernel, whose default provider is the scripted `model`. `url` is read anew for each connection."""

    def __init__(self, folder, model, *flags, fault=None):
        super().__init__(folder, "--base-url", model.url, "--model", "scripted", *_DEFAULTS, *flags, fault=fault)

    @property
    def faults(self):
        """What chaos may do to it, by name. Each returns once the deployment has been put right."""
        return {"kernel kills": self.crash_and_restart}
