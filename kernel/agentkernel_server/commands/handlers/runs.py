"""Starting, watching and stopping runs."""

import contextlib
from functools import partial

from agentkernel_protocol.base import Json
from agentkernel_protocol.frames import NoParams
from agentkernel_protocol.payloads.runs import Retry, RunChoice, RunListQuery, RunQuery, Send, StepQuery
from agentkernel_server.commands import idempotency, provider_policy
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing, position_of
from agentkernel_server.commands.request import Request
from agentkernel_server.commands.users import access
from agentkernel_server.core import loop
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run, unknown_run
from agentkernel_server.errors import KernelError
from agentkernel_server.runtime.sessions import child_agents, past_steps
from agentkernel_server.runtime.sessions.send import accept
from agentkernel_server.util.clock import now_ms

_MAX_PAGE = 1000


@handles("session.send", "session.retry")
async def send(request: Request, params: Send | Retry) -> None:
    wait = params.wait
    if misplaced := {"hooks", "retention_days"} & set(params.model_extra or ()):
        message = f"{min(misplaced)} is not an option of one run; set it with session.update, or in an agent."
        raise KernelError("invalid_request", message)
    receipt = await idempotency.look_up(request, params, params.idempotency_key)
    if receipt.earlier_answer is not None:
        run = await _find(request, receipt.earlier_answer["run_id"])
        _follow_and_respond(request, run, wait=wait, started=not receipt.earlier_answer["steers"])
        if not run.finished:
            # This connection may now be the fallback executor of a waiting call.
            request.session.wake()
        return

    def accepted(change: Change, run: Run, steers: bool) -> None:
        if steers and (params.provider or params.shared_tools is not None):
            request.warnings.append("A steer joins a run in progress, so provider and shared_tools were ignored.")
        if steers and params.tools:
            request.warnings.append("A steer joins a run in progress, so tools was ignored.")
        if steers and params.account not in (None, run.account):
            request.warnings.append("A steer joins a run in progress, whose account pays, so account was ignored.")
        receipt.save(change, {"run_id": run.run_id, "steers": steers, "since_seq": change.seq})
        change.then(partial(_follow_and_respond, request, run, wait=wait, started=not steers, ends_later=True))

    def choose_provider(beneath: Json) -> Json:
        assert params.provider is not None
        return provider_policy.merged(request, {}, params.provider, beneath)

    own_id = params.client_message_id if isinstance(params, Send) else None
    metadata = {"client_message_id": own_id} if own_id else None
    state, user = request.session.state, request.client.user
    with contextlib.ExitStack() as stack:
        if user is not None:
            params = access.with_token_options(user, state, params)
            if not (params.if_busy == "steer" and state.runs):
                replaced = state.active if params.if_busy == "interrupt" else None
                stack.enter_context(request.services.user_runs.admit(user.token_id, replaced))
        await accept(request.session, params, choose_provider, accepted, request.screening, metadata, user)


def _follow_and_respond(request: Request, run: Run, *, wait: bool, started: bool, ends_later: bool = False) -> None:
    """With `ends_later`, the run's events are not yet published, even if the run finished in the same change."""
    if run.finished and not ends_later:
        _answer_send(request, run)
        return
    request.services.bus.follow_run(request.client, request.address, run.run_id, started=started)
    if wait:
        request.session.when_finished(run.run_id, request.client, partial(_answer_send, request))
    else:
        request.respond(run.report(request.session_id))


def _answer_send(request: Request, run: Run) -> None:
    request.respond(run.failure or run.report(request.session_id), success=run.failure is None, after_events=True)


async def _find(request: Request, run_id: str) -> Run:
    if request.locked_session is not None:
        state = request.session.state
        if run := state.unfinished_run(run_id):
            return run
        if stored := await request.services.queries.run(state.row.session_key, run_id):
            return Run.restore(stored)
    raise unknown_run(run_id)


@handles("run.get")
async def get(request: Request, params: RunQuery) -> None:
    def answer(run: Run) -> None:
        request.respond(run.details(request.session_id, now_ms()), after_events=run.finished)

    run = await _find(request, params.run_id)
    if params.wait and not run.finished:
        request.session.when_finished(run.run_id, request.client, answer)
    else:
        answer(run)


@handles("run.steps")
async def list_steps(request: Request, params: StepQuery) -> Json:
    await _find(request, params.run_id)
    run = await past_steps.find_run(request.session, params.run_id)
    entries = await past_steps.list_attempts(request.session, run, params.offset, _MAX_PAGE + 1)
    if not params.offset and (entries[0]["step"] > 1 if entries else run.step):
        request.warnings.append(past_steps.NOT_RECORDED)
    listing = Listing(request).extend(entries[:_MAX_PAGE])
    has_more = len(entries) > len(listing.items)
    return {"session_id": request.session_id, "run_id": run.run_id, "steps": listing.items, "has_more": has_more}


@handles("run.cancel")
async def cancel(request: Request, params: RunChoice) -> Json | None:
    run = None
    if (session := request.locked_session) is not None:
        run = session.state.unfinished_run(params.run_id) if params.run_id else session.state.active
    answer = {"session_id": request.session_id, "run_id": params.run_id or ""}
    if session is not None and run is None and not params.run_id:
        # Children may outlive the run that started them.
        await child_agents.cancel_children(session, "its parent was cancelled")
    if session is None or run is None:
        return answer | {"status": "not_found", "cancelled": False}
    if run is session.state.active:
        await child_agents.cancel_children(session, "its parent's run was cancelled")
        await session.stop_model_call()
    async with session.change() as change:
        request.respond_first(change, answer | {"status": "cancelling", "run_id": run.run_id, "cancelled": True})
        loop.cancel(change, run, "user_cancelled")
    return None


@handles("run.resume")
async def resume(request: Request, params: RunChoice) -> None:
    run = await _find(request, params.run_id) if params.run_id else request.session.state.active
    if run is None:
        raise KernelError("not_found", "The session has no run to resume; session.retry continues one that failed.")
    if run.status != "running" or run.phase != "paused":
        raise KernelError("conflict", f"The run is {run.status} and not paused; only a paused run can be resumed.")
    async with request.session.change() as change:
        request.respond_first(change, {"session_id": request.session_id, "run_id": run.run_id, "resumed": True})
        loop.resume(change, run, "requested")


@handles("run.list")
async def list_finished(request: Request, params: RunListQuery) -> Json:
    after = position_of(request, params.cursor)
    limit = min(params.limit, _MAX_PAGE)
    session_key = request.session.state.row.session_key if request.session_id else None
    rows = await request.services.queries.finished_runs(request.client.tenant, session_key, after, limit + 1)
    listing = Listing(request).extend(
        Run.restore(run).details(session_id, now_ms()) for _, session_id, run in rows[:limit]
    )
    count = len(listing.items)
    return {
        "runs": listing.items,
        "next_cursor": str(rows[count - 1][0] if rows else after),
        "has_more": len(rows) > count,
    }


@handles("runtime.sessions")
async def list_running(request: Request, params: NoParams) -> Json:
    unfinished = await request.services.queries.unfinished_runs(request.client.tenant)
    runs = [
        Run.restore(run).activity(session_id, now_ms()) for session_id, run in unfinished if run["status"] == "running"
    ]
    sessions = [run["session_id"] for run in runs]
    return {"running_session_count": len(sessions), "running_run_count": len(runs), "sessions": sessions, "runs": runs}
