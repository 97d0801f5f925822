"""The interface of an agent under evaluation, and its implementation for the kernel."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from agentkernel_cli.clients.connection import Connection
from agentkernel_cli.clients.evaluation.options import Options
from agentkernel_client import Client, KernelError, Session, Tool
from agentkernel_client.types import Limits

STOP_SECONDS = 30
# Errors that mean the agent used up its limits. Its work so far is still judged.
LIMIT_CODES = ("budget_exceeded", "tool_loop")
_MAX_CALLS_AT_ONCE = 64
_ORPHAN_SECONDS = 60

Solve = Callable[[], Awaitable[None]]


class AgentError(Exception):
    """The agent failed to run. This is counted as an error, not as a wrong answer."""


@dataclass
class Work:
    """One attempt at a task. The agent updates it while it works, so an interrupted attempt still has its data."""

    prompt: str
    actions: list[Tool] = field(default_factory=list)
    traceparent: str = ""
    conversation: str | None = None
    reply: str | None = None
    stopped: str | None = None
    """Why the agent stopped early, if the attempt is still judged."""
    refusal: str | None = None
    warnings: list[str] = field(default_factory=list)
    input_tokens: int | None = None
    output_tokens: int | None = None

    def count(self, usage: object) -> None:
        match usage:
            case {"input_tokens": int() | float() as read, "output_tokens": int() | float() as written}:
                self.input_tokens = (self.input_tokens or 0) + int(read)
                self.output_tokens = (self.output_tokens or 0) + int(written)


class Agent(Protocol):
    name: str

    def prepare(self, work: Work) -> contextlib.AbstractAsyncContextManager[Solve]:
        """Yields the function to time. Leaving the block stops any work that the agent is still doing."""


class KernelAgent:
    def __init__(self, kernel: Client, options: Options) -> None:
        self.name = f"kernel/{options.profile}" if options.profile else "kernel"
        self._kernel = kernel
        self._profile = options.profile
        # If this process is killed, the run must not wait for its tools for ever.
        self._limits: Limits = {"max_duration_ms": int((options.timeout + _ORPHAN_SECONDS) * 1000)}
        if options.max_steps:
            self._limits["max_steps"] = options.max_steps

    @contextlib.asynccontextmanager
    async def prepare(self, work: Work) -> AsyncIterator[Solve]:
        session = self._kernel.session(f"eval-{secrets.token_hex(8)}")
        work.conversation = session.id
        try:
            # A shared tool might be the benchmark's own evaluate_session, served by `agentkernel mcp`.
            await session.update(shared_tools=[], limits=self._limits)
            if self._profile:
                await session.provider_update(profile=self._profile)
            for tool in work.actions:
                await session.register(tool)
            yield partial(_solve, session, work)
        except KernelError as error:
            raise AgentError(f"{error.code}: {error}") from None
        finally:
            with contextlib.suppress(KernelError, TimeoutError):
                async with asyncio.timeout(STOP_SECONDS):
                    await _close_session(session, work)


async def _solve(session: Session, work: Work) -> None:
    try:
        result = await session.send(work.prompt, traceparent=work.traceparent)
    except KernelError as error:
        if error.code not in LIMIT_CODES:
            raise
        work.stopped = error.code
    else:
        if result.refusal:
            work.stopped, work.refusal = "refusal", result.refusal
        else:
            work.reply = result.content
        if result.status != "completed":
            raise AgentError("Another client cancelled the run.")


async def _close_session(session: Session, work: Work) -> None:
    await session.cancel()
    for run in (await session.run_list())["runs"]:
        work.count(run["usage"])
        work.warnings += run.get("warnings") or ()
    await session.release()
    await session.close()


async def _check_profile(kernel: Client, profile: str) -> None:
    """Tests the profile on a temporary session, since not every token may list the kernel's profiles."""
    session = kernel.session(f"eval-{secrets.token_hex(8)}")
    try:
        await session.provider_update(profile=profile)
    except KernelError as error:
        raise KernelError(error.code, f"--profile was refused. {error}") from None
    await session.delete(permanent=True)


@contextlib.asynccontextmanager
async def open_kernel(connection: Connection, options: Options) -> AsyncIterator[Agent]:
    async with connection.open(max_concurrent_tools=_MAX_CALLS_AT_ONCE * options.concurrency) as kernel:
        if options.profile:
            await _check_profile(kernel, options.profile)
        yield KernelAgent(kernel, options)
