"""The process that runs a contender, or a contender's client. It answers each line of JSON with one line.

The parent reads this process's CPU time before and after `run`, which only records each delta and its time.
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


async def _serve(module: str, url: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    open_conversation: Opener = await importlib.import_module(f"benchmarks.contenders.{module}").start(url)
    conversations: list[Turn] = []
    seen: list[list[Json]] = []
    print("ready", file=answers, flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        answer = None
        match json.loads(line):
            case ["open", count, history, tools]:
                conversations = [await open_conversation(len(history), len(tools)) for _ in range(count)]
            case ["run", prompts]:
                seen = await asyncio.gather(*map(_converse, conversations, prompts))
            case ["report"]:
                answer, seen = [turn for conversation in seen for turn in conversation], []
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    uvloop.run(_serve(*sys.argv[1:]))
