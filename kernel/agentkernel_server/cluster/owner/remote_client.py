"""Represents a client on the owner of its sessions, and runs its commands through the same code as a single node."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import partial

import orjson

from agentkernel_protocol.base import Json, Params
from agentkernel_protocol.payloads.runs import Retry, Send
from agentkernel_protocol.payloads.sessions import Fork
from agentkernel_protocol.payloads.streams import Subscribe
from agentkernel_server.cluster import messages
from agentkernel_server.cluster.links import Link
from agentkernel_server.cluster.owner.attachment import SessionAttachment
from agentkernel_server.cluster.owner.ownership import Ownership
from agentkernel_server.cluster.owner.remote_outbox import RemoteOutbox
from agentkernel_server.commands import dispatch, idempotency, validation
from agentkernel_server.commands.handlers.sessions import writes
from agentkernel_server.commands.request import Request
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway import frames
from agentkernel_server.runtime.events.bus import Client, Registration
from agentkernel_server.runtime.sessions.replay import EventSnapshot
from agentkernel_server.store.base import reading_tenant
from agentkernel_server.store.rows import SessionRef
from agentkernel_server.util.large_json import LARGE_BYTES
from agentkernel_server.util.tasks import Tasks


class RemoteClient:
    def __init__(
        self,
        identity: messages.ClientIdentity,
        link: Link,
        ownership: Ownership,
        tasks: Tasks,
        stamp_shared_tool: Callable[[str, Tool], Json],
    ) -> None:
        self.registry = ownership.registry
        self.outbox = RemoteOutbox(link, identity.connection_id, self.registry.services.settings.max_outbox_bytes)
        self.client = Client(
            identity.connection_id, identity.tenant, identity.role, self.outbox, identity.user, is_http=identity.is_http
        )
        self.client.on_registration = self._report_registration
        self.client.wait_for_commands = self._sync_commands if identity.answers_sync else None
        self._syncs: dict[int, asyncio.Event] = {}
        self._sync_numbers = itertools.count(1)
        self.unanswered = 0
        self.last_replay: asyncio.Task[None] | None = None
        self.spawn = tasks.spawn
        self._link, self._ownership, self._stamp_shared_tool = link, ownership, stamp_shared_tool
        self._is_local = link.node_id == ownership.membership.node_id
        self._attachments: dict[str, SessionAttachment] = {}
        self.registry.services.executors.connect(self.client)

    def disconnect(self) -> None:
        if self._link.is_broken:
            self.registry.services.executors.note_cut_off()
        self.outbox.close()
        self.registry.disconnect(self.client)
        for attachment in list(self._attachments.values()):
            attachment.end(notify_edge=False)
        self.client.wait_for_commands = None
        for number in list(self._syncs):
            self.on_commands_synced(number)

    async def _sync_commands(self, session_id: str) -> None:
        if self.client.connected:
            number = next(self._sync_numbers)
            synced = self._syncs[number] = asyncio.Event()
            self._link.send(messages.SyncCommands(self.client.connection_id, session_id, number))
            await synced.wait()

    def on_commands_synced(self, number: int) -> None:
        if synced := self._syncs.pop(number, None):
            synced.set()

    def _report_registration(self, session_id: str, kind: Registration, name: str, value: Tool | int | None) -> None:
        attachment = self._attachments.get(session_id)
        if not self.client.connected or (attachment.has_ended if attachment else not session_id and not self._is_local):
            return
        current_seq = None
        if attachment is not None:
            (attachment.registrations.discard if value is None else attachment.registrations.add)((kind, name))
            if kind == "run" and value is not None and not attachment.is_replaying:
                current_seq = self.registry.session(attachment.address).deltas.seq
        wire: Json | Tool | int | None = value
        if isinstance(value, Tool):
            wire = value.registration() if session_id else self._stamp_shared_tool(self.client.tenant, value)
        data, connection_id = None if wire is None else orjson.dumps(wire), self.client.connection_id
        self.outbox.send(messages.RegistrationChanged(connection_id, session_id, kind, name, data, current_seq))

    def attach(self, message: messages.Attach) -> None:
        if earlier := self._attachments.get(message.session_id):
            earlier.end(notify_edge=False)
        attachment = SessionAttachment(self.registry, self.client, self.outbox, message, self._attachments.pop)
        self._attachments[message.session_id] = attachment
        attachment.ready = self.spawn(self._attach(attachment, message))

    async def _attach(self, attachment: SessionAttachment, message: messages.Attach) -> None:
        reading_tenant.set(self.client.tenant)
        try:
            if message.session_id:
                tree = attachment.tree = await self._ownership.lease(attachment.address)
                if tree is None or attachment.has_ended:
                    attachment.end()
                    return
                tree.attachments.add(attachment)
                with tree.in_use():
                    await attachment.restore(message.registrations, message.cursor)
        except KernelError:
            attachment.end()
        if not attachment.has_ended:
            self.outbox.send(messages.Attached(self.client.connection_id, message.session_id, message.attachment_id))
            self.registry.services.bus.release(self.client, attachment.address)

    def run(self, message: messages.ForwardCommand) -> None:
        if attachment := self._attachments.get(message.session_id):
            self.spawn(self._run(attachment, message))

    async def _run(self, attachment: SessionAttachment, message: messages.ForwardCommand) -> None:
        reading_tenant.set(self.client.tenant)
        await attachment.ready
        if attachment.has_ended:
            return
        request = Request(self, message.frame)
        request.request_id, request.is_repeat = message.number, message.attempt != "first"
        if request.is_repeat or not self._is_local:
            request.receipt_key = f"{self.client.connection_id}/{message.number}"
        size, message.frame = len(message.frame), b""  # The request frees the frame when it can.
        admitted: AbstractAsyncContextManager[None] = contextlib.nullcontext()
        if size > LARGE_BYTES and not self._is_local:
            admitted = request.services.memory.running_forwarded(self.client.tenant, size, is_repeat=request.is_repeat)
        try:
            async with admitted:
                if attachment.has_ended or not await self._dispatch(attachment, message, request):
                    return
        except Exception as error:
            request.fail(error)

        def report(*, has_effect: bool) -> None:
            if not (request.is_answered or attachment.has_ended):
                self.outbox.send(messages.CommandApplied(self.client.connection_id, message.number, has_effect))

        if (waiting := request.waiting_for_hook) is not None:
            report(has_effect=False)
            await asyncio.wait([waiting])
        report(has_effect=True)

    async def _dispatch(
        self, attachment: SessionAttachment, message: messages.ForwardCommand, request: Request
    ) -> bool:
        """Returns False if the command was not run, because its session is moving to the edge."""
        frame = frames.decode(request.data)
        params = dispatch.parse(request, validation.command_of(frame), frame)
        request.session_id = message.session_id  # The edge has already routed the command.
        if isinstance(params, Send) and not request.is_repeat and self._move_session_to_edge(attachment):
            return False
        if isinstance(params, Subscribe) and message.attempt == "done":
            # Attaching has already sent the rest of this subscription's replay.
            params = params.model_copy(update={"cursors": {}})
        with attachment.tree.in_use() if attachment.tree else contextlib.nullcontext():
            await self._ownership.membership.confirm()
            if isinstance(params, Fork):
                request.respond(await self._fork(request, params))
            else:
                await dispatch.run(request, params, partial(self._handle_locked, attachment, message.attempt))
        return True

    def _move_session_to_edge(self, attachment: SessionAttachment) -> bool:
        """A run is cheapest on its client's node. The tree stays if other clients run its tools: a move drops them."""
        if (tree := attachment.tree) is None or self._is_local or not self.outbox.is_open:
            return False
        if any(kind == "pool" for other in tree.attachments - {attachment} for kind, _ in other.registrations):
            return False
        return self._ownership.transfer(tree.name, self._link.node_id)

    async def _fork(self, request: Request, params: Fork) -> Json:
        """The receipt is in the new session. It is read only after a failure, as the first attempt may still commit."""
        target = SessionRef(self.client.tenant, validation.session_id_of(params.new_session_id, "new_session_id"))
        try:
            async with self._ownership.lease_fork_target(target):
                return await writes.fork(request, params)
        except KernelError:
            if request.is_repeat:
                row = await request.services.queries.session_row(target)
                if stored := await request.services.queries.receipt(row.session_key, request.receipt_key):
                    return stored[1]
            raise

    async def _handle_locked(
        self, attachment: SessionAttachment, attempt: messages.Attempt, request: Request, params: Params
    ) -> None:
        if attachment.has_ended:
            return
        if request.is_repeat and isinstance(params, Send | Retry):
            # The handler rejoins the run that an earlier owner started. If the client missed all of it, replay it.
            earlier = (await idempotency.look_up(request, params, params.idempotency_key)).earlier_answer
            if earlier is None and attempt == "done":
                message = "The session was deleted during this run; send again to begin a new one."
                raise KernelError("not_found", message)
            has_seen_nothing = attempt == "in doubt" and request.session_id not in self.client.following
            if earlier and "since_seq" in earlier and has_seen_nothing:
                snapshot = await EventSnapshot.of(request.session)
                request.services.bus.hold(self.client, attachment.address)
                await dispatch.handle(request, params)
                self.spawn(self._replay_run(attachment, snapshot, earlier))
                return
        await dispatch.handle(request, params)

    async def _replay_run(self, attachment: SessionAttachment, snapshot: EventSnapshot, receipt: Json) -> None:
        with contextlib.suppress(KernelError):
            await attachment.catch_up(snapshot, receipt["since_seq"], {receipt["run_id"]})
        self.registry.services.bus.release(self.client, attachment.address)
