"""The `context` toolset: the model pins, evicts and searches its own history."""

from collections.abc import Sequence
from itertools import groupby

from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import Compaction
from agentkernel_server.context.seeds import PIN_PREFIX, SUMMARY, Seed, pinned_note
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.view import context_edits
from agentkernel_server.model.messages import Message
from agentkernel_server.runtime.builtin_tools.invocation import Invocation, builtin, refusal
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.util.ids import new_id
from agentkernel_server.util.text_tokens import estimate_text

_MATCHES = 10
_EXCERPT_REACH = 200


@builtin("context_status")
async def status(invocation: Invocation) -> None:
    session = invocation.session
    seed_ids = (seed.seed_id for seed in session.state.seeds)
    pins = [each.removeprefix(PIN_PREFIX) for each in seed_ids if each.startswith(PIN_PREFIX)]
    await invocation.answer(
        session.model_input.stats() | {"messages_in_view": len(session.state.visible.shown), "pins": pins}
    )


@builtin("context_pin")
async def pin(invocation: Invocation) -> None:
    session, given = invocation.session, invocation.call.input
    seed = pinned_note(given["label"], given["content"])
    others = [each for each in session.state.seeds if each.kind == "pin" and each.seed_id != seed.seed_id]
    needed = sum(estimate_text(each.content) for each in (seed, *others))
    room = session.model_input.provider.context_window_tokens // 4
    if needed > room:
        raise refusal(f"Pins may take {room} tokens, and would take {needed}; shorten this one, or unpin another.")
    async with invocation.answering("Pinned.") as change:
        context_edits.remove_seeds(change, lambda each: each.seed_id == seed.seed_id)
        context_edits.add_seed(change, seed)
        context_edits.new_version(change)


@builtin("context_unpin")
async def unpin(invocation: Invocation) -> None:
    seed_id = PIN_PREFIX + invocation.call.input["label"]
    if all(seed.seed_id != seed_id for seed in invocation.session.state.seeds):
        raise refusal("No pin has that label; context_status lists them.")
    async with invocation.answering("Unpinned.") as change:
        context_edits.delete_seed(change, seed_id)
        context_edits.new_version(change)


@builtin("context_evict")
async def evict(invocation: Invocation) -> None:
    state = invocation.session.state
    messages = state.visible.messages
    request = _request_of(invocation.run, messages)

    def stays(message: Message) -> bool:
        return message in request or message.position == state.row.message_count

    kept = [message for message in messages if stays(message)]
    if not kept or len(kept) == len(messages):
        raise refusal("There is no earlier step in view, so nothing was evicted.")
    before = await History(invocation.session).before_group(kept[0])
    stretches = [list(group) for is_kept, group in groupby(messages[messages.index(kept[0]) :], stays) if not is_kept]
    compaction = Compaction(
        through=state.row.message_count,
        through_id=state.row.stats.last_message_id,
        floor=kept[0].group,
        floor_id=before.message_id if before else "",
        evicted=tuple(Range.between(stretch[0], stretch[-1]) for stretch in stretches),
    )
    async with invocation.answering(
        f"{len(messages) - len(kept)} messages are now hidden; history_search still finds them."
    ) as change:
        context_edits.set_seed(change, Seed(new_id("seed"), SUMMARY, invocation.call.input["summary"]))
        context_edits.set_visible(change, VisibleHistory(state.rules.compacting(compaction), kept), "evict")


def _request_of(run: Run, messages: Sequence[Message]) -> set[Message]:
    """Returns the input that the run is answering. A retry answers the last input before it."""
    inputs = [message for message in messages if message.role == "user" and not message.result_ids]
    request = {message for message in inputs if message.run_id == run.run_id}
    if run.retried and (earlier := [message for message in inputs if message not in request]):
        last = earlier[-1]
        # An inserted message belongs to no run.
        request |= {message for message in earlier if message.run_id == last.run_id} if last.run_id else {last}
    return request


@builtin("history_search")
async def search(invocation: Invocation) -> None:
    state, queries = invocation.session.state, invocation.session.services.queries
    query, key = invocation.call.input["query"], state.row.session_key
    positions = [
        at for at, group in await queries.messages_with_text(key, query) if not state.rules.withholds(at, group)
    ]
    matches = [
        {
            "role": message.role,
            "kind": message.kind,
            "created_at": message.created_at,
            "excerpt": _excerpt(message.text, query),
        }
        async for message in queries.messages_at(key, positions[:_MATCHES])
    ]
    await invocation.answer({"total": len(positions), "matches": matches})


def _excerpt(text: str, query: str) -> str:
    folded = text.casefold()
    # Case folding makes a few letters longer, so the position is scaled back.
    at = folded.find(query.casefold()) * len(text) // len(folded)
    return text[max(at - _EXCERPT_REACH, 0) : at + min(len(query), _EXCERPT_REACH) + _EXCERPT_REACH]
