"""Peak memory with large tool results and messages."""

import asyncio
import base64
import contextlib
import re
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from benchmarks import workload
from benchmarks.bench import Bench, Kernel, Metric
from benchmarks.client import Client, connected
from benchmarks.workload import BenchmarkError, Json
from tests.harness.services import Postgres, Redis

MAX_ADDED_MIB = 160
CAP_MIB = 1024
_BYTES = 20_000_000
_USUAL_WINDOW = ("--context-window-tokens", 128_000)
_LINES = {
    "ASCII": "The parcel left the Depot on Tuesday, and the customer asked that it be held until Friday.\n",
    "Chinese": "包裹于星期二离开仓库，客户要求保留到星期五上午。\n",
    "emoji": "The parcel left the Depot on Tuesday, and the customer asked that it be held until Friday 📦\n",
}
_DELTAS = 3


def _text(kind: str, size: int) -> str:
    """Ends with a prompt, so the mock answers only if the end of the text reaches it."""
    return _LINES[kind] * (size // len(_LINES[kind].encode())) + workload.prompt(_DELTAS)


def _result(kind: str, size: int) -> Json:
    if kind != "image":
        return {"result": _text(kind, size)}
    return {"result": workload.prompt(_DELTAS), "images": [base64.b64encode(b"\x89PNG" * (size * 3 // 16)).decode()]}


def _peak_mib(kernel: Kernel) -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{kernel.process.pid}/status").read_text())
    assert found is not None
    return int(found[1]) / 1024


async def _tool_turn(client: Client, result: Json, owner: Client | None = None) -> None:
    """Answers one tool call in a new session, and checks the result's event and the model's answer.

    In a cluster, the session stays on the node of `owner`.
    """
    session_id = await owner.new_session(tools=1) if owner else workload.new_id()
    events: dict[str, asyncio.Future[Json]] = defaultdict(asyncio.Future)

    def note(event: Json) -> None:
        payload = event["payload"]
        if event["event_type"] == "tool.call.result":
            payload = {"is_whole": payload["result"] == result["result"]}
        if not events[event["event_type"]].done():
            events[event["event_type"]].set_result(payload)

    deltas: list[str] = []
    client.on_event, client.on_delta[session_id] = note, deltas.append
    await client.call("tool.register", session_id, tool_name=workload.WAIT_TOOL)

    async def answer() -> None:
        await client.call("tool.execute.result", call_id=(await events["tool.call.request"])["call_id"], **result)

    await asyncio.gather(client.call("session.send", session_id, message=workload.prompt(0)), answer())
    workload.check_deltas(deltas, _DELTAS)
    if not (await events["tool.call.result"])["is_whole"]:
        raise BenchmarkError("A tool's result was changed on its way.")


async def _send(client: Client, text: str) -> None:
    deltas: list[str] = []
    client.on_delta["sent"] = deltas.append
    await client.call("session.send", "sent", message=text, idempotency_key="key")
    workload.check_deltas(deltas, _DELTAS)


async def _insert(client: Client, text: str) -> None:
    await client.call("session.message.insert", "inserted", role="user", content=text)
    if not (await client.call("session.list", query=text[-50:], search_messages=True))["sessions"]:
        raise BenchmarkError("A search did not find the end of an inserted message.")


async def _added_mib(bench: Bench, flags: tuple[object, ...], work: Callable[[Client], Awaitable[None]]) -> float:
    async with bench.kernel(*flags) as kernel, connected(kernel.url) as client:
        await _tool_turn(client, _result("ASCII", 100))
        before = kernel.process.rss_mib()
        await work(client)
        await kernel.settled()
        return _peak_mib(kernel) - before


async def payloads(bench: Bench) -> list[Metric]:
    """Peak memory that one 20 MB tool result or message adds"""
    size = bench.size(_BYTES)
    rows: dict[str, tuple[tuple[object, ...], Callable[[Client], Awaitable[None]]]] = {}
    for kind in _LINES:
        work = partial(_tool_turn, result=_result(kind, size))
        rows[f"tool result, {kind}, shortened for the model"] = _USUAL_WINDOW, work
        rows[f"tool result, {kind}, sent whole"] = (), work
    rows["tool result, an image"] = (), partial(_tool_turn, result=_result("image", size))
    rows["`session.send`"] = (), partial(_send, text=_text("ASCII", size))
    rows["`session.message.insert`"] = (), partial(_insert, text=_text("ASCII", size))
    return [
        Metric(f"Added by one {size / 1e6:g} MB {name}", "MiB", [await _added_mib(bench, *row)], limit=MAX_ADDED_MIB)
        for name, row in rows.items()
    ]


async def crowd(bench: Bench) -> list[Metric]:
    """Peak memory when 20 clients send 20 MB tool results at once, under a cap of 1 GiB"""
    clients, result = bench.size(20, 2), _result("ASCII", bench.size(_BYTES))
    slowest = 0.0

    async def send_result() -> None:
        async with connected(kernel.url) as client:
            await _tool_turn(client, result)

    capped = bench.kernel(*_USUAL_WINDOW, env={"BENCH_DATA_LIMIT_MIB": str(CAP_MIB)})
    async with capped as kernel, connected(kernel.url) as bystander:
        await bystander.turn("before", 10)
        sending = asyncio.gather(*(send_result() for _ in range(clients)))
        while not sending.done():
            started = time.monotonic()
            await bystander.call("system.stats")
            slowest = max(slowest, time.monotonic() - started)
            await asyncio.wait([sending], timeout=0.1)
        await sending
        await bystander.turn("after", 10)
        await send_result()
        return [
            Metric(f"Peak with {clients} such results at once", "MiB", [_peak_mib(kernel)], limit=CAP_MIB),
            Metric("Another client's slowest `system.stats` meanwhile", "ms", [slowest * 1000]),
        ]


async def payloads_cluster(bench: Bench) -> list[Metric]:
    """Peak memory of two nodes under a cap of 1 GiB, when one forwards 20 MB tool results to the other"""
    clients, size = bench.size(20, 2), bench.size(_BYTES)
    result, metrics = _result("ASCII", size), []
    async with contextlib.AsyncExitStack() as stack:
        postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
        flags = ("--database-url", postgres.url, "--redis-url", redis.url, *_USUAL_WINDOW)
        nodes = {
            name: await stack.enter_async_context(bench.kernel(*flags, env={"BENCH_DATA_LIMIT_MIB": str(CAP_MIB)}))
            for name in ("edge", "owner")
        }
        owner = await stack.enter_async_context(connected(nodes["owner"].url))

        async def forward(result: Json) -> None:
            async with connected(nodes["edge"].url) as client:
                await _tool_turn(client, result, owner)

        await forward(_result("ASCII", 100))
        before = {name: node.process.rss_mib() for name, node in nodes.items()}
        await forward(result)
        for name, node in nodes.items():
            title = f"Added to the {name} node by one forwarded {size / 1e6:g} MB tool result"
            metrics.append(Metric(title, "MiB", [_peak_mib(node) - before[name]], limit=MAX_ADDED_MIB))
        await asyncio.gather(*(forward(result) for _ in range(clients)))
        for name, node in nodes.items():
            title = f"Peak of the {name} node with {clients} such results at once"
            metrics.append(Metric(title, "MiB", [_peak_mib(node)], limit=CAP_MIB))
    return metrics
