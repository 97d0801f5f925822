"""A client as a session's host sees it. Its commands run through the same handlers as on a single node."""

import asyncio
import contextlib
from typing import TYPE_CHECKING

import orjson

from agentkernel_protocol.base import Json, Params
from agentkernel_protocol.commands import Command
from agentkernel_protocol.runs import Retry, Send
from agentkernel_protocol.sessions import Fork
from agentkernel_protocol.streams import Subscribe
from agentkernel_server.cluster.links import Line
from agentkernel_server.cluster.messages import Attempt, ClientIdentity, Done, ForwardCommand, Open, Opened, Tied
from agentkernel_server.cluster.owner.attachment import SessionAttachment
from agentkernel_server.cluster.owner.remote_outbox import RemoteOutbox
from agentkernel_server.commands import idempotency, validation
from agentkernel_server.commands.handlers import handle, session_writes
from agentkernel_server.commands.request import Request
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.websocket import frames
from agentkernel_server.runtime.events.bus import Client, Registration
from agentkernel_server.runtime.events.replay import EventSnapshot
from agentkernel_server.store.base import reading_tenant
from agentkernel_server.store.rows import SessionRef

if TYPE_CHECKING:
    from agentkernel_server.cluster.owner.server import OwnerServer


class RemoteClient:
    def __init__(self, host: "OwnerServer", line: Line, client: ClientIdentity) -> None:
        self.registry = host.registry
        self.line = line
        self.outbox = RemoteOutbox(line, client.connection_id, host.registry.services.settings.max_outbox_bytes)
        self.peer = Client(client.connection_id, client.tenant, client.role, self.outbox)
        self.peer.on_registration = self._report
        self.visits: dict[str, SessionAttachment] = {}
        self.unanswered = 0
        self.last_replay: asyncio.Task[None] | None = None
        self.is_local = line.node_id == host.trees.membership.node_id
        self.spawn = host.tasks.spawn
        self._host = host
        host.registry.services.executors.connect(self.peer)

    def leave(self) -> None:
        if self.line.is_broken:
            self.registry.services.executors.note_cut_off()
        self.outbox.close()
        self.registry.disconnect(self.peer)
        for visit in list(self.visits.values()):
            visit.end(tell_home=False)

    def _report(self, session_id: str, tie: Registration, name: str, terms: Tool | bool | None) -> None:
        visit = self.visits.get(session_id)
        if not self.peer.connected or (visit.is_over if visit else not session_id and not self.is_local):
            return
        if visit is not None:
            (visit.ties.discard if terms is None else visit.ties.add)((tie, name))
        current_seq = None
        if tie == "run" and terms is not None and visit is not None and not visit.is_replaying:
            current_seq = self.registry.session(visit.address).deltas.seq
        encoded = None
        if isinstance(terms, Tool):
            encoded = orjson.dumps(terms.registration() if session_id else self._host.stamped(self.peer.tenant, terms))
        elif terms is not None:
            encoded = orjson.dumps(terms)
        self.outbox.send(Tied(self.peer.connection_id, session_id, tie, name, encoded, current_seq))

    def open(self, message: Open) -> None:
        if earlier := self.visits.get(message.session_id):
            earlier.end(tell_home=False)
        visit = self.visits[message.session_id] = SessionAttachment(self, message.session_id, message.visit)
        visit.opening = self.spawn(self._open(visit, message))

    async def _open(self, visit: SessionAttachment, message: Open) -> None:
        reading_tenant.set(self.peer.tenant)
        try:
            if message.session_id:
                tree = visit.tree = await self._host.trees.lease(visit.address)
                if tree is None or visit.is_over:
                    visit.end()
                    return
                tree.visits.add(visit)
                with tree.in_use():
                    await visit.restore(message.standing, message.cursor)
        except KernelError:
            visit.end()
        if not visit.is_over:
            self.outbox.send(Opened(self.peer.connection_id, message.session_id, visit.number))
            self.registry.services.bus.release(self.peer, visit.address)

    def run(self, message: ForwardCommand) -> None:
        if visit := self.visits.get(message.session_id):
            self.spawn(self._run(visit, message))

    async def _run(self, visit: SessionAttachment, message: ForwardCommand) -> None:
        reading_tenant.set(self.peer.tenant)
        await visit.opening
        if visit.is_over:
            return
        request = Request(self, message.frame)
        request.request_id, request.session_id = message.number, message.session_id
        request.is_repeat = message.attempt != "first"
        if request.is_repeat or not self.is_local:
            request.receipt_key = f"{self.peer.connection_id}/{message.number}"
        try:
            # The home has checked the frame, the role and the limits.
            frame = frames.decode(message.frame)
            command = validation.command_of(frame)
            request.command_name = command.name
            params, request.warnings = validation.params_of(command, frame)
            if isinstance(params, Send) and not request.is_repeat and self._host.trees.hand_to_home(visit):
                return
            with visit.tree.in_use() if visit.tree else contextlib.nullcontext():
                await self._host.trees.membership.confirm()
                await self._carry_out(visit, request, command, params, message)
        except Exception as error:
            request.fail(error)
        if not (request.is_answered or visit.is_over):
            self.outbox.send(Done(self.peer.connection_id, message.number))

    async def _carry_out(
        self, visit: SessionAttachment, request: Request, command: Command, params: Params, run: ForwardCommand
    ) -> None:
        if isinstance(params, Fork):
            request.respond(await self._fork(request, params))
        elif isinstance(params, Subscribe) and run.attempt == "done":
            # The visit began with what was left of its replay.
            await handle(request, params.model_copy(update={"cursors": {}}))
        elif command.scope == "tenant" or not request.session_id:
            await handle(request, params)
        else:
            session = request.locked_session = self.registry.session(visit.address)
            async with session.lock():
                if visit.is_over:
                    return
                await (self._repeat(visit, request, params, run) if request.is_repeat else handle(request, params))

    async def _fork(self, request: Request, params: Fork) -> Json:
        """Its receipt is in the target. That is read only after a refusal, since the first attempt may still win."""
        target = SessionRef(self.peer.tenant, validation.session_id_of(params.new_session_id, "new_session_id"))
        try:
            async with self._host.trees.borrowed(target):
                return await session_writes.fork(request, params)
        except KernelError:
            if request.is_repeat:
                queries = request.services.queries
                row = await queries.session_row(target)
                if earlier := await queries.receipt(row.session_key, request.receipt_key):
                    return earlier[1]
            raise

    async def _repeat(self, visit: SessionAttachment, request: Request, params: Params, run: ForwardCommand) -> None:
        """A command that an earlier host may have carried out. If a second time would do harm, it left a receipt."""
        key = params.__dict__.get("idempotency_key")
        earlier = (await idempotency.look_up(request, params, key)).earlier_answer
        if isinstance(params, Send | Retry):
            await self._send_again(visit, request, params, run.attempt, earlier)
        elif earlier is None:
            await handle(request, params)
        else:
            request.respond(earlier)

    async def _send_again(
        self, visit: SessionAttachment, request: Request, params: Params, attempt: Attempt, earlier: Json | None
    ) -> None:
        """The handler joins the earlier run. A client that has seen nothing of that run is shown it from its start."""
        if earlier is None and attempt == "done":
            raise KernelError("not_found", "The session was deleted during this run; send again to begin a new one.")
        has_seen_nothing = attempt == "in doubt" and request.session_id not in self.peer.following
        if earlier and "since_seq" in earlier and has_seen_nothing:
            log = await EventSnapshot.of(request.session)
            request.services.bus.hold(self.peer, visit.address)
            await handle(request, params)
            self.spawn(self._show_run(visit, log, earlier["since_seq"], earlier["run_id"]))
        else:
            await handle(request, params)

    async def _show_run(self, visit: SessionAttachment, log: EventSnapshot, since_seq: int, run_id: str) -> None:
        with contextlib.suppress(KernelError):
            await visit.catch_up(log, since_seq, {run_id})
        self.registry.services.bus.release(self.peer, visit.address)
