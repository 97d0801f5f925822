"""Registers a tool and prints the streamed answer. Start a kernel first, or set AGENTKERNEL_URL to one."""

import asyncio
from datetime import datetime

from agentkernel_client import connect


async def main() -> None:
    async with connect() as kernel:
        session = kernel.session()

        @session.tool
        def get_time() -> str:
            """Get the current time."""
            return datetime.now().strftime("%Y-%m-%d %H:%M:%S")

        async for event in session.stream("What time is it?"):
            print(event.text, end="", flush=True)
        print()


asyncio.run(main())
