"""Shared by the client commands: the flags `--url` and `--token`, and error reporting."""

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
    """The kernel's URL. Default: AGENTKERNEL_URL, else ws://127.0.0.1:9991/ws."""
    token: str | None = field(default=None, repr=False)
    """An access token. Default: AGENTKERNEL_TOKEN, which is safer because flags are visible in the process list."""

    def open(self, **options: Any) -> Client:
        return connect(self.url, token=self.token, **options)


FROM_ENVIRONMENT = Connection()


def run_client(work: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(work)
    except KernelError as error:
        sys.exit(f"agentkernel: {error}")


def usage_error(message: str) -> KernelError:
    """Returns the error for a bad flag or file. `run_client` prints the message and exits."""
    return KernelError("invalid_request", message)
