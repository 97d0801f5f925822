"""Showing what the model would be given now, or what it was given in a past step."""

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads import context as wire
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.commands import provider_policy
from agentkernel_server.commands.handler_table import handles
from agentkernel_server.commands.pagination import Listing
from agentkernel_server.commands.request import Request
from agentkernel_server.context.seeds import in_order
from agentkernel_server.context.view import View
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import message_wire
from agentkernel_server.providers import preview as requests
from agentkernel_server.providers.types import Attempt, body_checksum
from agentkernel_server.runtime.sessions import past_steps

_PREVIEW_LINE = 2000


@handles("context.preview")
async def preview(request: Request, params: wire.PreviewQuery) -> Json:
    past = None
    if params.run_id or params.step or params.attempt:
        past = await past_steps.load(request.session, params.run_id, params.step, params.attempt)
        state, attempt = past.state, past.attempt
    else:
        provider = await request.session.resolve_provider()
        state, attempt = request.session.state, Attempt(provider, refusals=request.services.refusals_of(provider))
    model_input = ModelInput(state, request.services)
    view, stats, parts = model_input.view(), model_input.stats(), model_input.token_parts()
    model_request = past.request if past else model_input.request(view, model_input.size())
    text = _as_text(view, await requests.tails(attempt, model_request))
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
        "settings": state.effective.context_settings(),
        "preview": text[: request.services.settings.max_frame_bytes // 16],
    }
    if past:
        answer["run_options"] = past.run_options
        answer["exact"] = body_checksum(await requests.body(attempt, model_request)) == attempt.checksum
    if params.request:
        shown = provider_policy.as_shown(request, attempt.config)
        answer["request"] = orjson.Fragment(await requests.body(attempt, model_request, shown))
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
