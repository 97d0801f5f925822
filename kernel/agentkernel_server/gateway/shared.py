"""What the WebSocket and HTTP transports share."""

from collections.abc import Callable

import structlog

from agentkernel_server.gateway.access import Access
from agentkernel_server.gateway.auth import Authenticator
from agentkernel_server.gateway.connection import Peer
from agentkernel_server.gateway.fairness import TenantTimeSlices
from agentkernel_server.gateway.frame_log.writer import FrameLog
from agentkernel_server.gateway.node import Node
from agentkernel_server.gateway.slots import Slots
from agentkernel_server.gateway.upload import Upload
from agentkernel_server.util.tasks import Tasks

log = structlog.get_logger()


class Gateway:
    def __init__(self, node: Node, frame_log: FrameLog | None) -> None:
        self.node, self._frame_log = node, frame_log
        self.settings = node.registry.services.settings
        self.memory = node.registry.services.memory
        auth = Authenticator(self.settings, node.registry.services.database)
        self.access = Access(self.settings, auth)
        self.slots = Slots(self.settings, auth)
        self.time_slices = TenantTimeSlices()
        self.tasks = Tasks()
        """Each runs the commands of one HTTP request, which may outlast it."""
        self.on_stop: set[Callable[[], None]] = set()

    def start_upload(self, tenant: str, size: int, on_too_slow: Callable[[], None]) -> Upload:
        return Upload(self.memory.receiving, tenant, size, self.settings.ping_seconds, on_too_slow)

    def stop_requests(self) -> None:
        for stop in list(self.on_stop):
            stop()

    async def serve(self, peer: Peer) -> None:
        """Runs the client's commands until it has gone."""
        try:
            await self.node.connect(peer, self.node.registry).serve(self._frame_log)
        except Exception:
            log.exception("connection failed unexpectedly", tenant=peer.grant.tenant)
