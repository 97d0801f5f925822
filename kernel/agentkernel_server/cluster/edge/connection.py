"""A client's connection to a cluster node. The command table's `cluster` column says where each command runs."""

import asyncio
from functools import partial

import orjson

from agentkernel_protocol.base import Params
from agentkernel_protocol.payloads.hooks import HookResult
from agentkernel_protocol.payloads.sessions import PromptSet
from agentkernel_protocol.payloads.tools import CallResult
from agentkernel_server.cluster import messages
from agentkernel_server.cluster.edge import multi_session
from agentkernel_server.cluster.edge.route import RouteTable
from agentkernel_server.cluster.edge.server import EdgeServer
from agentkernel_server.cluster.frames import Response, decode_head
from agentkernel_server.cluster.links import Link
from agentkernel_server.commands import dispatch
from agentkernel_server.commands.handlers.hooks import check_result
from agentkernel_server.commands.request import Request
from agentkernel_server.gateway.connection import Connection, Peer
from agentkernel_server.runtime.registry import Registry
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.tasks import Tasks, wait_at_most

_CLOSE_TIMEOUT_SECONDS = 60
_MAX_UNANSWERED_HOOKS = 100_000


class EdgeConnection(Connection):
    def __init__(self, edge: EdgeServer, peer: Peer, registry: Registry) -> None:
        super().__init__(peer, registry)
        self._edge = edge
        self._routes = RouteTable(edge, self)
        self._session_by_call: dict[str, str] = {}
        self._link_by_hook: dict[str, Link] = {}
        """For each unanswered `hook.request`, the node that waits for the answer."""
        self._unconfirmed: dict[Link, int] = {}
        """Bytes of paced frames for which each link's owner has had no `WindowUpdate` yet."""
        self._syncs = Tasks()
        self.outbox.on_close = partial(self._announce_close, is_final=False)
        edge.connections[self.client.connection_id] = self

    def _session_of_held_call(self, call_id: str) -> str | None:
        return self._session_by_call.get(call_id)

    def _start_for_session(self, request: Request, params: Params) -> None:
        route = self._routes.route(request.session_id)
        if isinstance(params, CallResult):
            route.note_result_sent(params.call_id)
        route.submit(request.data, partial(route.respond, request), is_read=request.command.role == "observer")
        request.data = b""

    async def _answer_hook(self, request: Request, params: HookResult) -> None:
        check_result(params)
        if link := self._link_by_hook.pop(params.hook_id, None):
            link.send(messages.HookAnswered(self.client.connection_id, orjson.dumps(params.model_dump())))
        request.respond({"hook_id": params.hook_id, "accepted": link is not None})

    async def _run_for_tenant(self, request: Request, params: Params) -> None:
        command = request.command
        if command.scope == "tenant" and command.cluster == "owner":
            await multi_session.HANDLERS[command.name](self._routes, request, params)
            return
        await self._routes.drain(lambda route: not (command.role == "observer" and route.only_reads))
        if command.cluster == "broadcast":
            reply = await self._routes.route("").call(request.data)
            await self._edge.sync(reload_prompts=isinstance(params, PromptSet))
            self._routes.route("").respond(request, reply)
        else:
            await dispatch.run(request, params)

    def receive(self, link: Link, message: messages.ToClient) -> None:
        if isinstance(message, messages.Frames):
            self._on_frames(link, message)
        elif isinstance(message, messages.RegistrationChanged):
            self._on_registration(link, message)
        elif isinstance(message, messages.CommandApplied):
            if (route := self._routes.by_command.get(message.number)) and route.link is link:
                route.on_applied(message.number, has_effect=message.has_effect)
        elif isinstance(message, messages.Overflowed):
            self.outbox.overflow()
        elif isinstance(message, messages.SyncCommands):
            self._syncs.spawn(self._sync_commands(link, message))
        else:
            route = self._routes.by_session.get(message.session_id)
            if route and route.link is link and route.attachment_id == message.attachment_id:
                route.on_attached() if isinstance(message, messages.Attached) else route.find_owner()

    async def _sync_commands(self, link: Link, message: messages.SyncCommands) -> None:
        # The owner counts a lack of memory as an outage, but does not know of this node's.
        memory, reconnect_ms = self.registry.services.memory, self._settings.reconnect_seconds * 1000
        while (left_ms := memory.delayed_ms(self.client.tenant) + reconnect_ms - now_ms()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left_ms / 1000)
        await self.wait_for_unread_frames()
        if route := self._routes.by_session.get(message.session_id):
            await route.wait_for_queued()
        link.send(messages.CommandsSynced(self.client.connection_id, message.number))

    def _on_frames(self, link: Link, message: messages.Frames) -> None:
        for frame in message.frames:
            if isinstance(head := decode_head(frame), Response):
                if route := self._routes.by_command.get(head.request_id):
                    route.on_response(head)
            elif head.event_type == "hook.request":
                if len(self._link_by_hook) >= _MAX_UNANSWERED_HOOKS:
                    del self._link_by_hook[next(iter(self._link_by_hook))]
                self._link_by_hook[head.id] = link
                self.outbox.push(frame)
            elif route := self._routes.by_session.get(head.session_id):
                route.on_event(link, head.event_seq, frame, message.paced)
            else:
                self.outbox.push(frame)
        if message.paced:
            if link not in self._unconfirmed:
                self.spawn(self._send_window_update(link))
            self._unconfirmed[link] = self._unconfirmed.get(link, 0) + sum(map(len, message.frames))

    async def _send_window_update(self, link: Link) -> None:
        await self.outbox.room()
        size = self._unconfirmed.pop(link)
        link.send(messages.WindowUpdate(self.client.connection_id, size, self.outbox.unread_bytes))

    def _on_registration(self, link: Link, change: messages.RegistrationChanged) -> None:
        self._routes.route(change.session_id).on_registration(link, change)
        if change.kind == "call" and change.value is None:
            self._session_by_call.pop(change.name, None)
        elif change.kind == "call":
            self._session_by_call[change.name] = change.session_id
        elif not change.session_id:
            for other in self._edge.remote_links():
                other.send(messages.SharedToolChanged(self._routes.identity, change.name, change.value, change.kind))

    def link_up(self, link: Link) -> None:
        if local := self._routes.by_session.get(""):
            for (kind, name), value in local.registrations.items():
                link.send(messages.SharedToolChanged(self._routes.identity, name, value, kind))

    def link_down(self, link: Link) -> None:
        for route in list(self._routes.by_session.values()):
            if route.link is link:
                route.find_owner()

    async def _finish(self) -> None:
        """As on a single node, the commands that were read before the socket closed still take effect."""
        # The task is cancelled only when the process exits. The links are closed by then, so no command can end.
        if not ((task := asyncio.current_task()) and task.cancelling()):
            await wait_at_most(_CLOSE_TIMEOUT_SECONDS, self._wait_for_all_commands())
        self._announce_close(is_final=True)
        del self._edge.connections[self.client.connection_id]
        for route in self._routes.by_session.values():
            route.close()
        for task in self._syncs:
            task.cancel()
        await super()._finish()

    async def _wait_for_all_commands(self) -> None:
        while self.in_flight.commands or self._routes.blocked:
            await self.in_flight.next_change()

    def _announce_close(self, *, is_final: bool) -> None:
        message = messages.ClientClosed(self.client.connection_id, is_final, self.registry.services.draining)
        for link in self._edge.mesh.outbound.values():
            link.send(message)
