"""Holds one client of the Python SDK for the conformance suite. docs/writing-an-sdk.md gives the format."""

import asyncio
import json
import logging
import sys

from agentkernel_client import KernelError, Tool, connect


def say(saw, **fields):
    print(json.dumps({"saw": saw} | fields), flush=True)


class Warnings(logging.Handler):
    def emit(self, record):
        say("warning", message=self.format(record))


class Driver:
    def __init__(self):
        self.client = None
        self.endings = {}
        self.runs = {}

    async def obey(self, order):
        try:
            say("answer", id=order["id"], value=await getattr(self, f"do_{order['do']}")(order))
        except KernelError as error:
            say("answer", id=order["id"], error={"code": error.code, "message": error.message})

    def owner(self, order):
        if not order.get("session"):
            return self.client
        return self.client.session(order["session"], **picked(order, "agent", "agent_version"))

    async def handle(self, call):
        ending = self.endings[call.call_id] = asyncio.get_running_loop().create_future()
        say("call", call_id=call.call_id, tool=call.tool_name, input=call.input, run_metadata=call.run_metadata)
        try:
            order = await asyncio.shield(ending)
        except asyncio.CancelledError:
            say("call_cancelled", call_id=call.call_id)
            raise
        if "throw" in order:
            raise RuntimeError(order["throw"])
        if "detach" in order:
            return call.detach(**order["detach"])
        return call.input if "echo" in order else order["result"]

    async def do_connect(self, order):
        self.client = await connect(order["url"], **picked(order, "max_concurrent_tools"))

    async def do_register(self, order):
        options = picked(order, "idempotent", "approval", "max_result_tokens")
        await self.owner(order).register(Tool(order["name"], None if order.get("external") else self.handle, **options))

    async def do_open_calls(self, order):
        return [call async for call in self.owner(order).open_calls(**picked(order, "state", "limit"))]

    async def do_finish(self, order):
        self.endings[order["call_id"]].set_result(order)

    async def do_stream(self, order):
        run = self.runs[order["id"]] = self.owner(order).stream(
            order["message"],
            **picked(order, "metadata", "output_schema", "idempotency_key", "provider", "shared_tools"),
        )
        async for event in run:
            say("event", id=order["id"], type=event.type, seq=event.seq, payload=event.payload, text=run.text)
        result = await run.result()
        names = ("status", "content", "citations", "refusal", "warnings", "agent", "agent_version")
        return {name: getattr(result, name) for name in names} | {"text": run.text}

    async def do_cancel(self, order):
        await self.runs[order["stream"]].cancel()

    async def do_command(self, order):
        return await self.owner(order).call(order["command"], order.get("payload"))

    async def do_auto_compact(self, order):
        await self.owner(order).auto_compact(pause_at=order["pause_at"])

    async def do_close(self, _order):
        if self.client is not None:
            await self.client.close()


def picked(order, *names):
    return {name: order[name] for name in names if name in order}


async def main():
    logging.getLogger("agentkernel_client").addHandler(Warnings())
    driver, tasks = Driver(), []
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        tasks.append(asyncio.create_task(driver.obey(json.loads(line))))


asyncio.run(main())
