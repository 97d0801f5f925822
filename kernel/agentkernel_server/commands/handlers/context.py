"""Reading the view, and editing the rules that make it."""

from collections.abc import Callable
from dataclasses import replace

import orjson

from agentkernel_protocol import context as wire
from agentkernel_protocol.base import Json
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.commands import provider_policy
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import TRIM_FIELDS, Compaction, Rules
from agentkernel_server.context.seeds import SUMMARY, Seed, has_summary, in_order
from agentkernel_server.context.view import View
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core import context_edits
from agentkernel_server.core.change import Change
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message, message_wire
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.util.ids import new_id

_PREVIEW_LINE = 2000


@handles("context.preview")
async def preview(request: Request, params: wire.PreviewQuery) -> Json:
    provider, providers = await request.session.resolve_provider(), request.services.providers
    state, model_input = request.session.state, request.session.model_input
    view, stats, parts = model_input.view(), model_input.stats(), model_input.token_parts()
    model_request = model_input.request(view)
    scale = stats["estimated_tokens"] / (sum(parts.values()) or 1)
    answer: Json = {
        "session_id": request.session_id,
        "active_context": state.active_context(),
        "stats": stats,
        "counts": {
            "all_messages": state.row.message_count,
            "active_messages": len(state.visible.shown),
            "model_input_messages": view.history_count + sum(seed.enabled for seed in state.seeds),
            "seeds": len(state.seeds),
        },
        "tokens": {name: round(tokens * scale) for name, tokens in parts.items()},
        "settings": state.settings.context_settings(),
        "preview": _as_text(view, providers.tails(provider, model_request))[
            : request.services.settings.max_frame_bytes // 16
        ],
    }
    if params.request:
        answer["request"] = providers.preview(provider, model_request, provider_policy.as_shown(request, provider))
    seeds = Listing(request, reserved=len(orjson.dumps(answer))).extend(map(state.seed_wire, in_order(state.seeds)))
    answer["seeds"] = seeds.items
    listing = Listing(request, reserved=len(orjson.dumps(answer)))
    if params.request and listing.room < 0:
        raise KernelError(
            "limit_exceeded", "The provider's request does not fit in a frame; leave out request, or trim."
        )
    for message in state.visible.shown:
        if not listing.add_message(message_wire(message, state.session_id, hidden=False, omit_media=params.omit_media)):
            break
    return answer | {"messages": listing.items, "has_more": listing.has_more or seeds.has_more}


def _as_text(view: View, tails: dict[str, str]) -> str:
    lines = [("system", view.system)]
    for message in view.messages:
        if message.message_id:
            text = " ".join(map(_block_text, message.content))
            lines += ("seeds", tails.get(message.message_id, "")), (message.role, text)
    lines.append(("seeds", tails[""]))
    return "\n".join(
        f"[{who}] {text[:_PREVIEW_LINE]}{'…' * (len(text) > _PREVIEW_LINE)}" for who, text in lines if text
    )


def _block_text(block: Block) -> str:
    if block["type"] == "tool_use":
        return f"{block['name']}({orjson.dumps(block['input']).decode()})"
    return str(block.get("text", block.get("content", f"({block['type']})")))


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
    visible = await history.visible_after_range_edit(rules, start, await history.after_group(end))
    return await _set_visible(request, visible, "exclude")


@handles("context.include")
async def include(request: Request, params: wire.RangeEdit) -> Json:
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


@handles("context.configure")
async def configure(request: Request, params: wire.Configure) -> Json:
    async with request.session.change() as change:
        settings = change.state.settings
        if params.thresholds is not None:
            settings.thresholds = sorted(set(params.thresholds))
        if params.pause_at is not None:
            settings.pause_at = params.pause_at
        if params.pause_timeout_ms is not None:
            settings.pause_timeout_ms = params.pause_timeout_ms
        change.save_settings()
    return {"session_id": request.session_id, "settings": settings.context_settings()}
