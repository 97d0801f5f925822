"""Idempotency keys: a command that is sent again gets its first response, and has no second effect."""

import hashlib

import orjson

from agentkernel_protocol.base import Params
from agentkernel_server.commands.request import IdempotencyRecord, Request
from agentkernel_server.errors import KernelError

# These fields only control delivery, so a resent command may change them.
_DELIVERY_FIELDS = {"idempotency_key", "wait", "if_busy", "traceparent", "priority", "expected_version"}


async def look_up(request: Request, params: Params, key: str | None) -> IdempotencyRecord:
    """Reads the stored response, at most once for each request. The caller holds the session lock."""
    if request.receipt is None:
        request.receipt = await _read(request, params, key)
    return request.receipt


async def _read(request: Request, params: Params, key: str | None) -> IdempotencyRecord:
    if key is None and not request.is_repeat:
        return IdempotencyRecord(request.receipt_key or None)
    if key is None:
        stored = await request.services.queries.receipt(request.session.state.row.session_key, request.receipt_key)
        return IdempotencyRecord(request.receipt_key, earlier_answer=stored[1] if stored else None)
    if request.client.user:
        key = f"user\0{key}"  # So that an end user cannot take a key that the backend will use.
    # Defaults are left out, so that a field added by a later release does not change stored fingerprints.
    fields = params.model_dump(exclude=_DELIVERY_FIELDS | set(params.model_extra or ()), exclude_defaults=True)
    fingerprint = hashlib.sha256(orjson.dumps([request.command_name, fields], option=orjson.OPT_SORT_KEYS)).digest()
    state = request.session.state
    stored = await request.services.queries.receipt(state.row.session_key, key) if state.exists else None
    if stored is not None and stored[0] != fingerprint:
        raise KernelError("conflict", "This idempotency_key was used for other input in this session; use a new key.")
    return IdempotencyRecord(key, fingerprint, stored[1] if stored else None)
