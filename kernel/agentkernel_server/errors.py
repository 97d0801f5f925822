"""The one error type that reaches clients, and the one that stops a command-line program."""

from agentkernel_protocol.base import Code, Json


class KernelError(Exception):
    """A failure that is reported to a client. `message` says what went wrong and how to fix it."""

    def __init__(
        self,
        code: Code,
        message: str,
        *,
        retryable: bool = False,
        source: str = "kernel",
        stage: str = "command",
        for_users: str = "",
    ) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message
        self.retryable = retryable
        self.source = source
        self.stage = stage
        self.for_users = for_users
        """If set, an end user gets this in place of `message`."""

    def payload(self) -> Json:
        return {
            "error": self.message,
            "code": self.code,
            "source": self.source,
            "stage": self.stage,
            "retryable": self.retryable,
        }


class SetupError(Exception):
    """A setting or the machine is wrong. The command line prints the message and exits with status 1."""


def internal_error() -> KernelError:
    return KernelError("internal", "The kernel had an internal error; please report it, with the details from its log.")
