"""Sends each turn to the AI SDK's endpoint. It sends only the new message, since the kernel ignores the others."""

from collections.abc import Callable

from benchmarks import workload
from benchmarks.event_stream import EventStreams
from benchmarks.workload import BenchmarkError, Json, Opener, Turn


async def start(url: str) -> Opener:
    streams = EventStreams(url)

    async def open_conversation(messages: int, tools: int) -> Turn:
        session_id = await streams.new_session(messages, tools)

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            def read(chunk: Json) -> None:
                if chunk["type"] == "text-delta":
                    on_delta(chunk["delta"])
                elif chunk["type"] == "error":
                    raise BenchmarkError(f"The reply failed: {chunk['errorText']}")

            message = {"id": workload.new_id(), "role": "user", "parts": [{"type": "text", "text": prompt}]}
            await streams.post("/v1/ui/ai-sdk", {"id": session_id, "messages": [message]}, read)

        return turn

    return open_conversation
