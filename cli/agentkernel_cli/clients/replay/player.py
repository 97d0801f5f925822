"""Replays one turn in a fork, and answers its calls from the record."""

from dataclasses import dataclass, field

from agentkernel_cli.clients.replay import forks
from agentkernel_cli.clients.replay.comparison import Call, Comparison
from agentkernel_cli.clients.replay.record import Record, messages_after
from agentkernel_cli.clients.replay.run_options import recorded_options
from agentkernel_cli.clients.replay.scratch import Scratch
from agentkernel_cli.clients.replay.turns import Turn, calls_of, text_of
from agentkernel_client import Event, KernelError, Session
from agentkernel_client.types import Agent, Message, ToolResultBlock

# If the replay is killed, this limit ends the run and its open calls.
_MAX_TURN_MS = 30 * 60 * 1000


@dataclass
class Side:
    """Who answered a turn, in the record or in the replay."""

    agent: str | None = None
    agent_version: int | None = None
    model: str | None = None
    answer: str | None = None


@dataclass
class Outcome:
    turn: Turn
    comparison: Comparison
    recorded: Side
    replayed: Side = field(default_factory=Side)
    notes: list[str] = field(default_factory=list)
    failure: KernelError | None = None
    input_tokens: int = 0
    output_tokens: int = 0


async def replay_turn(scratch: Scratch, record: Record, turn: Turn, agent: Agent | None, model: str | None) -> Outcome:
    fork = await scratch.fork(forks.fork_point(record, turn))
    tools = await forks.prepare(fork, record, agent)
    calls = [call for call in _recorded_calls(record, turn) if call.name != forks.RESULT_READ or call.name in tools]
    outcome = Outcome(turn, Comparison(calls), _recorded_side(record, turn))
    options, outcome.notes = await recorded_options(record, turn, tools)
    absent = {call.name for call in calls} - set(tools)
    outcome.notes += (f"The replay did not offer the tool {name}." for name in sorted(absent))
    # The recorded run may have been allowed more repeats than the default of 10.
    options["max_repeated_tool_calls"] = len(calls) + 10
    if model:
        options["provider"] = {"model": model}
    player = _Player(fork, outcome, (await fork.messages(order="desc", limit=1, omit_media=True))["messages"][0])
    try:
        async for event in fork.retry(shared_tools=[], limits={"max_duration_ms": _MAX_TURN_MS}, **options):
            if await player.ends_turn(event):
                break
    except KernelError as error:
        outcome.failure = error
    await scratch.delete(fork)  # This also cancels a run that still waits for results.
    return outcome


def _recorded_calls(record: Record, turn: Turn) -> list[Call]:
    return [
        Call(use["name"], use["input"], step, record.repaired_inputs.get(use["id"]), reply.results.get(use["id"]))
        for step, reply in enumerate(turn.replies, 1)
        for use in calls_of(reply.message)
    ]


def _recorded_side(record: Record, turn: Turn) -> Side:
    answer = None if turn.is_cut_short else text_of(turn.replies[-1].message)
    step = record.first_step(turn)
    return Side(step["agent"], step["agent_version"], step["model"], answer) if step else Side(answer=answer)


class _Player:
    def __init__(self, fork: Session, outcome: Outcome, last_message: Message) -> None:
        self._fork = fork
        self._outcome = outcome
        self._last_message_id = last_message["message_id"]
        self._calls: dict[str, Call] = {}
        """The calls of the current step, by id."""
        self._ready: set[str] = set()
        """The calls that wait for a result, or that the kernel has refused."""

    async def ends_turn(self, event: Event) -> bool:
        payload, outcome = event.payload, self._outcome
        match event.type:
            case "run.started":
                outcome.replayed = Side(payload.get("agent"), payload.get("agent_version"), payload["model"])
            case "run.warning":
                outcome.notes.append(payload["message"])
            case "model.step":
                await self._read_step(event)
            case "model.completed":
                outcome.replayed.answer = payload["content"] or payload.get("refusal") or ""
            case "run.cancelled":
                raise KernelError("conflict", "Another client cancelled the replay's run; replay the session again.")
            case "approval.updated" if payload["status"] == "committed" and payload["mode"] == "blocking":
                # The tool is external, so an approval only detaches the call.
                await self._fork.approval_decide(approval_id=payload["approval_id"], approve=True)
            case "tool.call.detached" | "tool.call.result" if payload["call_id"] in self._calls:
                if payload.get("is_error"):
                    outcome.notes.append(f"The kernel refused a call of {payload['tool_name']}: {payload['result']}")
                self._calls[payload["call_id"]].repaired_input = payload.get("input")
                self._ready.add(payload["call_id"])
                if self._ready == self._calls.keys():
                    return not await self._answer_step()
        return False

    async def _read_step(self, event: Event) -> None:
        payload, outcome = event.payload, self._outcome
        outcome.replayed.model = payload["model"]
        outcome.input_tokens += payload["usage"]["input_tokens"]
        outcome.output_tokens += payload["usage"]["output_tokens"]
        # Calls that the kernel refuses have no event with their input.
        messages = await messages_after(self._fork, self._last_message_id)
        self._last_message_id = payload["message_id"]
        uses = [use for each in messages if each["message_id"] == payload["message_id"] for use in calls_of(each)]
        self._calls = {use["id"]: Call(use["name"], use["input"], payload["step"]) for use in uses}
        self._ready = set()

    async def _answer_step(self) -> bool:
        """Returns whether the turn goes on."""
        comparison, calls, self._calls = self._outcome.comparison, self._calls, {}
        results: dict[str, ToolResultBlock | None] = {}
        for call_id, call in calls.items():
            is_detached = call.repaired_input is not None
            if is_detached or call.name != forks.RESULT_READ:
                recorded = comparison.add(call)
                results[call_id] = recorded.result if recorded else None
        if None in results.values() or (self._outcome.turn.is_cut_short and not comparison.not_made):
            return False
        for call_id, result in results.items():
            if result and calls[call_id].repaired_input is not None:
                images = [image["source"]["data"] for image in result.get("images") or ()]
                await self._fork.client.tool_execute_result(
                    call_id=call_id, result=result["content"], is_error=result["is_error"], images=images
                )
        return True
