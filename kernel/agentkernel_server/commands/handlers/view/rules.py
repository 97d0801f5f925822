"""Editing the rules that make the view."""

from collections.abc import Callable
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads import context as wire
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.handlers.view.seeds import pass_to_children
from agentkernel_server.commands.handlers.view.summaries import check_pausing
from agentkernel_server.commands.request import Request
from agentkernel_server.context.ranges import Range, outside
from agentkernel_server.context.rules import TRIM_FIELDS, Compaction, Rules
from agentkernel_server.context.seeds import SUMMARY, Seed, has_summary
from agentkernel_server.context.stored_rules import load_rules
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core import loop
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.agent import CONTEXT_SETTINGS
from agentkernel_server.core.view import context_edits
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.model.stored import all_fields
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.store.queries import records
from agentkernel_server.store.rows import KEPT_CONTEXT_VERSIONS
from agentkernel_server.util.ids import new_id


async def _set_visible(
    request: Request, visible: VisibleHistory, action: str, edit_seeds: Callable[[Change], object] | None = None
) -> Json:
    def write(change: Change) -> Json:
        if edit_seeds is not None:
            edit_seeds(change)
        context_edits.set_visible(change, visible, action)
        return {"session_id": request.session_id, "active_context": change.state.active_context()}

    return await request.commit(write)


async def _cut_after(request: Request, message_id: str) -> tuple[Message, Message | None]:
    """Returns the named message and the one after it."""
    history = History(request.session)
    last_hidden = await history.find(message_id)
    return last_hidden, await history.at(last_hidden.position + 1)


@handles("context.trim.set")
async def set_trim(request: Request, params: wire.TrimSet) -> Json:
    state = request.session.state
    context_edits.check_version(state, params.expected_version)
    trim: Json = {"mode": params.mode} | {name: getattr(params, name) for name in TRIM_FIELDS[params.mode]}
    if missing := [name for name, value in trim.items() if value is None]:
        raise KernelError("invalid_request", f"The mode {params.mode} needs {' and '.join(missing)}; add that.")
    if params.mode == "include_after":
        rules = state.rules.trimming_through(*await _cut_after(request, trim["message_id"]))
    elif params.mode == state.rules.trim["mode"] == "checkpoint":
        # An application sets its policy again on every start, and that must not undo the last cut.
        rules = replace(state.rules, trim=state.rules.trim | trim)
    else:
        rules = replace(state.rules, trim=trim, trim_floor=1)
    return await _set_visible(request, await History(request.session).visible(rules), "trim.set")


async def _ends(request: Request, params: wire.RangeEdit) -> tuple[Message, Message]:
    context_edits.check_version(request.session.state, params.expected_version)
    history = History(request.session)
    start = await history.find(params.start_message_id)
    end = await history.find(params.end_message_id) if params.end_message_id else start
    if end.position < start.position:
        raise KernelError("invalid_request", "end_message_id comes before start_message_id in history; swap them.")
    return start, end


@handles("context.exclude")
async def exclude(request: Request, params: wire.RangeEdit) -> Json:
    start, end = await _ends(request, params)
    history = History(request.session)
    rules = request.session.state.rules.excluding(Range.between(start, end), results_only=params.results_only)
    if params.except_ranges and params.results_only:
        raise KernelError("invalid_request", "except_ranges applies to whole messages; leave out results_only.")
    for first_id, last_id in params.except_ranges:
        first, last = await history.find(first_id), await history.find(last_id)
        if not start.position <= first.position <= last.position <= end.position:
            raise KernelError("invalid_request", "Each of except_ranges must be in order, and inside the range.")
        excluded = outside(rules.excluded, await history.before_group(first), await history.after_group(last))
        rules = replace(rules, excluded=excluded)
    visible = await history.visible_after_range_edit(rules, start, await history.after_group(end))
    return await _set_visible(request, visible, "exclude")


@handles("context.include")
async def include(request: Request, params: wire.RangeEdit) -> Json:
    if params.except_ranges:
        raise KernelError("invalid_request", "except_ranges is only for context.exclude; leave it out.")
    start, end = await _ends(request, params)
    history = History(request.session)
    before, after = await history.before_group(start), await history.after_group(end)
    rules = request.session.state.rules.including(before, after, results_only=params.results_only)
    return await _set_visible(request, await history.visible_after_range_edit(rules, start, after), "include")


@handles("context.compact")
async def compact(request: Request, params: wire.Compact) -> Json:
    context_edits.check_version(request.session.state, params.expected_version)
    if not params.summary.strip():
        raise KernelError("invalid_request", "summary is empty; give one, or hide history with context.trim.set.")
    compaction = Compaction.of(*await _cut_after(request, params.through_message_id))
    visible = await History(request.session).visible(request.session.state.rules.compacting(compaction))
    summary = Seed(new_id("seed"), SUMMARY, params.summary)
    return await _set_visible(request, visible, "compact", lambda change: context_edits.set_seed(change, summary))


@handles("context.reset")
async def reset(request: Request, params: wire.ContextEdit) -> Json:
    context_edits.check_version(request.session.state, params.expected_version)
    visible = await History(request.session).visible(Rules())
    if not has_summary(request.session.state.seeds):
        return await _set_visible(request, visible, "reset")
    return await _set_visible(request, visible, "reset", lambda change: context_edits.clear_seeds(change, SUMMARY))


@handles("context.revert")
async def revert(request: Request, params: wire.Revert) -> Json:
    state = request.session.state
    context_edits.check_version(state, params.expected_version)
    if params.version == state.context_version:
        rules, seeds = state.rules, state.seeds
    elif stored := await records.context_version(request.services.database, state.row.session_key, params.version):
        seeds = tuple(Seed(**all_fields(Seed, seed)) for seed in stored["seeds"])
        rules = load_rules(stored["rules"], seeds)
    else:
        kept = f"the {KEPT_CONTEXT_VERSIONS} before the present one ({state.context_version})"
        raise KernelError("not_found", f"The context has no version {params.version} on record; choose among {kept}.")
    visible = await History(request.session).visible(rules)
    answer = await _set_visible(request, visible, "revert", lambda change: context_edits.replace_seeds(change, seeds))
    await pass_to_children(request)
    return answer


@handles("context.configure")
async def configure(request: Request, params: wire.Configure) -> Json:
    check_pausing(request, params, request.session.state.effective)
    async with request.session.change() as change:
        loop.configure_context(change, params.model_dump(include=set(CONTEXT_SETTINGS), exclude_none=True))
    return {"session_id": request.session_id, "settings": change.state.effective.context_settings()}
