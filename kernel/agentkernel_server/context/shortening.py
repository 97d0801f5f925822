"""A long tool result as the model gets it."""

from agentkernel_protocol.typed_parts import ToolResultBlock


def shown_text(result: ToolResultBlock) -> str:
    text, shown = result["content"], result.get("shown")
    if not shown:
        return text
    start, end = shown["start"], len(text) - shown["end"]
    note = (
        f"[This result has {len(text)} characters, and {end - start} are left out here. "
        f'To read on, call result_read with call_id "{result["tool_use_id"]}" and offset {start}.]'
    )
    return f"{text[:start]}\n{note}\n{text[end:]}"


def shortened(result: ToolResultBlock) -> ToolResultBlock:
    block = result.copy()
    block["content"] = shown_text(result)
    block.pop("shown", None)
    return block
