"""`agentkernel eval`."""

import asyncio
import contextlib
import json
import signal
import sys
from collections.abc import Callable, Iterator

from agentkernel_cli.clients.connection import FROM_ENVIRONMENT, Connection, run_client, usage_error
from agentkernel_cli.clients.evaluation.options import Options
from agentkernel_cli.clients.notes import mute_logged_warnings
from agentkernel_cli.extras import has_extra, needs_extra
from agentkernel_cli.terminal import to_stderr, without_controls

_DEFAULTS = Options()
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def evaluate(*, options: Options = _DEFAULTS, connection: Connection = FROM_ENVIRONMENT) -> None:
    """Run the kernel, or any A2A agent, through a benchmark that is served over MCP.

    Exits 0 if every task was judged, whatever the score. Ctrl-C stops the evaluation, and --resume continues it.
    """
    if not has_extra("a2a"):
        sys.exit(f"agentkernel: {needs_extra('eval', 'a2a')}.")
    mute_logged_warnings()
    sys.exit(run_client(measure(options, connection)))


async def measure(options: Options, connection: Connection) -> int:
    """Returns the exit code."""
    from agentkernel_cli.clients.evaluation.agents import open_kernel
    from agentkernel_cli.clients.evaluation.benchmark import open_benchmark
    from agentkernel_cli.clients.evaluation.records import open_results
    from agentkernel_cli.clients.evaluation.runner import Runner
    from agentkernel_cli.clients.evaluation.summary import format_summary, summarise
    from agentkernel_cli.clients.evaluation.telemetry import open_telemetry

    _check(options)
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        benchmark = await enter(open_benchmark(options.benchmark, options.benchmark_token, options.timeout))
        if options.agent:
            from agentkernel_cli.clients.evaluation.remote import open_remote

            agent = await enter(open_remote(options.agent, options.agent_token))
        else:
            agent = await enter(open_kernel(connection, options))
        results = stack.enter_context(open_results(options.output, benchmark.name, agent.name, resume=options.resume))
        telemetry = await enter(open_telemetry(to_stderr))
        runner = Runner(benchmark, agent, results, telemetry, options, _show)
        with _on_signal(runner.interrupt) as received:
            await runner.run()
        summary = summarise(results.records.values())
        print(json.dumps(summary) if options.as_json else format_summary(summary), flush=True)
    if options.agent and summary["unfinished"] and summary["unfinished"] == summary["tasks"]:
        to_stderr("The agent finished no task; check that it has the benchmark's action tools.")
    if runner.stop_reason:
        to_stderr(f"{runner.stop_reason}; continue with --resume.")
    elif summary["errors"]:
        to_stderr("Some tasks errored; run them again with --resume.")
    elif not summary["tasks"]:
        raise usage_error("The benchmark has no tasks; check what it serves.")
    return 128 + received[0] if received else int(bool(runner.stop_reason or summary["errors"]))


def _show(text: str) -> None:
    print(without_controls(text), file=sys.stderr, flush=True)


def _check(options: Options) -> None:
    from agentkernel_cli.clients.a2a.urls import web_url

    if not options.benchmark:
        raise usage_error("There is no benchmark; give its URL, as in --benchmark http://127.0.0.1:8000/mcp.")
    if options.agent and (options.profile or options.max_steps):
        raise usage_error("--profile and --max-steps are for the kernel; an A2A agent has settings of its own.")
    for flag, url, token in (
        ("--benchmark", options.benchmark, options.benchmark_token),
        ("--agent", options.agent, options.agent_token),
    ):
        try:
            if url:
                web_url(url)
        except ValueError as error:
            raise usage_error(f"{flag} is wrong: {error}.") from None
        if token and not (token.isascii() and token.strip().isprintable()):
            raise usage_error(f"{flag}-token is not one line of ASCII; copy it again.")


@contextlib.contextmanager
def _on_signal(stop: Callable[[], None]) -> Iterator[list[int]]:
    """A second signal ends the process at once."""
    loop, received = asyncio.get_running_loop(), []

    def handle(number: int) -> None:
        received.append(number)
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        stop()

    for number in _SIGNALS:
        loop.add_signal_handler(number, handle, number)
    try:
        yield received
    finally:
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
