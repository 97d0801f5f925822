"""Idempotency keys: a command that is sent again gets its first answer, and has no second effect."""

import hashlib
from dataclasses import dataclass

import orjson

from agentkernel_protocol.base import Json, Params
from agentkernel_server.commands.request import Request
from agentkernel_server.core.change import Change
from agentkernel_server.errors import KernelError

# These say how a command is delivered, and may differ when it is sent again.
_NOT_INPUT = {"idempotency_key", "wait", "if_busy", "traceparent", "priority", "expected_version"}


@dataclass(frozen=True, slots=True)
class IdempotencyRecord:
    key: str | None = None
    fingerprint: bytes = b""
    earlier_answer: Json | None = None

    def save(self, change: Change, answer: Json) -> None:
        if self.key is not None:
            change.transaction.put_receipt(self.key, self.fingerprint, answer)


async def look_up(request: Request, params: Params, key: str | None) -> IdempotencyRecord:
    """Within a turn. It reads once for a request."""
    if request.receipt is None:
        request.receipt = await _read(request, params, key)
    return request.receipt


async def _read(request: Request, params: Params, key: str | None) -> IdempotencyRecord:
    if key is None and not request.is_repeat:
        return IdempotencyRecord(request.receipt_key or None)
    if key is None:
        earlier = await request.services.queries.receipt(request.session.state.row.session_key, request.receipt_key)
        return IdempotencyRecord(request.receipt_key, earlier_answer=earlier[1] if earlier else None)
    # Without defaults, so that a field which a later release adds changes no stored fingerprint.
    given = params.model_dump(exclude=_NOT_INPUT | set(params.model_extra or ()), exclude_defaults=True)
    fingerprint = hashlib.sha256(orjson.dumps([request.command_name, given], option=orjson.OPT_SORT_KEYS)).digest()
    state = request.session.state
    stored = await request.services.queries.receipt(state.row.session_key, key) if state.exists else None
    if stored is not None and stored[0] != fingerprint:
        raise KernelError("conflict", "This idempotency_key was used for other input in this session; use a new key.")
    return IdempotencyRecord(key, fingerprint, stored[1] if stored else None)
