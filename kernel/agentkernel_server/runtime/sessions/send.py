"""Accepting input: a new run, a place in the queue, an interruption or a steer."""

from collections.abc import Callable, Collection
from dataclasses import replace

import orjson

from agentkernel_protocol import typed_events as events
from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.runs import ForcedTool, Limits, Retry, Send
from agentkernel_protocol.payloads.sessions import Update
from agentkernel_server.core import admission, agent_choice, inbox, loop
from agentkernel_server.core.change import Change
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.tool import Tool, check_takes_an_object
from agentkernel_server.errors import KernelError
from agentkernel_server.model import tool_globs
from agentkernel_server.model.messages import ToolSpec
from agentkernel_server.model.users import User
from agentkernel_server.runtime.hooks.content import screened_input
from agentkernel_server.runtime.hooks.screening import Screening, subject_of
from agentkernel_server.runtime.sessions import attachments, child_agents
from agentkernel_server.runtime.sessions.loading import load_run_provider
from agentkernel_server.runtime.sessions.rewind import apply_rewind, prepare_retry, rewind_to
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.usage.statements import DEFAULT_ACCOUNT

_DEFAULT_MAX_REPEATS = 10
# They are stored with the run, which every step writes again.
_MAX_TOOL_BYTES = 256 << 10


async def accept(
    session: Session,
    given: Send | Retry,
    choose_provider: Callable[[Json], Json],
    accepted: Callable[[Change, Run, bool], None],
    screening: Screening,
    message_metadata: Json | None = None,
    user: User | None = None,
) -> None:
    """The caller holds the session lock. Raises `HookNeeded` before anything has changed.

    `choose_provider` returns the run's own provider settings, given those beneath them. `accepted` adds to the same
    change, and is told if the input is a steer.
    """
    state = session.state
    busy = given.if_busy if state.runs else None
    _check_busy(session, given, busy)
    check_account(given.account)
    rewind = await rewind_to(session, given.from_message_id) if given.from_message_id else None
    retried = None
    if isinstance(given, Retry):
        given, rewind, retried = await prepare_retry(session, given, rewind)
        if (
            user
            and retried
            and not retried.user_token_id
            and (retried.provider_snapshot or retried.shared_tools is not None)
        ):
            message = "That run had options which this token may not choose; send a new message instead."
            raise KernelError("forbidden", message, for_users=message)
    draft = await _draft(session, given, choose_provider, retried)
    checked = state if busy == "steer" else draft
    provider = await session.resolve_provider(checked)
    content = attachments.user_content(given, provider) if isinstance(given, Send) else None
    if content is not None:
        steered = state.runs[0] if busy == "steer" else None
        of_new_run = hooks.of_agent("input", draft, draft.linked_agent)
        screening.add_hooks(hooks.of_run("input", state, steered) + of_new_run if steered else of_new_run)
        if screening.names:
            subject = subject_of(state, "input", steered, given.metadata or None)
            content = screened_input(screening, subject, content)
    with session.admit(steer=busy == "steer", draft=checked) as run:
        if busy != "steer":
            await _check_options(session, draft, given)
            _set_options(run, given, draft)
            run.tools = await _run_tools(session, given)
            run.user_token_id = user.token_id if user else ""
            run.kept_hooks = retried.kept_hooks if retried else {}
        if busy == "interrupt":
            await child_agents.cancel_children(session, "interrupted by new input")
            await session.stop_model_call()
        async with session.change() as change:
            if busy == "interrupt" and state.active is not None:
                loop.cancel(change, state.active, "interrupted by new input")
            # An end user's send always sets the account, or another account's token could read what it writes.
            is_first_run = busy is None and not state.row.stats.total_usage.total_tokens
            if given.account and not state.settings.account and (is_first_run or user is not None):
                state.settings.account = given.account
                change.save_settings()
                state.put_search_terms(change.transaction)
            if rewind is not None:
                apply_rewind(change, rewind)
            if _names_agent(given) and agent_choice.link(state, draft.agent, pinned=bool(draft.settings.agent_version)):
                agent_choice.announce(change)
            if busy != "steer":
                admission.enqueue(change, run, first=busy == "interrupt")
            accepted(change, run, busy == "steer")
            if content is not None:
                inbox.send(change, run, content, message_metadata)
            if busy == "queue":
                change.emit(events.RUN_QUEUED({"position": len(state.queue)}), run)


async def chosen_agent(session: Session, given: Send | Update) -> AgentDefinition | None:
    """Returns the agent that the command names, if it names one."""
    if not given.agent:
        if given.agent_version:
            raise KernelError("invalid_request", "agent_version needs agent; name the agent too.")
        return None
    return await session.services.agents.get(session.address.tenant, given.agent, given.agent_version)


def _names_agent(given: Send | Retry) -> bool:
    return isinstance(given, Send) and given.agent is not None


