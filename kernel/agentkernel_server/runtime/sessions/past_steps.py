"""Reads the record of a run's steps, and rebuilds what the model was given in one of them."""

from dataclasses import dataclass, replace
from typing import Any

from agentkernel_protocol.base import Json
from agentkernel_server.context.rules import Rules
from agentkernel_server.context.seeds import Seed
from agentkernel_server.context.stored_rules import load_rules
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.state.settings import SessionSettings
from agentkernel_server.core.state.tool import Tool
from agentkernel_server.core.steps import attempts
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.model.stats import SessionStats
from agentkernel_server.model.stored import all_fields
from agentkernel_server.model.usage import Usage
from agentkernel_server.providers.config import recorded
from agentkernel_server.providers.config.options import Refusal
from agentkernel_server.providers.types import Attempt, ModelRequest
from agentkernel_server.runtime.sessions.loading import load_visible_history
from agentkernel_server.runtime.sessions.session import Session
from agentkernel_server.store.queries import records
from agentkernel_server.util.timestamps import timestamp

NOT_RECORDED = "Steps that were made before the kernel was upgraded have no record, so only later steps can be shown."


@dataclass(frozen=True, slots=True)
class PastStep:
    state: SessionState
    """Has that step's prompt, tools, seeds and view as the session's own."""
    request: ModelRequest
    attempt: Attempt
    provider: Json
    """The override that the step began with, without its key."""
    own_provider: Json
    """The part of `provider` that does not come from `agent`."""
    toolsets: list[str]
    agent: AgentDefinition | None
    """The step's agent, unless it has been deleted."""

    @property
    def run_options(self) -> Json:
        request = self.request
        schema = {} if request.output_schema is None else {"output_schema": request.output_schema}
        return {"tool_choice": {"name": request.forced_tool} if request.forced_tool else request.tool_choice} | schema


async def find_run(session: Session, run_id: str) -> Run:
    """The caller holds the session lock. A run in progress then has all of its requests on record."""
    state = session.state
    if state.active and state.active.run_id == run_id and session.model_calls.step:
        await session.tick()
    if run := state.unfinished_run(run_id):
        return run
    if stored := await session.services.queries.run(state.row.session_key, run_id):
        return Run.restore(stored)
    message = f"This session has no run {run_id[:80]!r}. A fork or an import has no record of the runs that it copied."
    raise KernelError("not_found", message)


async def list_attempts(session: Session, run: Run, offset: int, limit: int) -> list[Json]:
    """Returns the entries of `run.steps`."""
    database, key = session.services.database, session.state.row.session_key
    rows = await records.steps(database, key, run.run_id, offset, limit)
    if len(rows) < limit and (record := attempts.in_progress(run)):
        rows.append((run.step + 1, run.attempts + 1, record))
    values = await records.snapshots(database, key, [each[name] for *_, each in rows for name in ("setup", "provider")])
    return [_entry(step, attempt, record, values) for step, attempt, record in rows]


def _entry(step: int, attempt: int, record: Json, values: dict[str, Any]) -> Json:
    agent, version = values[record["setup"]].get("agent", (None, None))
    provider, duration_ms = values[record["provider"]], record.get("duration_ms")
    return {
        "step": step,
        "attempt": attempt,
        "agent": agent,
        "agent_version": version,
        "profile": provider["profile"],
        "model": provider["model"],
        "outcome": record["outcome"],
        "usage": Usage.restore(record.get("usage", {})).wire(),
        "started_at": timestamp(record["started_ms"]),
        "finished_at": None if duration_ms is None else timestamp(record["started_ms"] + duration_ms),
        **{
            name: record.get(name)
            for name in ("duration_ms", "first_token_ms", "request_id", "response_id", "response_model")
        },
        **{name: record[name] for name in ("code", "error") if name in record},
    }


