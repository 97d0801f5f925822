"""The SDK's exception and logger."""

import logging
from collections.abc import Mapping
from typing import Any

log = logging.getLogger("agentkernel_client")


class KernelError(Exception):
    """A rejected command, a failed run, or an unreachable kernel.

    `code` is a protocol error code, or one of the SDK's: `unreachable`, `unauthorized`, `connection_lost`, `closed`.
    """

    def __init__(self, code: str, message: str, payload: Mapping[str, Any] | None = None) -> None:
        super().__init__(code, message, payload)
        self.code = code
        self.message = message
        self.payload = dict(payload or {})
        """The failure as the kernel sent it."""
        self.retryable: bool = self.payload.get("retryable", code == "unreachable")
        self.run_id: str | None = self.payload.get("run_id")
        """Set if a run had started."""

    def __str__(self) -> str:
        return self.message


def error_from_payload(payload: Mapping[str, Any]) -> KernelError:
    return KernelError(payload.get("code", "internal"), payload.get("error", ""), payload)
