import asyncio
import weakref

from agentkernel_server.context.rules import Rules
from agentkernel_server.model.messages import Message
from agentkernel_server.runtime.sessions.long_histories import visible_history_of


class Watched(Message):
    """Unlike a message, it can have a weak reference."""


async def test_a_long_history_is_built_and_freed_over_several_iterations_of_the_loop():
    alive = weakref.WeakValueDictionary()

    def messages():
        for position in range(1, 1751):
            alive[position] = message = Watched("user", [], position=position, group=position)
            yield message

    async def counts_until(last):
        counts = [len(alive)]
        while counts[-1] != last:
            await asyncio.sleep(0)
            counts.append(len(alive))
        return list(dict.fromkeys(counts))

    growing = asyncio.create_task(counts_until(1750))
    visible = await visible_history_of(messages(), Rules())
    assert [message.position for message in visible.messages] == list(range(1, 1751))
    assert await growing == [500, 1000, 1500, 1750]

    del visible
    assert await counts_until(0) == [1750, 1250, 750, 250, 0]
