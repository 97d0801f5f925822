"""A large result is written to SQLite in several steps, and is still stored whole or not at all."""

import os
import signal
from functools import partial

import pytest

from agentkernel_server.store.sqlite import large_rows
from agentkernel_server.testing import Call, Reply
from tests.harness import eventually
from tests.harness.forks import FORKS
from tests.store.folders import files_with
from tests.system.durability import wrapper

pytestmark = [pytest.mark.edits_history, pytest.mark.single_node]

RESULT = "Straße 📦 " * 300_000 + "NEEDLE"


def die_after_a_large_row(countdown):
    """The row is larger than SQLite's cache, so part of the open transaction is in the WAL."""
    insert = large_rows.insert

    def fatal_insert(*arguments):
        insert(*arguments)
        countdown.value -= 1
        if countdown.value == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    large_rows.insert = fatal_insert


@pytest.mark.parametrize("committed", [False, True])
async def test_a_kill_leaves_a_large_result_whole_or_absent(new_kernel, connect, model, committed):
    countdown = FORKS.RawValue("i", 0)
    die = partial(wrapper.die_at_commit, committed=True) if committed else die_after_a_large_row
    kernel = await new_kernel(fault=partial(die, countdown))
    model.script(Reply(calls=[Call("fetch")]), "Done")
    session = (await connect(kernel)).session("s")
    await session.call("tool.register", tool_name="fetch")
    await session.call("session.send", message="Go", wait=False)
    call_id = (await session.event("tool.call.request"))["payload"]["call_id"]
    countdown.value = 1
    await session.start("tool.execute.result", call_id=call_id, result=RESULT)
    await eventually(lambda: kernel.process.poll() is not None)

    session = (await connect(await kernel.start())).session("s")
    assert (await session.call("tool.execute.result", call_id=call_id, result=RESULT))["accepted"] != committed
    await session.call("events.subscribe", cursors={"s": 0})
    await session.event("run.completed")
    assert [each["payload"]["result"] for each in session.events("tool.call.result")] == [RESULT]
    found = await session.call("session.messages", query="STRASSE 📦 needle")
    assert [each["text"] for each in found["messages"]] == [RESULT]
    await eventually(lambda: len(kernel.lines("s", "messages.jsonl")) == 4)
    assert kernel.lines("s", "messages.jsonl")[2]["content"][0]["content"] == RESULT

    await session.call("session.delete", permanent=True)
    await eventually(lambda: not files_with(kernel.data_dir, "Straße"))
