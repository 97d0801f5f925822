"""Limits the commands of a connection or a token."""

import time

from agentkernel_server.errors import KernelError


class RateLimit:
    def __init__(self, per_second: int, subject: str, *, burst: int = 0, name: str = "max_commands_per_second") -> None:
        self._rate, self._subject, self._burst, self._name = per_second, subject, burst or per_second, name
        self._allowance = float(self._burst)
        self._checked_at = time.monotonic()

    def check(self) -> None:
        rate, now = self._rate, time.monotonic()
        self._allowance = min(self._allowance + (now - self._checked_at) * rate, self._burst)
        self._checked_at = now
        if self._allowance < 1:
            message = f"This {self._subject} is past {self._name} ({rate}); slow down and send it again."
            raise KernelError("overloaded", message, retryable=True)
        self._allowance -= 1

    @property
    def is_unused(self) -> bool:
        """Whether a new limit would behave the same."""
        return time.monotonic() - self._checked_at > self._burst / self._rate
