"""Takes a command from any transport to its handler, in three steps: `parse`, `route` and `run`."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import get_args

from agentkernel_protocol.base import Json, Params, Role
from agentkernel_protocol.commands import Command
from agentkernel_server.commands import handlers, idempotency, old_nodes, validation, waiting  # noqa: F401 (fills HANDLERS)
from agentkernel_server.commands.handler_table import HANDLERS
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.users import access
from agentkernel_server.core.state.run import unknown_run
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.hooks.screening import HookNeeded

_ROLE_RANK = {role: rank for rank, role in enumerate(get_args(Role))}


def parse(request: Request, command: Command, frame: Json) -> Params:
    """Checks the client's role and the frame's fields, and fills in the request."""
    request.command_name = command.name
    user = request.client.user
    if user is None and _ROLE_RANK[request.client.role] < _ROLE_RANK[command.role]:
        raise KernelError("forbidden", f"{command.name} needs the role {command.role}; use a token that has it.")
    request.session_id = validation.session_id_of(frame.get("session_id"))
    request.unless_deleted_since = validation.unless_deleted_since(frame)
    if user is not None:
        access.check_command(user, command, request.session_id, frame.get("payload"))
    validation.check_item_counts(frame, len(request.data), request.services.settings.max_subscriptions)
    params, request.warnings = validation.params_of(command, frame)
    validation.check_exact_integers(params, request.data)
    if vars(params).get("hooks"):
        request.services.hooks.note_tenant(request.client.tenant)
    old_nodes.check(request, params)
    return params


async def route(request: Request, params: Params, known_call: Callable[[str], str | None] = lambda _: None) -> None:
    """Sets the session of a command that names a run, a tool call or an approval.

    `known_call` returns a call's session if the transport knows it, which saves a query.
    """
    queries, tenant = request.services.queries, request.client.tenant
    scope, fields = request.command.scope, vars(params)
    if scope == "call":
        call_id = fields["call_id"]
        request.session_id = known_call(call_id) or await queries.session_of("call", tenant, call_id) or ""
    elif scope == "approval":
        request.session_id = await queries.session_of("approval", tenant, fields["approval_id"]) or ""
    elif scope == "run" and fields["run_id"]:
        request.session_id = await queries.session_of("run", tenant, fields["run_id"]) or request.session_id
    elif scope == "session" and fields.get("run_id") and not request.session_id:
        request.session_id = await queries.session_of("run", tenant, fields["run_id"]) or ""
        if not request.session_id:
            raise unknown_run(fields["run_id"])
    elif scope in ("session", "run") and not request.session_id:
        also = ", or payload.run_id" if scope == "run" else ""
        message = f"{request.command_name} needs a session_id beside its command{also}; add one."
        raise KernelError("invalid_request", message)
    if request.client.user and request.needs_session_lock:
        access.check_session_id(request.client.user, request.address)


async def handle(request: Request, params: Params) -> None:
    """Calls the handler and sends its response or error. A retry that finds a receipt is answered from the receipt."""
    try:
        needed = None
        if not waiting.is_behind_input(request, params):
            try:
                return await _call_handler(request, params)
            except HookNeeded as error:
                needed = error
        waiting.run_later(request, params, needed, partial(_call_handler, request, params))
    except Exception as error:
        request.fail(error)
    finally:
        if request.waiting_for_hook is None:
            request.data = b""


async def _call_handler(request: Request, params: Params) -> None:
    payload = None
    if request.client.user and request.locked_session is not None:
        await access.check_session(request.client.user, request.session)
    if request.unless_deleted_since is not None and request.locked_session is not None:
        await _check_not_deleted(request, params, request.unless_deleted_since)
    if request.is_repeat and request.needs_receipt and request.locked_session is not None:
        payload = (await idempotency.look_up(request, params, None)).earlier_answer
    if payload is None:
        payload = await HANDLERS[request.command_name](request, params)
    if payload is not None:
        request.respond(payload)


async def _check_not_deleted(request: Request, params: Params, since_seq: int) -> None:
    if await request.services.queries.deleted_at_seq(request.address) <= since_seq:
        return
    # If the key is known, the first attempt came after the delete.
    key = getattr(params, "idempotency_key", None)
    if not isinstance(key, str) or (await idempotency.look_up(request, params, key)).earlier_answer is None:
        message = "The session has been deleted, so this command was not repeated; start a new session."
        raise KernelError("not_found", message, for_users=message)


async def run(request: Request, params: Params, locked: Callable[[Request, Params], Awaitable[None]] = handle) -> None:
    """Runs the command, under its session's lock if it has a session. `locked` may wrap `handle` inside the lock."""
    if not request.needs_session_lock:
        return await handle(request, params)
    try:
        session = request.locked_session = request.registry.session(request.address)
        async with session.lock():
            await locked(request, params)
    except Exception as error:
        request.fail(error)
