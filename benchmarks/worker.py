"""The process in which a contender runs, or the client of one. It obeys lines of JSON, and answers each with one.

Its CPU is read from outside around `run`, which does no more for a delta than note it and the time.
"""

import asyncio
import importlib
import json
import sys
import time

import uvloop

from benchmarks.workload import Json, Opener, Turn


async def _converse(turn: Turn, prompts: list[str]) -> list[Json]:
    return [await _observe(turn, prompt) for prompt in prompts]


async def _observe(turn: Turn, prompt: str) -> Json:
    deltas: list[str] = []
    times: list[float] = []

    def note(delta: str) -> None:
        times.append(time.monotonic())
        deltas.append(delta)

    started = time.monotonic()
    await turn(prompt, note)
    return {"prompt": prompt, "deltas": deltas, "times": times, "seconds": time.monotonic() - started}


async def _obey(module: str, url: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    open_conversation: Opener = await importlib.import_module(f"benchmarks.contenders.{module}").start(url)
    conversations: list[Turn] = []
    seen: list[list[Json]] = []
    print("ready", file=answers, flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        answer = None
        match json.loads(line):
            case ["open", count, messages, tools]:
                conversations = [await open_conversation(messages, tools) for _ in range(count)]
            case ["run", prompts]:
                seen = await asyncio.gather(*map(_converse, conversations, prompts))
            case ["report"]:
                answer, seen = [turn for conversation in seen for turn in conversation], []
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    uvloop.run(_obey(*sys.argv[1:]))
