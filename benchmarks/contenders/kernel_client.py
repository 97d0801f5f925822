from collections.abc import Callable

from benchmarks.client import Client
from benchmarks.workload import Opener, Turn


async def start(url: str) -> Opener:
    client = await Client.open(url)

    async def open_conversation(messages: int, tools: int) -> Turn:
        session_id = await client.new_session(messages, tools)

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            client.on_delta[session_id] = on_delta
            await client.call("session.send", session_id, message=prompt)
            del client.on_delta[session_id]

        return turn

    return open_conversation
