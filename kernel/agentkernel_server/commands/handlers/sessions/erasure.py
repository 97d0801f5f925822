"""Erasing one message, or all the sessions of a user."""

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.sessions import Purge, Redact
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.request import Request
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.background import deletion_worker
from agentkernel_server.runtime.sessions import redaction
from agentkernel_server.store.background import schedules
from agentkernel_server.store.rows import label_digests

_MAX_FILTERS = 100
_MAX_PURGE_ROUNDS = 10


@handles("session.message.redact")
async def redact(request: Request, params: Redact) -> Json:
    apply, drops_summary = await redaction.prepare(request.session, params.message_id)
    answer = {"session_id": request.session_id, "message_id": params.message_id, "summary_dropped": drops_summary}
    async with request.session.change() as change:
        apply(change)
        return request.save_response(change, answer)


@handles("session.purge")
async def purge(request: Request, params: Purge) -> None:
    services, tenant = request.services, request.client.tenant
    if not params.permanent:
        raise KernelError("invalid_request", "A purge cannot be undone; send permanent: true.")
    # An empty filter is most likely a variable that was never set, and ignoring it would delete more than was meant.
    if params.account == "" or not (params.account or params.metadata):
        raise KernelError("invalid_request", "A purge needs account or metadata, and account must not be empty.")
    if len(params.metadata) > _MAX_FILTERS:
        raise KernelError("invalid_request", f"metadata has over {_MAX_FILTERS} keys; filter by fewer.")
    labels = label_digests(params.metadata, params.account or "")

    async def ask_to_delete_matches() -> list[int]:
        keys = await services.queries.sessions_with_labels(tenant, labels)
        await deletion_worker.ask_to_delete(services.database, keys)
        return keys

    async def finish(keys: list[int]) -> Json:
        """A fork or a child agent may be made before its source is deleted, so this looks until it finds nothing."""
        deleted: set[int] = set()
        for _ in range(_MAX_PURGE_ROUNDS):
            if not await deletion_worker.wait_for(request.registry, keys):
                problem = "Some sessions are on a node that does not answer, and will be deleted"
                raise KernelError("overloaded", f"{problem}; send this again to be sure.", retryable=True)
            deleted.update(keys)
            if not (keys := await ask_to_delete_matches()):
                return {"deleted_count": len(deleted), "deleted_schedule_count": schedule_count}
        raise KernelError("conflict", "Matching sessions are still being created; stop that, and send this again.")

    # Schedules go first, since they make new sessions.
    schedule_count = await schedules.delete_matching(services.database, tenant, params.account, params.metadata)
    request.respond_later(finish(await ask_to_delete_matches()))
