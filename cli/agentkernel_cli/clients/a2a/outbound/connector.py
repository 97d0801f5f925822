"""`agentkernel a2a connect` and `a2a card`: finding other agents."""

import asyncio
import contextlib
import json
import re
import signal

from agentkernel_cli.clients.a2a.outbound.delegation import Delegate
from agentkernel_cli.clients.a2a.outbound.targets import Target, connect_agent, read_card
from agentkernel_cli.clients.connection import Connection, usage_error
from agentkernel_client import Client, Tool

# Calls mostly wait. With a low limit, the running calls could all be waiting for a call that cannot start.
_MAX_CALLS = 1000


async def print_card(given: str) -> None:
    target = Target.of(given)
    async with target.http() as http:
        print(json.dumps((await read_card(http, target))[1], indent=2))


async def _tool_for(kernel: Client, target: Target, max_hops: int, stack: contextlib.AsyncExitStack) -> Tool:
    client, card = await connect_agent(await stack.enter_async_context(target.http()), target)
    # The prefix stops a card from taking the name, and so the calls, of one of the application's own tools.
    name = target.name or "ask_" + ("_".join(re.findall(r"\w+", card.name.lower())) or "agent")
    delegate = Delegate(kernel, client, card, max_hops)
    stack.push_async_callback(delegate.close)
    return delegate.tool(name)


async def serve(connection: Connection, agents: list[str], max_hops: int) -> None:
    kernel = connection.open(max_concurrent_tools=_MAX_CALLS)
    async with contextlib.AsyncExitStack() as stack:
        tools: dict[str, Tool] = {}
        for target in map(Target.of, agents):
            tool = await _tool_for(kernel, target, max_hops, stack)
            if tools.setdefault(tool.name, tool) is not tool:
                raise usage_error(f"Two agents would be the tool {tool.name}; name each, as NAME=URL.")
        # Entered last, so that the kernel's tool calls end before the connections to the agents close.
        await stack.enter_async_context(kernel)
        for tool in tools.values():
            await kernel.register(tool)
        serving = asyncio.create_task(kernel.serve_forever())
        for number in (signal.SIGINT, signal.SIGTERM):
            with contextlib.suppress(NotImplementedError):
                asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        print(f"Serving {', '.join(tools)} to {kernel.url}", flush=True)
        with contextlib.suppress(asyncio.CancelledError):
            await serving
