"""Messages and sessions as an end user sees them. Searches and previews use only that."""

from collections.abc import Sequence
from dataclasses import replace

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.sessions import MessageQuery, SessionQuery
from agentkernel_protocol.typed_parts import Block
from agentkernel_server.commands.users.visibility import shows_tool
from agentkernel_server.model.messages import Message, tool_result
from agentkernel_server.model.stats import SUMMARY_LENGTH
from agentkernel_server.model.users import User
from agentkernel_server.store.queries import Queries
from agentkernel_server.store.rows import SessionRow, folded

_MESSAGES_FOR_PREVIEW = 8


async def visible_message(queries: Queries, user: User, session_key: int, message: Message) -> Message:
    """A message that has nothing to show keeps its place, so that paging is the same for all clients."""
    content: list[Block] = []
    for block in message.content if _is_for_users(message) else ():
        if block["type"] == "tool_use":
            is_shown = shows_tool(user, block["name"]) or (await queries.call(session_key, block["id"]) or {}).get(
                "external"
            )
            content.append(block if is_shown else {**block, "input": {}})
        elif block["type"] == "tool_result":
            # A fork has no record of the call, and so of its tool.
            call = await queries.call(session_key, block["tool_use_id"])
            is_shown = call is not None and (shows_tool(user, call["tool_name"]) or call.get("is_answered_by_user"))
            content.append(block if is_shown else tool_result(block["tool_use_id"], "", is_error=block["is_error"]))
        elif block["type"] != "thinking" or user.shows_thinking:
            content.append(block)
    return replace(message, content=content)


def _is_for_users(message: Message) -> bool:
    return not (message.is_automatic or message.metadata.get("output_rejected"))


async def search(
    queries: Queries, user: User, row: SessionRow, query: MessageQuery, after: int, limit: int
) -> tuple[int, Sequence[int]]:
    """Like `Queries.message_page`, whose search would also match text that the user may not see."""
    unsearched = query.model_copy(update={"query": "", "page": 0})
    _, candidates = await queries.message_page(row, unsearched, after, row.message_count)
    wanted, found = folded(query.query), []
    for start in range(0, len(candidates), 200):
        async for message in queries.messages_at(row.session_key, candidates[start : start + 200]):
            if wanted in folded((await visible_message(queries, user, row.session_key, message)).text):
                found.append(message.position)
    return len(found), found[query.page * limit : (query.page + 1) * limit]


async def session_page(
    queries: Queries, user: User, tenant: str, query: SessionQuery, limit: int
) -> tuple[int, list[tuple[SessionRow, Json]]]:
    """Like `Queries.session_page`."""
    wanted = folded(query.query)
    own = [
        (row, settings)
        for row, settings in await queries.sessions_of_user(tenant, user)
        if (row.status == query.status if query.status else row.status != "archived")
        and user.may_use_account(settings.get("account", ""))
        and not row.address.is_child
        and any(wanted in folded(text) for text in (row.session_id, settings["title"]))
    ]
    page = own[query.page * limit : (query.page + 1) * limit]
    for row, _ in page:
        row.stats.summary = await _preview(queries, row)
    return len(own), page


async def _preview(queries: Queries, row: SessionRow) -> str:
    for position in range(row.message_count, 0, -1)[:_MESSAGES_FOR_PREVIEW]:
        message = await queries.message_at(row.session_key, position)
        if message and _is_for_users(message) and not message.result_ids and message.text:
            return message.text[:SUMMARY_LENGTH]
    return ""
