from collections.abc import Callable

from agentkernel_client import connect
from benchmarks import workload
from benchmarks.workload import Opener, Turn


async def start(url: str) -> Opener:
    kernel = await connect(url)

    async def open_conversation(messages: int, tools: int) -> Turn:
        session = kernel.session()
        for message in workload.history(messages):
            await session.message_insert(**message)
        for function in workload.tool_functions(tools):
            await session.register(function)

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            async for event in session.stream(prompt):
                if event.text:
                    on_delta(event.text)

        return turn

    return open_conversation
