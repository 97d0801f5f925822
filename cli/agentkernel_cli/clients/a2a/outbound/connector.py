"""`agentkernel a2a connect` and `a2a card`."""

import asyncio
import contextlib
import json
import signal
from collections.abc import Sequence

from agentkernel_cli.clients.a2a.outbound.delegation import Delegate, Messenger
from agentkernel_cli.clients.a2a.outbound.discovery import MAX_SECONDS, DiscoveredAgent, parse_source
from agentkernel_cli.clients.a2a.outbound.roster import Roster
from agentkernel_cli.clients.a2a.outbound.targets import Target, read_card
from agentkernel_cli.clients.connection import Connection, usage_error
from agentkernel_cli.terminal import one_line, printable, to_stderr
from agentkernel_client import Client, KernelError

# Calls mostly wait. With a low limit, the running calls could all be waiting for a call that cannot start.
_MAX_CALLS = 1000


async def print_card(given: str) -> None:
    target = Target.of(given)
    async with target.http() as http:
        print(json.dumps((await read_card(http, target))[1], indent=2))


async def serve(
    connection: Connection,
    agents: Sequence[str],
    max_hops: int,
    discover: Sequence[str] = (),
    dns_server: str | None = None,
) -> None:
    if not (agents or discover):
        raise usage_error("No agent was given; give a URL, or --discover srv:NAME.")
    sources = [parse_source(each, dns_server) for each in dict.fromkeys(discover)]
    roster = Roster([Target.of(each) for each in agents], sources)
    kernel, messenger = connection.open(max_concurrent_tools=_MAX_CALLS), Messenger()
    serving = asyncio.create_task(_serve(kernel, roster, _Tools(kernel, messenger, max_hops)))
    for number in (signal.SIGINT, signal.SIGTERM):
        with contextlib.suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with contextlib.suppress(asyncio.CancelledError):
            await serving
    finally:
        await messenger.close()


async def _serve(kernel: Client, roster: Roster, tools: "_Tools") -> None:
    try:
        # The tasks stop before the client closes, so that no tool is registered while the last calls finish.
        async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as group:
            roster.start(group)
            await roster.ready()
            await stack.enter_async_context(kernel)
            group.create_task(tools.follow(roster))
            await kernel.serve_forever()
    except* KernelError as errors:
        raise errors.exceptions[0] from None


class _Tools:
    """Keeps the kernel's shared tools equal to the roster."""

    def __init__(self, kernel: Client, messenger: Messenger, max_hops: int) -> None:
        self._kernel, self._messenger, self._max_hops = kernel, messenger, max_hops
        self._delegates: dict[str, Delegate] = {}

    async def follow(self, roster: Roster) -> None:
        reported: list[str] = []
        announced = None
        while True:
            roster.changed.clear()
            has_tried_all = roster.has_tried_all
            tools, problems = roster.assign()
            problems += await self._update(tools)
            for problem in dict.fromkeys(problems):
                if problem not in reported:
                    to_stderr(one_line(problem))
            reported = problems
            # Scripts wait for the first line, and then expect every agent that is up to be a tool.
            if has_tried_all and (names := sorted(self._delegates)) != announced:
                announced = names
                with contextlib.suppress(OSError):
                    print(printable(f"Serving {', '.join(names) or 'no agents'} to {self._kernel.url}"), flush=True)
            # The timeout retries what the kernel refused.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(MAX_SECONDS):
                    await roster.changed.wait()

    async def _update(self, tools: dict[str, list[DiscoveredAgent]]) -> list[str]:
        problems = []
        for name in {**self._delegates, **tools}:
            try:
                if name in tools:
                    await self._register(name, tools[name])
                else:
                    await self._kernel.unregister(name)
                    del self._delegates[name]
            except KernelError as error:
                if error.code in ("forbidden", "unauthorized"):
                    raise
                if error.code == "not_found":
                    self._delegates.pop(name, None)
                else:
                    problems.append(f"The kernel did not update the tool {name}: {error}")
        return problems

    async def _register(self, name: str, replicas: list[DiscoveredAgent]) -> None:
        delegate, known = Delegate(self._kernel, self._messenger, replicas, self._max_hops), self._delegates.get(name)
        if known and known.description == delegate.description:
            known.replicas = replicas
        else:
            await self._kernel.register(delegate.tool(name))
            self._delegates[name] = delegate
