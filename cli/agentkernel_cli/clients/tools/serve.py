"""What the clients that provide tools share."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from agentkernel_cli.clients.connection import Connection, run_client
from agentkernel_cli.terminal import to_stderr
from agentkernel_client import Client, Session

Target = Client | Session
"""Who is offered the tools: all of a tenant's sessions, or one."""


def client_of(target: Target) -> Client:
    return target.client if isinstance(target, Session) else target


def stop_signals() -> list[signal.Signals]:
    """Besides Ctrl-C. A closed terminal is one, unless the command runs under `nohup`."""
    hang_up = getattr(signal, "SIGHUP", None)
    return [signal.SIGTERM, *([hang_up] if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN else [])]


def provide(
    connection: Connection, session_id: str | None, tools: Callable[[Target], AbstractAsyncContextManager[object]]
) -> None:
    """Serves until SIGINT or SIGTERM, and then gives the calls in hand 30 seconds. A second signal ends them."""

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
                to_stderr("Stopping, once the calls in hand have finished.")
                await kernel.close()

    with contextlib.suppress(asyncio.CancelledError, KeyboardInterrupt):
        run_client(serve())
