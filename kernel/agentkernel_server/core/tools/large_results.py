"""Decides how much of a tool's result the model gets. History keeps the whole result, and the decision."""

from dataclasses import replace

from agentkernel_protocol.typed_parts import ShownPart
from agentkernel_server.context.tokens import IMAGE_TOKENS
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.change import Change
from agentkernel_server.core.model_input import InputSize
from agentkernel_server.core.state.tool_call import Call
from agentkernel_server.core.view import context_edits
from agentkernel_server.util.text_tokens import high_estimate, length_within

_USABLE_WINDOW = 0.9
"""The rest is for the request that led to the results, and for the error of the estimate."""
_MAX_SHORTENED_TOKENS = 25_000
_NOTE_TOKENS = 80
_MIN_TOKENS = 32
_START_SHARE = 0.75
_MIN_SUSPECT_SHARE = 0.8
_MIN_SUSPECT_TOKENS = 8000


def fit(change: Change, call: Call) -> None:
    """Call this as the call is settled. Results that arrive later in the step get the room that is left."""
    text = call.result_block()["content"]
    tokens = high_estimate(text)
    # Replacing a short result with a note would save nothing.
    if tokens > _NOTE_TOKENS + _MIN_TOKENS and not change.env.has_format_1_nodes:
        limit = _limit(change, call, tokens)
        if limit < tokens:
            tokens = max(limit, _NOTE_TOKENS + _MIN_TOKENS)
            call.shown = _shown_part(text, tokens - _NOTE_TOKENS)
            change.state.row.stats.offers_result_read = True
    call.result_tokens = tokens + IMAGE_TOKENS * len(call.images)


def _limit(change: Change, call: Call, tokens: int) -> int:
    model_input, calls = change.model_input, change.state.calls.values()
    window, parts = model_input.provider.context_window_tokens, model_input.token_parts()
    taken, waiting = sum(each.result_tokens for each in calls), sum(each.state != "settled" for each in calls)
    room = round(window * _USABLE_WINDOW) - (sum(parts.values()) - parts["messages"]) - taken
    wanted = min(tokens, call.max_result_tokens or tokens)
    if wanted <= room - waiting * (_NOTE_TOKENS + _MIN_TOKENS):
        return wanted
    # Leave room for the other results, and for the pages that the model will read.
    free = min(window - model_input.size().tokens - taken, room)
    return min(wanted, window // 8, free // (2 + waiting), _MAX_SHORTENED_TOKENS)


def fit_to_window(change: Change) -> InputSize:
    """Shortens the results of any step that alone pass the window, which may have shrunk since they arrived.

    Returns the size of the model's input after that.
    """
    size = change.model_input.size()
    if size.tokens > size.window and _shorten_steps(change, size.window, size.window // 8):
        return change.model_input.size()
    return size


def fit_after_overflow(change: Change) -> bool:
    """For a view that the provider refused. If one step's results are most of it, the window or the estimate is wrong.

    Returns whether the view has become smaller.
    """
    tokens, window = change.model_input.plain_estimate, change.model_input.provider.context_window_tokens
    return _shorten_steps(
        change, max(round(tokens * _MIN_SUSPECT_SHARE), _MIN_SUSPECT_TOKENS), min(tokens, window) // 8
    )


def _shorten_steps(change: Change, above_tokens: int, to_tokens: int) -> bool:
    visible, parts = change.state.visible, {}
    for stored, shown in zip(visible.messages, visible.shown, strict=True):
        if shown.result_ids and shown.token_estimate > above_tokens:
            limit = max(min(to_tokens, _MAX_SHORTENED_TOKENS) // len(shown.result_ids), _NOTE_TOKENS + _MIN_TOKENS)
            for whole, seen in zip(stored.content, shown.content, strict=True):
                # A result that is nearly short enough is left alone, so that this cannot repeat forever.
                if (
                    whole["type"] == "tool_result"
                    and seen["type"] == "tool_result"
                    and high_estimate(seen["content"]) > 2 * limit
                ):
                    parts[whole["tool_use_id"]] = _shown_part(whole["content"], limit - _NOTE_TOKENS)
    if not parts or change.env.has_format_1_nodes:
        return False
    rules = replace(visible.rules, shortened=visible.rules.shortened | parts)
    change.state.row.stats.offers_result_read = True
    context_edits.set_visible(change, VisibleHistory(rules, visible.messages), "shorten")
    return True


def _shown_part(text: str, tokens: int) -> ShownPart:
    start = length_within(text[: 4 * tokens], round(tokens * _START_SHARE))
    return {"start": start, "end": length_within(text[: -4 * tokens : -1], round(tokens * (1 - _START_SHARE)))}
