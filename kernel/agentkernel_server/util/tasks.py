"""Helpers for background tasks and timed waits."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class Tasks(set[asyncio.Task[Any]]):
    """Keeps running tasks alive, since the event loop holds only weak references to them."""

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self.add(task)
        task.add_done_callback(self.discard)
        return task


class Signals(Generic[T]):
    """Wakes the tasks that wait for a key. It keeps nothing for a key that nobody waits for."""

    def __init__(self) -> None:
        self._events: WeakValueDictionary[T, asyncio.Event] = WeakValueDictionary()

    def next(self, key: T) -> asyncio.Event:
        """Returns an event that the next signal sets. Get it before you check what you wait for."""
        return self._events.setdefault(key, asyncio.Event())

    def signal(self, key: T) -> None:
        if event := self._events.pop(key, None):
            event.set()


async def wait_at_most(seconds: float, work: Coroutine[Any, Any, object]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await work


def seconds_to_next_tick(period: float) -> float:
    """Returns the time to a multiple of `period` at least half a period away, so that periodic tasks wake together."""
    return 1.5 * period - (asyncio.get_running_loop().time() + period / 2) % period