async def load(session: Session, run_id: str | None, step: int | None, attempt: int | None = None) -> PastStep:
    """The caller holds the session lock."""
    if run_id is None or step is None:
        raise KernelError("invalid_request", "A past step needs both run_id and step; run.steps lists them.")
    record = await _record(session, await find_run(session, run_id), step, attempt)
    services, present = session.services, session.state
    values: dict[Any, Any] = {}

    async def read(*digests: str | None) -> None:
        values.update(await records.snapshots(services.database, present.row.session_key, [*filter(None, digests)]))

    await read(*(record.get(name) for name in ("setup", "provider", "left_out", "paused")))
    setup = values[record["setup"]]
    await read(
        *(setup.get(name) for name in ("prompt", "tools", "provider", "own_provider", "rules", "output_schema")),
        *setup.get("seeds", ()),
    )
    tool_digests = values.get(setup.get("tools"), ())
    await read(*tool_digests)

    override, settings = values.get(setup.get("provider"), {}), values[record["provider"]]
    is_fallback = record.get("is_fallback", False)
    now = (
        services.catalog.profile(settings["profile"] or "default")
        if is_fallback
        else services.catalog.resolve(override)
    )
    config = recorded.restore(settings, now)

    stats = SessionStats(tails_removed_through=record.get("tails_removed_through", 0))
    state = SessionState(replace(present.row, message_count=record.get("message_count", 0), stats=stats))
    state.settings = SessionSettings(
        system_prompt=values[setup["prompt"]],
        provider={"context_window_tokens": config.context_window_tokens},
        shared_tools=[],
        **present.effective.context_settings(),
    )
    state.context_id, state.context_version = present.context_id, record.get("context_version", 0)
    state.tools = {tool.tool_name: tool for tool in (_tool(values[each]) for each in tool_digests)}
    state.seeds = tuple(Seed(**all_fields(Seed, values[each])) for each in setup.get("seeds", ()))
    rules = load_rules(values[setup["rules"]], state.seeds) if "rules" in setup else Rules()
    state.visible = await load_visible_history(services.queries, state.row, rules)

    model_input = ModelInput(state, services)
    stats.anchor = [record.get("estimated_tokens", 0), model_input.plain_estimate]
    request = replace(
        model_input.request(model_input.view(), model_input.size()),
        tools=[tool.spec for tool in state.tools.values()],
        tool_choice=record.get("tool_choice", "auto"),
        forced_tool=record.get("forced_tool"),
        output_schema=values.get(setup.get("output_schema")),
    )
    sent = Attempt(config, is_fallback, frozenset(Refusal(*each) for each in settings["refusals"]))
    if checksum := record.get("checksum"):
        sent.checksum, sent.left_out = checksum, values.get(record.get("left_out"), {})
    if paused := values.get(record.get("paused")):
        sent.paused = Message("assistant", paused["content"], replay=paused["replay"])
    agent = await services.agents.find(present.row.tenant, *setup["agent"]) if "agent" in setup else None
    own_override = values.get(setup.get("own_provider"), {}) if agent else override
    return PastStep(state, request, sent, override, own_override, setup.get("toolsets", []), agent)


async def load_for_fork(session: Session, run_id: str | None, step: int | None) -> PastStep:
    """Returns the step's last attempt, but with the session's provider in place of any fallback."""
    past = await load(session, run_id, step)
    return replace(past, attempt=(await load(session, run_id, step, 1)).attempt) if past.attempt.is_fallback else past


async def _record(session: Session, run: Run, step: int, attempt: int | None) -> Json:
    if step == run.step + 1 and attempt in (None, run.attempts + 1) and (record := attempts.in_progress(run)):
        return record
    database, key = session.services.database, session.state.row.session_key
    if record := await records.step(database, key, run.run_id, step, attempt):
        return record
    if step <= run.step and not await records.step(database, key, run.run_id, step, None):
        raise KernelError("not_found", NOT_RECORDED)
    what = f"attempt {attempt} of step {step}" if attempt else f"step {step}"
    raise KernelError("not_found", f"The run has no {what}; run.steps lists those that it has.")


def _tool(snapshot: Json) -> Tool:
    tool = Tool.restore(snapshot, shared=snapshot["shared"])
    tool.builtin = snapshot["builtin"]
    return tool
