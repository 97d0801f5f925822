"""What the client commands share: `--url` and `--token`, and how a failure is said."""

import asyncio
import sys
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar

from cyclopts import Parameter

from agentkernel_client import Client, KernelError, connect

T = TypeVar("T")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Connection:
    """A command takes these flags with the parameter `connection: Connection = FROM_ENVIRONMENT`."""

    url: str | None = None
    """The kernel. Default: AGENTKERNEL_URL, else ws://127.0.0.1:9991/ws."""
    token: str | None = field(default=None, repr=False)
    """Default: AGENTKERNEL_TOKEN, which unlike a flag does not show in the list of processes."""

    def open(self, **options: Any) -> Client:
        return connect(self.url, token=self.token, **options)


FROM_ENVIRONMENT = Connection()


def run_client(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except KernelError as error:
        sys.exit(f"agentkernel: {error}")


def unusable(message: str) -> KernelError:
    """For a flag or a file that cannot be used. `run_client` ends the command with the message."""
    return KernelError("invalid_request", message)
