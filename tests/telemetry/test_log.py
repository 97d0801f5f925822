import asyncio
import os
import pty
import subprocess
import sys

import pytest

from agentkernel_server.testing import Call, Failure, Reply
from tests.harness import clean_environment
from tests.harness.monitoring import json_lines

pytestmark = pytest.mark.edits_history


def logging_program(code, **streams):
    start = "import structlog, agentkernel_server.telemetry.logging as logs; logs.configure_logs('info')"
    start += "; log = structlog.get_logger()"
    return subprocess.Popen([sys.executable, "-c", f"{start}\n{code}"], env=clean_environment(NO_COLOR="1"), **streams)


async def test_even_at_debug_the_log_is_json_with_ids_and_no_content_or_key(new_kernel, connect, model):
    kernel = await new_kernel("--log-level", "debug", env={"AGENTKERNEL_TOKEN": "PRIVATE-token"})
    client = await connect(kernel, additional_headers={"Authorization": "Bearer PRIVATE-token"})
    session = await client.session("s").use(model, api_key="PRIVATE-key")
    await session.call("system_prompt.set", system_prompt="PRIVATE")
    await session.register("weather", description="PRIVATE")
    model.script(
        Failure(500, "PRIVATE"),
        Reply("PRIVATE", thinking="PRIVATE", calls=[Call("weather", {"PRIVATE": "PRIVATE"}), Call("PRIVATE")]),
        Reply("PRIVATE " * 50),
        Failure(400, "PRIVATE is not allowed"),
    )
    run_id = await session.begin("PRIVATE", metadata={"user": "PRIVATE"})
    await session.answer("PRIVATE")
    usage = (await session.end_of(run_id))["usage"]
    await session.refused("session.send", message="PRIVATE")
    await client.raw("PRIVATE")
    await session.call("session.delete", permanent=True)
    assert await kernel.stop() == 0

    assert "PRIVATE" not in kernel.log
    lines = json_lines(kernel.log)
    assert all({"timestamp", "level", "event"} <= line.keys() for line in lines)
    of_the_run = [line for line in lines if line.get("run_id") == run_id]
    assert [(line["level"], line["event"]) for line in of_the_run] == [
        ("debug", "run started"),
        ("warning", "model call will be tried again"),
        ("debug", "model answered"),
        ("debug", "tool call settled"),
        ("debug", "tool call requested"),
        ("debug", "tool call settled"),
        ("debug", "model answered"),
        ("info", "run completed"),
    ]
    ids = {"tenant": "default", "session_id": "s", "trace_id": session.events("run.started")[0]["trace_id"]}
    assert all(ids.items() <= line.items() for line in of_the_run)
    assert of_the_run[-1]["output_tokens"] == usage["output_tokens"]
    assert [line["code"] for line in lines if line["event"] == "run failed"] == ["provider_error"]
    assert [line["connection_id"] for line in lines if "connection_id" in line] == [client.hello["connection_id"]] * 2
    assert "session deleted" in kernel.log


def test_a_terminal_gets_plain_lines_with_no_escape_from_a_name_and_no_data_from_an_exception():
    code = """
log.info("run started", model="red\\x1b[31m")
try:
    int("PRIVATE".lower())
except ValueError:
    log.exception("command broke")
"""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as output, open(terminal, "wb"):
        assert logging_program(code, stderr=terminal).wait(60) == 0
        os.write(terminal, b"END\n")
        shown = b""
        while b"END" not in shown:
            shown += output.read(4096)
    assert b"[info     ] run started" in shown and b"model=" in shown
    assert b"ValueError" in shown and b"line 5" in shown
    assert b"\x1b" not in shown and b"private" not in shown


async def test_an_unread_log_does_not_block_and_later_reports_how_many_lines_it_dropped():
    code = "for number in range(15_000): log.info('line', number=number)\nprint('done', flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with logging_program(code, text=True, **pipes) as program:
        try:
            assert await asyncio.wait_for(asyncio.to_thread(program.stdout.readline), 60) == "done\n"
            lines = []
            while not lines or "dropped" not in lines[-1]:
                lines += json_lines(program.stderr.readline())
        finally:
            program.kill()
    assert [line["number"] for line in lines[:-1]] == list(range(15_000 - lines[-1]["dropped"]))
