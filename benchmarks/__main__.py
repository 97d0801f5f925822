import argparse
import asyncio
import sys
import time
from collections.abc import Awaitable, Callable

import uvloop

from benchmarks.bench import Bench, Metric, mock_model
from benchmarks.contenders.processes import CONTENDERS
from benchmarks.reporting import report, tables
from benchmarks.scenarios import (
    capacity,
    cluster,
    comparison,
    erasure,
    fairness,
    growth,
    payloads,
    questions,
    records,
    schedules,
    soak,
    stalls,
    usage,
)
from benchmarks.workload import BenchmarkError

Scenario = Callable[[Bench], Awaitable[list[Metric]]]

BLOCKS: dict[str, tuple[Scenario, ...]] = {
    "burst": (comparison.burst,),
    "paced": (comparison.paced,),
    "lockstep": (comparison.lockstep,),
    "turn": (comparison.turn,),
    "tools": (comparison.tools,),
    "sse": (comparison.sse,),
    "capacity": (
        comparison.streams,
        capacity.waiting,
        questions.questions,
        capacity.finished,
        capacity.disk,
        capacity.startup,
        records.records,
        records.agents,
    ),
    "stalls": (stalls.stalls,),
    "payloads": (payloads.payloads, payloads.crowd, payloads.payloads_cluster),
    "fairness": (fairness.fairness,),
    "fairness_pg": (fairness.fairness_pg,),
    "growth": (growth.growth,),
    "cluster": (cluster.cluster,),
    "usage": (usage.usage,),
    "usage_pg": (usage.usage_pg,),
    "schedules": (schedules.schedules,),
    "soak": (soak.soak,),
}
"""The marked blocks of docs/performance.md, and the scenarios that fill each block."""
SCENARIOS = {scenario.__name__: scenario for scenarios in BLOCKS.values() for scenario in scenarios}
SCENARIOS["erasure"] = erasure.erasure  # It has no block.
_ONLY_WHEN_NAMED = ("soak", "erasure", "usage", "usage_pg", "schedules")
_MAX_SCENARIO_SECONDS = 3600


async def _run(names: list[str], options: argparse.Namespace) -> dict[str, list[Metric]]:
    results = {}
    async with mock_model() as mock:
        for name in names:
            bench = Bench(
                mock,
                name,
                options.repeats,
                options.scale,
                options.only,
                options.hurry,
                options.profile,
                options.against,
            )
            started = time.monotonic()
            async with asyncio.timeout(_MAX_SCENARIO_SECONDS * max(options.scale, 1)):
                results[name] = await SCENARIOS[name](bench)
            print(f"{name}, in {time.monotonic() - started:.0f} s:\n", file=sys.stderr)
            print(tables.render(name, results[name]), end="\n\n", flush=True)
    print(tables.summary(results))
    return results


def _write(results: dict[str, list[Metric]], machine: str) -> None:
    for block, scenarios in BLOCKS.items():
        if all(scenario.__name__ in results for scenario in scenarios):
            text = tables.render(block, [metric for each in scenarios for metric in results[each.__name__]])
            report.write_block(block, f"{text}\n\n{machine}" if block in _ONLY_WHEN_NAMED else text)
    if results.keys() >= tables.COMPARISONS.keys():
        report.write_block("summary", tables.summary(results))
        report.write_block("machine", f"{machine}\n{report.peer_versions()}")
        report.draw_chart(results)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=f"With no scenario named, runs all but {', '.join(_ONLY_WHEN_NAMED)}.\n"
        "Unless an option is given, the results are written to docs/performance.md,\n"
        "for each of its tables whose scenarios have all run.",
        epilog="scenarios:\n" + "\n".join(f"  {name:17}{scenario.__doc__}" for name, scenario in SCENARIOS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO")
    parser.add_argument("--repeats", type=int, help="how many samples to take")
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and durations")
    choices = f"contenders ({', '.join(CONTENDERS)}) or rows of growth ({', '.join(growth.ROWS)})"
    parser.add_argument("--only", type=lambda text: text.split(","), default=[], help=f"with commas: {choices}")
    parser.add_argument("--hurry", action="store_true", help="do not wait for the kernel's deferred work, or count it")
    parser.add_argument("--profile", action="store_true", help="profile the kernel's loop, into .tools/bench/*.pstats")
    parser.add_argument(
        "--against", default="", metavar="COMMIT", help="add that commit's kernel and SDK as a contender"
    )
    options = parser.parse_args()
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"there is no scenario {min(unknown)!r}; choose from {', '.join(SCENARIOS)}")
    if unknown := set(options.only) - {*CONTENDERS, *growth.ROWS}:
        parser.error(f"--only cannot take {min(unknown)!r}; it takes {choices}")
    if options.scale <= 0 or (options.repeats is not None and options.repeats < 1):
        parser.error("--scale and --repeats must be above 0")
    options.writes = all(value == parser.get_default(key) for key, value in vars(options).items() if key != "scenarios")
    return options


def main() -> None:
    if sys.platform != "linux":
        sys.exit("The benchmarks read other processes' CPU clocks, which needs Linux.")
    options = _options()
    machine = report.machine()
    try:
        results = uvloop.run(
            _run(options.scenarios or [name for name in SCENARIOS if name not in _ONLY_WHEN_NAMED], options)
        )
        if options.writes:
            _write(results, machine)
    except BenchmarkError as error:
        sys.exit("\n".join((str(error), *getattr(error, "__notes__", ()))))


if __name__ == "__main__":
    main()
