"""What the clients that provide tools share."""

import asyncio
import contextlib
import re
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Literal

from agentkernel_cli.connection import Connection, run_client
from agentkernel_client import Client, KernelError, Session
from agentkernel_client.types import Seed

Target = Client | Session
"""Who is offered the tools: all of a tenant's sessions, or one."""
Note = Callable[[str], None]
"""Takes a sentence for the user."""

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
POLL_SECONDS = 0.5
WORKSPACE_OPENING = "Your workspace is the folder "
SKILLS_OPENING = "Skills that load_skill can load. Load one before a task that it fits.\n"


def to_stderr(text: str) -> None:
    # A terminal that has been closed must not keep a command from cleaning up.
    with contextlib.suppress(OSError):
        print(f"agentkernel: {CONTROLS.sub('', text)}", file=sys.stderr)


def unusable(message: str) -> KernelError:
    return KernelError("invalid_request", message)


async def keep_seed(session: Session, kind: Literal["world_state", "pin"], opening: str, rest: str) -> None:
    """Replaces the seed that begins with `opening`. `context.seed.set` would take the application's seeds with it."""
    earlier = await _seeds(session, kind, opening)
    if [seed["content"] for seed in earlier] == [opening + rest]:
        return
    await session.context_seed_add(kind=kind, content=opening + rest)
    await _delete(session, earlier)


async def drop_seeds_about_tools(session: Session) -> None:
    await _delete(session, await _seeds(session, "world_state", WORKSPACE_OPENING, SKILLS_OPENING))


async def _seeds(session: Session, kind: str, *openings: str) -> list[Seed]:
    seeds = (await session.context_preview(omit_media=True))["seeds"]
    return [seed for seed in seeds if seed["kind"] == kind and seed["content"].startswith(openings)]


async def _delete(session: Session, seeds: list[Seed]) -> None:
    for seed in seeds:
        try:
            await session.context_seed_delete(seed_id=seed["seed_id"])
        except KernelError as error:
            if error.code != "not_found":
                raise


def stop_signals() -> list[signal.Signals]:
    """Besides Ctrl-C. A closed terminal is one, unless the command runs under `nohup`."""
    hang_up = getattr(signal, "SIGHUP", None)
    return [signal.SIGTERM, *([hang_up] if hang_up and signal.getsignal(hang_up) != signal.SIG_IGN else [])]


def provide(
    connection: Connection, session_id: str | None, tools: Callable[[Target], AbstractAsyncContextManager[object]]
) -> None:
    """Serves until SIGINT or SIGTERM, and then lets the calls in hand finish. A second signal ends them."""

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
