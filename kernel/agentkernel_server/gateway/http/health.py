"""`/health`, `/ready` and `/metrics`, and the background checks behind them."""

import asyncio
import contextlib
import time
from http import HTTPStatus

import structlog
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agentkernel_server import __version__
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.shared import Gateway
from agentkernel_server.store.rows import DEFAULT_TENANT
from agentkernel_server.store.transaction import trial_write
from agentkernel_server.telemetry.metrics import CONTENT_TYPE, Metrics
from agentkernel_server.util.tasks import seconds_to_next_tick

log = structlog.get_logger()

_TICK_SECONDS = 0.25
_LAG_WARNING_SECONDS = 1
_PROBE_SECONDS = 1


class Monitor:
    def __init__(self, gateway: Gateway, metrics: Metrics) -> None:
        self._gateway = gateway
        self._node = node = gateway.node
        self._database = node.registry.services.database
        self._database.commit_ended = metrics.commit_ended
        self._metrics = metrics

    async def health(self, request: Request) -> Response:
        return JSONResponse({"ok": True, "service": "agentkernel", "version": __version__})

    async def ready(self, request: Request) -> Response:
        """A kernel that is starting or stopping does not listen, so only storage needs checking."""
        if self._database.healthy:
            return JSONResponse({"ready": True})
        return JSONResponse({"ready": False, "reason": "storage"}, HTTPStatus.SERVICE_UNAVAILABLE)

    async def metrics(self, request: Request) -> Response:
        grant = await self._gateway.access.authenticate(request.headers.getlist)
        if (grant.tenant, grant.role) != (DEFAULT_TENANT, "admin"):
            raise KernelError("forbidden", "This needs an admin of the tenant 'default'; use such a token.")
        metrics = self._metrics
        metrics.connections.set(len(self._gateway.slots))
        metrics.sessions.set(len(self._node.registry))
        metrics.unfinished_runs.set(self._node.registry.unfinished_runs.total())
        metrics.unreachable_nodes.set(self._node.count_unreachable_nodes())
        metrics.ready.set(self._database.healthy)
        return Response(await asyncio.to_thread(metrics.text), media_type=CONTENT_TYPE)

    async def watch(self) -> None:
        await asyncio.gather(self._watch_loop(), self._watch_storage())

    async def _watch_loop(self) -> None:
        while True:
            seconds = seconds_to_next_tick(_TICK_SECONDS)
            due = time.monotonic() + seconds
            await asyncio.sleep(seconds)
            lag = max(time.monotonic() - due, 0)
            self._metrics.loop_lag.observe(lag)
            if lag > _LAG_WARNING_SECONDS:
                log.warning("the event loop stalled", lag_ms=round(lag * 1000))

    async def _watch_storage(self) -> None:
        """Probes storage with a write. An unready kernel gets no traffic, so no other commit would show a recovery."""
        while True:
            await asyncio.sleep(seconds_to_next_tick(_PROBE_SECONDS))
            if not self._database.healthy:
                with contextlib.suppress(KernelError):
                    await self._database.commit(trial_write())
