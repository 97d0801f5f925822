"""Builds and frees a long history a part at a time, so that other sessions run in between."""

import asyncio
import weakref
from collections.abc import Iterable

from agentkernel_server.context.rules import Rules
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.model.messages import Message

_MESSAGES_PER_ITERATION = 500
# A real pause, since the writer thread needs Python's lock after each statement, and a busy loop keeps that lock.
_PAUSE_SECONDS = 0.001


async def visible_history_of(messages: Iterable[Message], rules: Rules) -> VisibleHistory:
    visible = VisibleHistory(rules)
    for count, message in enumerate(messages, 1):
        visible.append(message)
        if count % _MESSAGES_PER_ITERATION == 0:
            await asyncio.sleep(_PAUSE_SECONDS)
    if len(visible.messages) > _MESSAGES_PER_ITERATION:
        # Otherwise Python frees all the messages at once, wherever the history is replaced or its session is unloaded.
        weakref.finalize(visible, _free_soon, asyncio.get_running_loop(), visible.messages)
    return visible


def _free_soon(loop: asyncio.AbstractEventLoop, messages: list[Message]) -> None:
    """The garbage collector may call this on any thread. The list is copied, since other code may still read it."""
    if not loop.is_closed():
        loop.call_soon_threadsafe(_free_in_parts, messages.copy())


def _free_in_parts(messages: list[Message]) -> None:
    del messages[-_MESSAGES_PER_ITERATION:]
    if messages:
        asyncio.get_running_loop().call_soon(_free_in_parts, messages)
