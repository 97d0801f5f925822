"""Finding messages that a client names, which may be hidden and so not in memory."""

from agentkernel_server.context.rules import Rules
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.runtime.sessions.loading import load_visible_history
from agentkernel_server.runtime.sessions.session import Session


class History:
    """Use it only while holding the session lock."""

    def __init__(self, session: Session) -> None:
        self._queries = session.services.queries
        self._row = session.state.row
        self._visible = session.state.visible

    async def find(self, message_id: str) -> Message:
        message = await self._queries.message(self._row.session_key, message_id)
        if message is None:
            raise KernelError(
                "not_found", f"This session has no message {message_id[:80]!r}; session.messages lists the ids."
            )
        return message

    async def at(self, position: int) -> Message | None:
        return await self._queries.message_at(self._row.session_key, position)

    async def before_group(self, member: Message) -> Message | None:
        return await self.at(member.group - 1)

    async def after_group(self, member: Message) -> Message | None:
        return await self._queries.message_after_group(self._row.session_key, member)

    async def visible(self, rules: Rules) -> VisibleHistory:
        return await load_visible_history(self._queries, self._row, rules)

    async def visible_after_range_edit(self, rules: Rules, start: Message, following: Message | None) -> VisibleHistory:
        """Reads only the edited groups: from that of `start` to the one before `following`."""
        if rules.keep_recent is not None:
            return await self.visible(rules)
        last = following.position - 1 if following else self._row.message_count
        part = await self._queries.messages_in(self._row, rules.shown_spans(start.group, last), None)
        return self._visible.with_part(rules, start.group, last, part)
