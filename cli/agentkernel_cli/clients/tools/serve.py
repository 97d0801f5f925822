"""Shared by the commands that serve tools."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from agentkernel_cli.clients.connection import Connection, run_client
from agentkernel_cli.terminal import to_stderr
from agentkernel_client import Client, Session

Target = Client | Session
"""Where tools are registered: for all of a tenant's sessions, or for one session."""


def client_of(target: Target) -> Client:
    return target.client if isinstance(target, Session) else target


def stop_signals() -> list[signal.Signals]:
    """The signals other than SIGINT that stop a command. Includes SIGHUP, unless the command runs under `nohup`."""
    sighup = getattr(signal, "SIGHUP", None)
    return [signal.SIGTERM, *([sighup] if sighup and signal.getsignal(sighup) != signal.SIG_IGN else [])]


def interrupt_on_stop_signals() -> None:
    """Makes each stop signal act as Ctrl-C, which cancels the task of `asyncio.run`."""
    # A shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in stop_signals():
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))


def serve_until_stopped(
    connection: Connection, session_id: str | None, tools: Callable[[Target], AbstractAsyncContextManager[object]]
) -> None:
    """Serves until SIGINT or SIGTERM, then waits up to 30 seconds for running calls. A second signal cancels them."""

    async def serve() -> None:
        task = asyncio.current_task()
        assert task is not None
        for number in stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with connection.open() as kernel, tools(kernel if session_id is None else kernel.session(session_id)):
            audience = "all sessions" if session_id is None else f"the session {session_id!r}"
            print(f"Serving {audience} of {kernel.url}", flush=True)
            try:
                await kernel.serve_forever()
            finally:
                to_stderr("Stopping after the running tool calls finish.")
                await kernel.close()

    with contextlib.suppress(asyncio.CancelledError, KeyboardInterrupt):
        run_client(serve())
