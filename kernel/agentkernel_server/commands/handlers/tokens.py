"""Issuing tokens for end users."""

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.tokens import TokenIssue
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.validation import session_id_of
from agentkernel_server.errors import KernelError
from agentkernel_server.model.users import User
from agentkernel_server.runtime.sessions.send import check_account
from agentkernel_server.store import tokens
from agentkernel_server.util.clock import now_ms
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.timestamps import timestamp

_MAX_METADATA_BYTES = 64 << 10


@handles("token.issue")
async def issue(request: Request, params: TokenIssue) -> Json:
    services, issuer = request.services, request.client.grant
    if issuer is None or issuer is tokens.ANONYMOUS:
        fix = "run `agentkernel token create`, and connect with that token"
        raise KernelError("forbidden", f"Tokens are off, so every client may do everything; {fix}.")
    session_id = session_id_of(params.session_id, "payload.session_id")
    prefix = session_id_of(params.session_prefix, "session_prefix")
    if bool(session_id) == bool(prefix):
        raise KernelError("invalid_request", "token.issue needs payload.session_id or session_prefix; give only one.")
    if prefix and not prefix.endswith(("/", ":")):
        raise KernelError("invalid_request", "session_prefix must end in / or :, or user/1 would also cover user/12.")
    if len(orjson.dumps(params.metadata)) > _MAX_METADATA_BYTES:
        raise KernelError("limit_exceeded", "metadata is larger than 64 KiB; keep ids in it, and look up the rest.")
    check_account(params.account)
    await services.agents.get(issuer.tenant, params.agent, None)
    user = User(
        new_id("usr"),
        session_id,
        prefix,
        params.agent,
        params.account,
        params.metadata,
        shows_tools="tools" in params.show,
        shows_thinking="thinking" in params.show,
        can_approve=params.can_approve,
    )
    expires_ms = now_ms() + round(params.ttl_seconds * 1000)
    expires_ms = min(expires_ms, issuer.expires_ms or expires_ms)
    token = await tokens.issue(services.database, issuer, user, expires_ms)
    return {"token": token, "expires_at": timestamp(expires_ms)}
