"""`result_read`, with which the model pages through a result that was shortened."""

from agentkernel_server.runtime.builtin_tools.invocation import Invocation, builtin, refusal
from agentkernel_server.store.queries import open_calls
from agentkernel_server.util.text_tokens import length_within

_MIN_PAGE, _PAGE_OF_WHOLE_RESULT = 1000, 8000


@builtin("result_read")
async def read(invocation: Invocation) -> None:
    session, call_id, offset = invocation.session, invocation.call.input["call_id"], invocation.call.input["offset"]
    state, model_input = session.state, session.model_input
    message = next((each for each in reversed(state.visible.messages) if call_id in each.result_ids), None)
    message = message or await open_calls.message_with_result(session.services.database, state.row.session_key, call_id)
    is_allowed = message and not state.rules.withholds(message.position, message.group)
    results = [block for block in message.content if block["type"] == "tool_result"] if message and is_allowed else []
    result = next((block for block in results if block["tool_use_id"] == call_id), None)
    if result is None:
        raise refusal("This conversation has no readable result with that call_id; copy the id from the result's note.")
    text, shown = result["content"], result.get("shown")
    if offset >= len(text):
        raise refusal(f"The result has only {len(text)} characters.")
    page = text[offset : offset + max(shown["start"] + shown["end"] if shown else _PAGE_OF_WHOLE_RESULT, _MIN_PAGE)]
    # The session may have changed to a smaller model since the result was shortened.
    end = offset + max(length_within(page, model_input.provider.context_window_tokens // 8), 1)
    next_step = f"To read on, use offset {end}." if end < len(text) else "That is the end."
    await invocation.answer(f"{text[offset:end]}\n[Characters {offset} to {end} of {len(text)}. {next_step}]")
