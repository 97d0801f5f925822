"""Splits a session's history into turns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from agentkernel_client.types import Message, ToolResultBlock, ToolUseBlock


@dataclass
class Reply:
    message: Message
    results: dict[str, ToolResultBlock] = field(default_factory=dict)
    """By call id."""

    @property
    def hands_off(self) -> bool:
        results = (self.results.get(call["id"]) for call in calls_of(self.message) if call["name"] == "agent_handoff")
        return any(result and not result["is_error"] for result in results)


@dataclass
class Turn:
    """What one agent did in one run, with no new input. So a steer, a retry and a hand-off each start a turn."""

    inputs: list[Message]
    run_id: str
    step: int
    """The number of the turn's first step in its run."""
    after_message_id: str
    replies: list[Reply] = field(default_factory=list)

    @property
    def is_cut_short(self) -> bool:
        """Whether the turn ended with tool calls, and so has no answer."""
        return bool(calls_of(self.replies[-1].message))


def calls_of(message: Message) -> list[ToolUseBlock]:
    return [block for block in message["content"] if block["type"] == "tool_use"]


def text_of(message: Message) -> str:
    return "".join(block["text"] for block in message["content"] if block["type"] == "text")


def split_turns(messages: Sequence[Message], exclude_ranges: Sequence[Sequence[str]]) -> tuple[list[Turn], int]:
    """Returns the turns, and the number left out because an edit, a regeneration or an exclusion withdrew them.

    Turns that a trim or a compaction hides are kept, since they still are part of the conversation.
    """
    ids = [message["message_id"] for message in messages]
    positions = {message_id: position for position, message_id in enumerate(ids)}
    excluded = {each for first, last in exclude_ranges for each in ids[positions[first] : positions[last] + 1]}
    turns, kept = _all_turns(messages), []
    unanswered: list[Message] = []
    for turn in turns:
        while turn.replies and not _counts(turn.replies[-1], excluded):
            turn.replies.pop()
        unanswered += (message for message in turn.inputs if message["message_id"] not in excluded)
        if turn.replies:
            turn.inputs, unanswered = unanswered or turn.inputs, []
            kept.append(turn)
    return kept, len(turns) - len(kept)


def _counts(reply: Reply, excluded: set[str]) -> bool:
    has_all_results = all(call["id"] in reply.results for call in calls_of(reply.message))
    return has_all_results and reply.message["message_id"] not in excluded


def _all_turns(messages: Sequence[Message]) -> list[Turn]:
    turns: list[Turn] = []
    inputs: list[Message] = []
    steps: Counter[str] = Counter()
    for position, message in enumerate(messages):
        run_id, last = message["run_id"], turns[-1] if turns else None
        if message["kind"] == "tool_result":
            if last:
                results = (block for block in message["content"] if block["type"] == "tool_result")
                last.replies[-1].results |= {result["tool_use_id"]: result for result in results}
        elif message["role"] == "user":
            if not message["metadata"].get("output_repair"):
                inputs.append(message)
        elif not run_id:  # An inserted answer, which belongs to the inserted messages before it.
            inputs = [each for each in inputs if each["run_id"]]
        # The text of a cancelled step is no reply.
        elif position and not message["metadata"].get("interrupted"):
            steps[run_id] += 1
            if inputs or not last or last.run_id != run_id or last.replies[-1].hands_off:
                turns.append(Turn(inputs, run_id, steps[run_id], messages[position - 1]["message_id"]))
                inputs = []
            turns[-1].replies.append(Reply(message))
    return turns
