import asyncio

import pytest

from agentkernel_client import KernelError, blocking


async def next_of(feed, session):
    """The tests share a kernel, and so a feed."""
    return await anext(item async for item in feed if item["session_id"] == session.id)


async def test_a_feed_skips_and_repeats_nothing_across_a_drop_and_a_cancelled_read(kernel, sdk, session, model):
    model.respond_with(lambda _: "Done")
    await session.send("Before")
    feed = sdk.feed("now")
    reading = asyncio.create_task(next_of(feed, session))
    while feed.cursor == "now":
        await sdk.system_stats()
    reading.cancel()
    sdk._connection.drop()
    runs = [(await session.send("Hi"))["run_id"] for _ in range(3)]

    first = await next_of(feed, session)
    assert feed.cursor == first["cursor"]
    rest = [await next_of(feed, session) for _ in range(2)]
    assert [(item["type"], item["run_id"]) for item in (first, *rest)] == [("run.completed", run) for run in runs]

    def resume():
        with blocking.connect(kernel.url) as client:
            resumed = client.feed(first["cursor"])
            return next(item for item in resumed if item["session_id"] == session.id), resumed.cursor

    assert await asyncio.to_thread(resume) == (rest[0], rest[0]["cursor"])


async def test_a_cursor_that_the_kernel_does_not_have_raises(sdk):
    with pytest.raises(KernelError, match="expired") as caught:
        await anext(sdk.feed("999999999"))
    assert caught.value.code == "conflict"
