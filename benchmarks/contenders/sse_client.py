"""Sends each turn as `POST /v1/commands/session.send`, and reads the run's events from the response."""

from collections.abc import Callable

from benchmarks.event_stream import EventStreams
from benchmarks.workload import BenchmarkError, Json, Opener, Turn


async def start(url: str) -> Opener:
    streams = EventStreams(url)

    async def open_conversation(messages: int, tools: int) -> Turn:
        session_id = await streams.new_session(messages, tools)

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            def read(frame: Json) -> None:
                if frame.get("event_type") == "model.delta":
                    on_delta(frame["payload"]["delta"])
                elif frame["type"] == "response" and not frame["success"]:
                    raise BenchmarkError(f"session.send failed: {frame['payload']['error']}")

            await streams.post(
                "/v1/commands/session.send", {"session_id": session_id, "payload": {"message": prompt}}, read
            )

        return turn

    return open_conversation
