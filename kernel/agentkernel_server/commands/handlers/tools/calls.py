"""What an executor reports about a call: its claim, its progress and its result. Also, which calls are open."""

import contextlib
import json
import re

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.tools import CallChoice, CallClaim, CallDetach, CallProgress, CallQuery, CallResult
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.users import access
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.core.tools import tool_calls
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.hooks.screening import subject_of
from agentkernel_server.runtime.sessions import attachments
from agentkernel_server.store.queries import open_calls
from agentkernel_server.util.numbers import may_have_rounded_integer
from agentkernel_server.util.surrogates import without_lone_surrogates
from agentkernel_server.util.timestamps import timestamp

_MAX_PAGE = 1000
_CURSOR = re.compile(r"([0-9]{1,18})\.([ -~]{0,256})")


async def _find(request: Request, call_id: str) -> Call:
    if request.locked_session is not None:
        state = request.session.state
        if call := state.calls.get(call_id):
            return call
        if stored := await request.services.queries.call(state.row.session_key, call_id):
            return Call.restore(stored)
    raise KernelError("not_found", f"There is no call {call_id[:80]!r}; use the call_id of a tool.call.request.")


@handles("tool.execute.result")
async def result(request: Request, params: CallResult) -> Json | None:
    call = await _find(request, params.call_id)
    if request.client.user and not call.external:
        raise access.forbidden("This token may answer only the calls of external tools.")
    if call.state != "settled" and not call.is_for_an_executor:
        why = "The kernel runs this call itself" if call.builtin else "This call has not been approved"
        raise KernelError("conflict", f"{why}, so it takes no result; answer only a tool.call.request.")
    text = params.result if isinstance(params.result, str) else _json_text(request, params.result)
    answer = {"call_id": call.call_id, "accepted": call.state != "settled"}
    if call.state != "settled":
        images = attachments.image_blocks(params.images)
        text, is_blocked = await _screened(request, call, text)
        request.data = b""  # The commit needs the memory.
        images, is_error = ([], True) if is_blocked else (images, params.is_error)
        async with request.session.change(reported=call) as change:
            if request.request_id != "":
                request.respond_first(change, answer)
            call.is_answered_by_user = request.client.user is not None and not is_blocked
            tool_calls.on_result(change, call, request.client, text, is_error=is_error, images=images)
    elif call.code == "outcome_unknown" and call.late_result is None:
        text, is_blocked = await _screened(request, call, text)
        async with request.session.change(reported=call) as change:
            call.late_result = {"result": text, "is_error": params.is_error or is_blocked}
            change.save_call(call)
    if request.request_id == "":
        request.finish()
    return answer


async def _screened(request: Request, call: Call, text: str) -> tuple[str, bool]:
    """Returns the result to store, and whether it was blocked."""
    session, services = request.session, request.services
    state = session.state
    if run := state.unfinished_run(call.run_id):
        names = hooks.of_run("tool_result", state, run)
    else:
        run = Run.restore(await services.queries.run(state.row.session_key, call.run_id) or {})
        if run.agent and run.agent_version:
            run.use_agent(await services.agents.version(session.address.tenant, run.agent, run.agent_version))
        names = hooks.of_run("tool_result", state, run) + hooks.of_session("tool_result", state)
    if request.client.user is not None:
        # An end user wrote this, such as the answer to a question, so it is input too.
        request.screening.add_hooks(hooks.of_run("input", state, run) + hooks.of_session("input", state))
        [text] = request.screening.check(subject_of(state, "input", run), [text])
    screening = request.result_screening
    screening.add_hooks(names)
    if not screening.names:
        return text, False
    return screening.check_result(subject_of(state, "tool_result", run, tool_name=call.tool_name), text)


def _json_text(request: Request, value: object) -> str:
    text = orjson.dumps(value)
    if not may_have_rounded_integer(text):
        return text.decode()
    # The model must get every digit.
    exact = json.loads(without_lone_surrogates(request.data))["payload"]["result"]
    return json.dumps(exact, ensure_ascii=False, separators=(",", ":"))


@handles("tool.call.ack")
async def claim(request: Request, params: CallClaim) -> Json:
    call = await _find(request, params.call_id)
    if not call.external:
        if request.client.user:
            raise access.forbidden("This token may claim only the calls of external tools.")
        request.check_has_connection("A claim of a call that is not external")
    claimed = False
    if call.is_for_an_executor:
        async with request.session.change(reported=call) as change:
            if call.external:
                claimed = tool_calls.claim_external(change, call, params.claim_id)
            else:
                claimed = tool_calls.claim(change, call, request.client, params.claim_id)
    return {"call_id": call.call_id, "claimed": claimed and call.state != "settled"}


@handles("tool.call.progress")
async def progress(request: Request, params: CallProgress) -> Json:
    call = await _find(request, params.call_id)
    accepted = call.is_for_an_executor
    if accepted:
        if call.state != "detached":
            request.check_has_connection("Progress of a call that is not detached")
        async with request.session.change(reported=call) as change:
            tool_calls.on_progress(change, call, request.client, params.progress)
    return {"call_id": call.call_id, "accepted": accepted}


@handles("tool.call.detach")
async def detach(request: Request, params: CallDetach) -> Json:
    call = await _find(request, params.call_id)
    if call.state not in ("detached", "settled"):
        tool_calls.check_may_detach(request.services, call, request.client, params.claim_id)
        async with request.session.change(reported=call) as change:
            tool_calls.detach(change, call, request.client, params.timeout_ms)
    return {"call_id": call.call_id, "detached": call.state == "detached"}


@handles("tool.call.list")
async def list_open(request: Request, params: CallQuery) -> Json:
    if (cursor := _CURSOR.fullmatch(params.cursor or "0.")) is None:
        raise KernelError("invalid_request", "cursor is not from tool.call.list; pass its next_cursor unchanged.")
    session_key = request.session.state.row.session_key if request.session_id else None
    listing, limit, last = Listing(request), min(params.limit, _MAX_PAGE), (int(cursor[1]), cursor[2])
    rows = open_calls.open_calls(
        request.services.database, request.client.tenant, session_key, params.state, last, limit + 1
    )
    has_more, count = False, 0
    async with contextlib.aclosing(rows):
        async for place, session_id, call in rows:
            # The call may have moved on since its place was read.
            is_listed = call and call["state"] != "settled" and params.state in (None, call["state"])
            if count == limit or (is_listed and not listing.add_encoded(_listed(call, session_id))):
                has_more = True
                break
            last, count = place, count + 1
    return {"calls": listing.items, "next_cursor": f"{last[0]}.{last[1]}" if has_more else None, "has_more": has_more}


def _listed(call: Json, session_id: str) -> bytes:
    fields = {name: call[name] for name in ("call_id", "run_id", "tool_name", "state", "input", "attempt")}
    if call.get("external") and call["state"] != "awaiting_approval":
        fields["external"] = True
    return orjson.dumps(fields | {"session_id": session_id, "created_at": timestamp(call["created_ms"])})


@handles("tool.call.status")
async def status(request: Request, params: CallChoice) -> Json:
    call = await _find(request, params.call_id)
    may_be_running = call.is_for_an_executor and call.state != "detached"
    if may_be_running and call.delivery == "idempotent" and request.client.may_run_tools:
        # After a reconnect, this is how an SDK asks about an idempotent call that it is still running.
        request.services.executors.watch(request.client, request.address, call.call_id)
    status = call.status(request.session_id)
    return status | {"is_answered_by_user": call.is_answered_by_user} if request.client.user else status
