"""Delivers a call's result, even if the hook that must screen it is down for a while."""

import asyncio
import time

from agentkernel_client._errors import KernelError, log
from agentkernel_client._transport.connection import Connection, Json, RetryPolicy

_PAUSE_SECONDS = 0.5


async def deliver_result(
    connection: Connection, payload: Json, retry_policy: RetryPolicy, session_id: str = ""
) -> Json:
    """Sends the result again after `hook_unavailable`, until it is accepted or the call is settled."""
    call_id, deadline = payload.get("call_id"), None
    while True:
        try:
            return await connection.request("tool.execute.result", payload, session_id, retry_policy)
        except KernelError as error:
            if error.code != "hook_unavailable":
                raise
            if deadline is None:
                deadline = time.monotonic() + connection.retry_for
                log.warning("The result of call %s was refused for now, so it will be sent again: %s", call_id, error)
            if retry_policy != "forever" and time.monotonic() >= deadline:
                raise
        await asyncio.sleep(_PAUSE_SECONDS)
        # The kernel screens a late result too, so the refusals would not end when the call does.
        status = await connection.request("tool.call.status", {"call_id": call_id}, session_id, retry_policy)
        if status["state"] == "settled":
            return {"call_id": call_id, "accepted": False}
