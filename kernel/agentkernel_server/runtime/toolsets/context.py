"""The `context` toolset: the model pins, evicts and searches its own history."""

from collections.abc import Sequence
from itertools import groupby

from agentkernel_protocol.sessions import MessageQuery
from agentkernel_server.context.rules import Range
from agentkernel_server.context.seeds import SUMMARY, Seed
from agentkernel_server.context.tokens import estimate_text
from agentkernel_server.context.window import Window
from agentkernel_server.conversation import Message
from agentkernel_server.ids import new_id
from agentkernel_server.runtime import edits
from agentkernel_server.runtime.history import History
from agentkernel_server.runtime.toolsets.invocation import Invocation, refusal

# The model can remove only seeds with such an id, so the application's own pins are safe from it.
_PIN = "pin:"
_MATCHES = 10
_EXCERPT_REACH = 200


async def status(invocation: Invocation) -> None:
    session = invocation.session
    pins = [seed.seed_id.removeprefix(_PIN) for seed in session.state.seeds if seed.seed_id.startswith(_PIN)]
    await invocation.answer(
        session.outlook.stats() | {"messages_in_view": len(session.state.window.shown), "pins": pins}
    )


async def pin(invocation: Invocation) -> None:
    session, label = invocation.session, invocation.call.input["label"]
    seed = Seed(_PIN + label, "pin", f"Pinned note {label!r}:\n{invocation.call.input['content']}")
    others = [each for each in session.state.seeds if each.kind == "pin" and each.seed_id != seed.seed_id]
    needed, room = (
        sum(estimate_text(each.content) for each in (seed, *others)),
        session.outlook.provider.context_window_tokens // 4,
    )
    if needed > room:
        raise refusal(f"Pins may take {room} tokens, and would take {needed}; shorten this one, or unpin another.")
    async with session.change() as change:
        edits.remove_seeds(change, lambda each: each.seed_id == seed.seed_id)
        edits.add_seed(change, seed)
        edits.new_version(change)
        invocation.settle(change, "Pinned.")


async def unpin(invocation: Invocation) -> None:
    seed_id = _PIN + invocation.call.input["label"]
    if all(seed.seed_id != seed_id for seed in invocation.session.state.seeds):
        raise refusal("No pin has that label; context_status lists them.")
    async with invocation.session.change() as change:
        edits.delete_seed(change, seed_id)
        invocation.settle(change, "Unpinned.")


async def evict(invocation: Invocation) -> None:
    state, run_id = invocation.session.state, invocation.run.run_id

    def stays(message: Message) -> bool:
        is_input = message.run_id == run_id and message.role == "user" and not message.result_ids
        return is_input or message.position == state.row.message_count

    messages = state.window.messages
    kept = [message for message in messages if stays(message)]
    if not kept or len(kept) == len(messages):
        raise refusal("There is no earlier step in view, so nothing was evicted.")
    rules = state.rules
    if before := await History(invocation.session).before_group(kept[0]):
        rules = rules.trimming_through(before, kept[0])
    for stay, stretch in groupby(messages[messages.index(kept[0]) :], key=stays):
        if not stay:
            rules = rules.excluding(_range_of(list(stretch)))
    async with invocation.session.change() as change:
        edits.set_seed(change, Seed(new_id("seed"), SUMMARY, invocation.call.input["summary"]))
        edits.set_window(change, Window(rules, kept), "evict")
        invocation.settle(
            change, f"{len(messages) - len(kept)} messages are now hidden; history_search still finds them."
        )


def _range_of(messages: Sequence[Message]) -> Range:
    return Range.between(messages[0], messages[-1])


async def search(invocation: Invocation) -> None:
    row, queries = invocation.session.state.row, invocation.session.services.queries
    query = invocation.call.input["query"]
    total, positions = await queries.message_page(row, MessageQuery(query=query, order="desc"), 0, _MATCHES)
    matches = [
        {
            "role": message.role,
            "kind": message.kind,
            "created_at": message.created_at,
            "excerpt": _excerpt(message.text, query),
        }
        async for message in queries.messages_at(row.session_key, positions)
    ]
    await invocation.answer({"total": total, "matches": matches})


def _excerpt(text: str, query: str) -> str:
    folded = text.casefold()
    # Folding lengthens a few letters, which shifts the place in proportion.
    at = folded.find(query.casefold()) * len(text) // len(folded)
    return text[max(at - _EXCERPT_REACH, 0) : at + min(len(query), _EXCERPT_REACH) + _EXCERPT_REACH]
