"""Runs the application's sync functions off the event loop."""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Callable
from typing import Any


async def in_thread(function: Callable[[], Any], name: str) -> Any:
    """Runs the function in its own daemon thread, so that a hang blocks neither a thread pool nor process exit."""
    done: concurrent.futures.Future[tuple[Any, BaseException | None]] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def work() -> None:
        try:
            done.set_result((function(), None))
        except BaseException as error:
            # Pass the error as a value, because a future cannot raise StopIteration.
            done.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=[work], name=name, daemon=True).start()
    value, error = await asyncio.wrap_future(done)
    if error is not None:
        raise error
    return value