async def _draft(
    session: Session, given: Send | Retry, choose_provider: Callable[[Json], Json], retried: Run | None
) -> SessionState:
    """Returns the state as the new run will find it, so that the input can be checked before anything changes."""
    state, services = session.state, session.services
    agent = await chosen_agent(session, given) if isinstance(given, Send) else None
    inherited = await load_run_provider(services, state, retried) if retried and not given.provider else None
    has_options = bool(given.provider or inherited) or given.shared_tools is not None
    if not (has_options or _names_agent(given) or state.active):
        return state
    if state.active:
        await session.refresh_agent()
    draft = replace(state, settings=replace(state.settings), active=None, cache={})
    if isinstance(given, Send) and given.agent is not None:
        agent_choice.link(draft, agent, pinned=bool(given.agent_version))
    if has_options:
        tool_globs.check_choices(given.shared_tools or ())
        options = Run("", 0, "", shared_tools=given.shared_tools)
        options.provider = (
            choose_provider(ModelInput(draft, services).provider_override) if given.provider else inherited
        )
        if draft.linked_agent:
            options.use_agent(draft.linked_agent)
        draft.active = options
    return draft


def check_account(account: str | None) -> None:
    if account == DEFAULT_ACCOUNT:
        raise KernelError("invalid_request", "The account * stands for every account in budget.set; choose another id.")


def limits_of(given: Limits | None) -> Json:
    return given.model_dump(include=set(Limits.model_fields), exclude_none=True) if given else {}


def _check_busy(session: Session, given: Send | Retry, busy: str | None) -> None:
    if busy == "reject":
        choices = "queue, interrupt or steer" if isinstance(given, Send) else "interrupt"
        message = f"The session has an unfinished run; wait for it, cancel it, or set if_busy to {choices}."
        raise KernelError("session_busy", message, retryable=True)
    if busy in ("queue", "steer") and given.from_message_id:
        message = "from_message_id cannot hide messages of an unfinished run; wait for it, or set if_busy to interrupt."
        raise KernelError("session_busy", message, retryable=True)
    if busy == "queue" and (queued := len(session.state.queue)) >= session.services.settings.max_queued_runs:
        message = f"The session already has {queued} queued runs; wait for some, or raise max_queued_runs."
        raise KernelError("limit_exceeded", message)


async def _check_options(session: Session, draft: SessionState, given: Send | Retry) -> None:
    tools: Collection[str] = ModelInput(draft, session.services).tools
    if given.tools:
        tools = {*tools, *(tool.name for tool in given.tools)}
    if isinstance(given.tool_choice, ForcedTool) and given.tool_choice.name not in tools:
        message = (
            f"tool_choice names {given.tool_choice.name[:80]!r}, which the session is not offered; register it first."
        )
        raise KernelError("invalid_request", message)
    if given.tool_choice == "required" and not tools:
        raise KernelError(
            "invalid_request", "tool_choice is required, but the session has no tool; register one first."
        )
    if given.output_schema is not None:
        await session.services.schemas.check(session.address.tenant, given.output_schema, "output_schema")


async def _run_tools(session: Session, given: Send | Retry) -> list[Json]:
    services, tools = session.services, []
    if len(orjson.dumps([[each.description, each.parameters] for each in given.tools])) > _MAX_TOOL_BYTES:
        raise KernelError(
            "limit_exceeded", f"tools is larger than {_MAX_TOOL_BYTES >> 10} KiB; send fewer or shorter ones."
        )
    for each in given.tools:
        schema = await services.schemas.usable_tool_schema(
            session.address.tenant, each.parameters or {"type": "object"}
        )
        check_takes_an_object(schema)
        spec = ToolSpec(each.name, each.description, schema)
        tools.append(Tool(spec, delivery="idempotent" if each.idempotent else "plain", external=True).stored())
    return tools


def _set_options(run: Run, given: Send | Retry, draft: SessionState) -> None:
    if draft.active is not None:
        run.provider, run.shared_tools = draft.active.provider, draft.active.shared_tools
    if _names_agent(given) and draft.agent:
        run.use_agent(draft.agent)  # Even if a later command changes the session's agent while this run is queued.
    if given.account is not None:
        run.account, run.has_own_account = given.account, True
    run.retried = isinstance(given, Retry)
    run.join_trace(given.traceparent)
    run.max_repeats = given.max_repeated_tool_calls or _DEFAULT_MAX_REPEATS
    run.limits |= limits_of(given.limits)
    run.own_max_cost_usd = given.limits.max_cost_usd if given.limits else None
    run.output_schema, run.priority, run.metadata = given.output_schema, given.priority, given.metadata
    if isinstance(given.tool_choice, ForcedTool):
        run.tool_choice, run.forced_tool = "required", given.tool_choice.name
    else:
        run.tool_choice = given.tool_choice
