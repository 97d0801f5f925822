"""One conversation."""

import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from agentkernel_client._commands import SessionCommands
from agentkernel_client._compaction import CompactionOptions
from agentkernel_client._errors import KernelError
from agentkernel_client._events import Event, Transcript
from agentkernel_client._runs import Order, Output, Result, Run, adapter_for, result_of
from agentkernel_client._serving import Serving
from agentkernel_client._tools import encoded
from agentkernel_client.types import RetryOptions, SendOptions

if TYPE_CHECKING:
    from agentkernel_client._client import Client

_VALID_ID = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,256}")


class Session(Serving, SessionCommands):
    """A handle, and cheap: make one whenever you need it. The kernel creates the session at its first change."""

    def __init__(self, client: "Client", session_id: str) -> None:
        if not _VALID_ID.fullmatch(session_id):
            raise KernelError("invalid_request", "A session id has 1 to 256 characters and no control character.")
        super().__init__(client._registry, session_id)
        self.id = session_id
        self.client = client

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Any command by its name, for this session."""
        return await self.client._call(command, payload or {}, self.id)

    async def send(
        self,
        message: str = "",
        *,
        images: Sequence[bytes | str] = (),
        output: type[Output] | None = None,
        **options: Unpack[SendOptions],
    ) -> Result[Output]:
        """Runs the model loop on a message, and waits for the end. `output` is any type that pydantic knows."""
        order = Order("session.send", {"message": message, "images": encoded(images), **options}, output)
        return result_of(await self.call(order.command, order.payload), order.adapter)

    def stream(
        self,
        message: str = "",
        *,
        images: Sequence[bytes | str] = (),
        output: type[Output] | None = None,
        **options: Unpack[SendOptions],
    ) -> Run[Output]:
        """As `send`, event by event. The message is sent when the run is first iterated or awaited."""
        order = Order("session.send", {"message": message, "images": encoded(images), **options}, output)
        return Run(self.client, self.id, order, order.adapter)

    def retry(self, *, output: type[Output] | None = None, **options: Unpack[RetryOptions]) -> Run[Output]:
        """As `stream`, from unfinished history and with no new message."""
        order = Order("session.retry", options, output)
        return Run(self.client, self.id, order, order.adapter)

    def follow(self, run_id: str, *, output: type[Output] | None = None) -> Run[Output]:
        """A run that anyone started, finished or not, from its first event."""
        if not run_id:
            raise KernelError("invalid_request", "run_id is empty; await the run before you read its id.")
        return Run(self.client, self.id, run_id, adapter_for(output))

    async def cancel(self) -> bool:
        """Stops the active run. False if there is none."""
        return (await self.run_cancel())["cancelled"]

    async def events(self, since_seq: int | None = None) -> AsyncGenerator[Event, None]:
        """All of the session's events after `since_seq`, or from the first iteration on. It never ends."""
        self.client._check_open()
        feed, transcript = await self.client._subscriptions.open(self.id), Transcript()
        if since_seq is not None:
            feed.rewind(since_seq)
        try:
            while True:
                if frame := await feed.next():
                    yield transcript.read(frame)
        finally:
            self.client._subscriptions.close(feed)

    async def auto_compact(self, **options: Unpack[CompactionOptions]) -> None:
        """From now on, when the context fills, has the session's model summarise the older part. History stays."""
        await self.client._compactor.watch(self, options)

    async def release(self) -> None:
        """Unregisters this client's tools for the session and stops compacting it, so that it keeps nothing of it."""
        self.client._compactor.forget(self.id)
        for name in self._registry.names(self.id):
            await self.unregister(name)
