"""Nothing unscreened gets through when the kernel or the hook fails."""

import asyncio
from functools import partial

import pytest

from tests.harness.forks import FORKS
from tests.runtime.privacy.traces import stored_traces
from tests.store.folders import files_with
from tests.system.durability import screening, wrapper
from tests.system.durability.screening import LOG_EVERYTHING, MARK, MASK

pytestmark = [pytest.mark.edits_history, pytest.mark.single_node, pytest.mark.timeout(600)]


async def check(kernel, model, tmp_path, with_fault):
    assert await screening.sweep(kernel, model, with_fault, client_node=kernel, hook_node=kernel) > 5
    assert await stored_traces(kernel, tmp_path, MARK) == []
    assert files_with(kernel.data_dir, MASK)


@pytest.mark.parametrize("committed", [True, pytest.param(False, marks=pytest.mark.long)])
async def test_a_kill_at_any_commit_lets_nothing_unscreened_through(new_kernel, model, tmp_path, committed):
    countdown, found_at_each_kill = FORKS.RawValue("i", 0), []
    kernel = await new_kernel(*LOG_EVERYTHING, fault=partial(wrapper.die_at_commit, countdown, committed=committed))

    async def search_and_restart():
        while True:
            while kernel.process.poll() is None:
                await asyncio.sleep(0.005)
            found_at_each_kill.append(list(files_with(tmp_path, MARK)))  # A restart may overwrite the WAL.
            await kernel.start()

    supervisor = asyncio.create_task(search_and_restart())
    try:
        await check(kernel, model, tmp_path, screening.at_commit(countdown))
    finally:
        supervisor.cancel()
    assert len(found_at_each_kill) > 5
    assert not any(found_at_each_kill)


@pytest.mark.long
async def test_losing_the_hook_at_any_commit_lets_nothing_unscreened_through(new_kernel, model, tmp_path):
    shared = FORKS.RawValue("i", 0), FORKS.RawValue("b", False)
    kernel = await new_kernel(*LOG_EVERYTHING, fault=partial(wrapper.hold_at_commit, *shared))
    await check(kernel, model, tmp_path, screening.drop_hook_at_commit(*shared))


async def test_losing_the_hook_at_any_request_lets_nothing_unscreened_through(new_kernel, model, tmp_path):
    await check(await new_kernel(*LOG_EVERYTHING), model, tmp_path, screening.drop_hook_at_request)
