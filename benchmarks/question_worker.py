"""A backend on the Python SDK whose tool detaches every call. It appends the id of each call that it runs to a file."""

import asyncio
import sys
from pathlib import Path
from typing import TextIO

from agentkernel_client import Tool, ToolCall, connect
from benchmarks.workload import WAIT_TOOL


async def _serve(url: str, record: TextIO) -> None:
    async def ask(call: ToolCall) -> object:
        print(call.call_id, file=record, flush=True)
        return call.detach()

    async with connect(url) as kernel:
        await kernel.register(Tool.from_function(ask, name=WAIT_TOOL))
        print("ready", flush=True)
        await kernel.serve_forever()


if __name__ == "__main__":
    with Path(sys.argv[2]).open("a", encoding="utf-8") as file:
        asyncio.run(_serve(sys.argv[1], file))
