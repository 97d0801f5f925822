"""A large fork is copied in several commits, and is still all or nothing."""

import itertools
import os
import signal
import sqlite3
import time
from functools import partial

import pytest

from agentkernel_server.store.session_files import mirror
from agentkernel_server.store.sqlite import bulk_rows, file_writer
from tests.harness import eventually
from tests.harness.forks import FORKS
from tests.store.folders import files_with, sql
from tests.system.durability import wrapper
from tests.system.durability.checks import check_files

pytestmark = pytest.mark.single_node

MARK = "private4111"
MESSAGES = 8
FORK = {"source_session_id": "s", "new_session_id": "fork"}


def before_call(module, name, countdown, action):
    """Each call of the function takes one from `countdown`. The one that brings it to 0 runs `action` first."""
    function = getattr(module, name)

    def counted(*arguments):
        if countdown.value:
            countdown.value -= 1
            if not countdown.value:
                action()
        return function(*arguments)

    setattr(module, name, counted)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def one_line_per_slice():
    file_writer._SLICE_SECONDS = -1


def die_in_copy(countdown):
    before_call(bulk_rows, "copy_some", countdown, die)


def die_in_files(countdown):
    one_line_per_slice()
    before_call(mirror, "write_until", countdown, die)


def fail_in_copy(countdown, *, and_in_cleanup):
    def fail():
        cleanup.value = and_in_cleanup
        full_disk()

    def full_disk():
        raise sqlite3.OperationalError("database or disk is full")

    cleanup = FORKS.RawValue("i", 0)
    before_call(bulk_rows, "copy_some", countdown, fail)
    before_call(bulk_rows, "delete_some", cleanup, full_disk)


def no_progress_while(is_held, module, name, result):
    """After its first call, the function does nothing and returns `result`, until the test clears `is_held`."""
    function, calls = getattr(module, name), itertools.count()

    def held(*arguments):
        if is_held.value and next(calls):
            time.sleep(0.002)
            return result
        return function(*arguments)

    setattr(module, name, held)


class NoRows(int):
    """A count of 0 that does not look like the end of the source."""

    def __bool__(self):
        return True


def hold_copy(is_held):
    no_progress_while(is_held, bulk_rows, "copy_some", NoRows())


def hold_files(is_held):
    one_line_per_slice()
    no_progress_while(is_held, mirror, "write_until", False)


async def with_source(new_kernel, connect, fault):
    kernel = await new_kernel(fault=fault)
    client = await connect(kernel)
    for number in range(MESSAGES):
        await client.session("s").insert("user", f"{number} {MARK * 25_000}")
    return kernel, client


def stored_messages(kernel):
    return sql(kernel.data_dir, "SELECT count(*) FROM messages")[0][0]


async def session_ids(client):
    return sorted(each["session_id"] for each in (await client.call("session.list"))["sessions"])


async def check_fork(kernel, client):
    await check_files(kernel, client.session("fork"))
    assert await client.session("fork").transcript() == await client.session("s").transcript()
    assert stored_messages(kernel) == 2 * MESSAGES


@pytest.mark.parametrize(
    ("fault", "count", "exists"),
    [
        pytest.param(die_in_copy, 3, False, id="while rows are copied"),
        pytest.param(partial(wrapper.die_at_commit, committed=False), 1, False, id="before the last commit"),
        pytest.param(partial(wrapper.die_at_commit, committed=True), 1, True, id="after the last commit"),
        pytest.param(die_in_files, 4, True, id="while files are written"),
    ],
)
async def test_a_killed_fork_exists_whole_or_leaves_nothing(new_kernel, connect, fault, count, exists):
    countdown = FORKS.RawValue("i", 0)
    kernel, client = await with_source(new_kernel, connect, partial(fault, countdown))
    countdown.value = count
    await client.start("session.fork", **FORK)
    assert await kernel.exit_code() == -9
    assert stored_messages(kernel) > MESSAGES
    await kernel.start()

    client = await connect(kernel)
    assert await session_ids(client) == (["fork", "s"] if exists else ["s"])
    if exists:
        await check_fork(kernel, client)
        await client.call("session.delete", "fork", permanent=True)
    assert stored_messages(kernel) == MESSAGES
    await client.call("session.delete", "s", permanent=True)
    await kernel.stop()
    assert files_with(kernel.data_dir, MARK) == []


@pytest.mark.parametrize("and_in_cleanup", [False, True])
async def test_the_rows_of_a_failed_fork_are_gone_once_its_source_is_deleted(new_kernel, connect, and_in_cleanup):
    countdown = FORKS.RawValue("i", 0)
    fault = partial(fail_in_copy, countdown, and_in_cleanup=and_in_cleanup)
    kernel, client = await with_source(new_kernel, connect, fault)
    countdown.value = 3
    assert (await client.refused("session.fork", **FORK))["code"] == "storage_error"
    assert await session_ids(client) == ["s"]
    assert and_in_cleanup or stored_messages(kernel) == MESSAGES

    await client.call("session.delete", "s", permanent=True)

    assert stored_messages(kernel) == 0


async def test_others_write_and_delete_during_a_copy_and_see_no_part_of_the_fork(new_kernel, connect):
    is_held = FORKS.RawValue("b", True)
    fault = partial(hold_copy, is_held)
    kernel, client = await with_source(new_kernel, connect, fault)
    forking = await client.start("session.fork", **FORK)
    await eventually(lambda: stored_messages(kernel) > MESSAGES)

    other = await connect(kernel)
    await other.session("other").insert("user", "Hi")
    await other.call("session.delete", "other", permanent=True)
    assert await session_ids(other) == ["s"]

    is_held.value = False
    await client.result(forking)
    await check_fork(kernel, client)


async def test_others_write_while_a_forks_files_are_written_and_the_fork_is_answered_after_them(new_kernel, connect):
    is_held = FORKS.RawValue("b", False)
    kernel, client = await with_source(new_kernel, connect, partial(hold_files, is_held))
    is_held.value = True
    forking = await client.start("session.fork", **FORK)
    lines = kernel.folder("fork") / "messages.jsonl"
    await eventually(lambda: lines.exists() and lines.stat().st_size)

    await (await connect(kernel)).session("other").insert("user", "Hi")
    assert lines.read_bytes().count(b"\n") < MESSAGES

    is_held.value = False
    await client.result(forking)
    assert lines.read_bytes().count(b"\n") == MESSAGES
    await check_files(kernel, client.session("fork"))
