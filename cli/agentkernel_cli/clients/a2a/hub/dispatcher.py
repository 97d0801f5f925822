"""Records each message, and runs one exchange for each agent that it addresses, so that no agent delays another."""

import asyncio
import contextlib
import uuid

from a2a.types import Message, Role

from agentkernel_cli.clients.a2a.hub import calls
from agentkernel_cli.clients.a2a.hub.conversations import Conversations
from agentkernel_cli.clients.a2a.hub.directory import Agent, Directory
from agentkernel_cli.clients.a2a.hub.drafts import Draft, message_of, title_of
from agentkernel_cli.clients.a2a.hub.entries import Entry
from agentkernel_cli.clients.a2a.hub.exchange import MAY_HAVE_ARRIVED, Exchange
from agentkernel_cli.clients.connection import usage_error
from agentkernel_client import KernelError

_CANCEL_SECONDS = 20
_TASK_ID_SECONDS = 3


class Dispatcher:
    def __init__(self, conversations: Conversations, directory: Directory) -> None:
        self.kernel_tokens: dict[str, str] = {}
        """The token that each tenant used last, for reading the tasks of local agents. It is never stored."""
        self._conversations, self._directory = conversations, directory
        self._running: dict[int, tuple[Exchange, asyncio.Task[None]]] = {}

    def resume(self) -> None:
        for entry in list(self._conversations.open.values()):
            if entry.phase == "sending":
                self._abandon(entry, f"The hub stopped while it was sending. {MAY_HAVE_ARRIVED}")
            else:
                self._start(entry)

    async def close(self) -> None:
        """The tasks go on, and `resume` finds them again."""
        workers = [worker for _, worker in self._running.values()]
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    def send(self, tenant: str, token: str, draft: Draft, agents: list[Agent]) -> str:
        """Returns the conversation's id."""
        conversations = self._conversations
        if draft.conversation:
            conversations.require(tenant, draft.conversation)
        message = message_of(draft, [conversations.entry(tenant, each) for each in draft.forward])
        written = Entry(tenant, draft.conversation or uuid.uuid4().hex, message)
        recipients = self._recipients(draft, agents)
        answers = []
        with conversations.store.transaction():
            conversations.store.touch_conversation(written, title_of(message))
            conversations.save(written)
            for agent, question in recipients:
                ids = Message(role=Role.ROLE_USER, message_id=uuid.uuid4().hex)
                answer = Entry(tenant, written.conversation_id, ids, "sending", written.id)
                answer.agent_id, answer.agent_name = agent.id, agent.name
                if question:
                    self._stop(question)
                    answer.continues, ids.task_id, ids.context_id = (
                        question.id,
                        question.task.id,
                        question.task.context_id,
                    )
                    answer.replica = question.replica
                    question.phase, question.problem = "answered", ""
                    conversations.save(question)
                conversations.save(answer)
                answers.append(answer)
        for answer in answers:
            self._start(answer, token)
        return written.conversation_id

    def resend(self, entry: Entry, token: str) -> None:
        """The message keeps its id, so an agent that did receive it can tell."""
        if not entry.can_resend:
            raise KernelError("conflict", "This message has been delivered or is being sent, so it is not sent again.")
        entry.phase, entry.problem = "sending", ""
        self._conversations.save(entry)
        self._start(entry, token)

    async def cancel(self, entry: Entry, token: str) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_TASK_ID_SECONDS):
                while entry.phase == "sending" and self._has_sent(entry):
                    await self._conversations.changes.wait()
        if not entry.is_open:
            raise KernelError("conflict", "The task has already ended.")
        if entry.phase == "sending":
            return self._abandon(entry, f"You stopped waiting. {MAY_HAVE_ARRIVED}" if self._has_sent(entry) else "")
        exchange = Exchange(self._conversations, self._directory, entry, lambda: token)
        try:
            async with asyncio.timeout(_CANCEL_SECONDS):
                await exchange.cancel_task()
        except Exception as error:
            raise KernelError("conflict", f"The task was not cancelled. {calls.describe(error)}") from None
        if not entry.is_open:
            self._stop(entry)

    def delete(self, tenant: str, conversation_id: str) -> None:
        self._conversations.require(tenant, conversation_id)
        for entry in self._conversations.open_in(conversation_id):
            self._stop(entry)
            entry.phase = "ended"
            del self._conversations.open[entry.id]
        self._conversations.store.delete_conversation(tenant, conversation_id)
        self._conversations.changes.note()

    def _recipients(self, draft: Draft, agents: list[Agent]) -> list[tuple[Agent, Entry | None]]:
        """Pairs each agent with its open question, if it has one. The message is then the reply."""
        waiting = [each for each in self._conversations.open_in(draft.conversation) if each.is_waiting]
        wanted = list(dict.fromkeys(draft.to))
        if draft.reply_to:
            if not (waiting := [each for each in waiting if each.id == draft.reply_to]):
                raise KernelError("conflict", "That task no longer waits for an answer.")
            wanted = [waiting[0].agent_id]
        if not wanted:
            raise usage_error("The message has no recipient; name an agent with @.")
        listed, questions = {each.id: each for each in agents}, {each.agent_id: each for each in waiting}
        if any(each not in listed for each in wanted):
            raise KernelError("not_found", "An agent of this message is no longer listed; name another with @.")
        return [(listed[each], questions.get(each)) for each in wanted]

    def _has_sent(self, entry: Entry) -> bool:
        return entry.id in self._running and self._running[entry.id][0].has_sent

    def _start(self, entry: Entry, token: str = "") -> None:
        """A message is sent with its writer's `token`. Reading may go on with any token of the tenant."""

        def kernel_token() -> str:
            return token if entry.phase == "sending" else self.kernel_tokens.get(entry.tenant, "")

        async def work() -> None:
            if entry.phase == "sending":
                await exchange.send()
                self._reopen_question(entry)
            await exchange.follow()
            del self._running[entry.id]

        exchange = Exchange(self._conversations, self._directory, entry, kernel_token)
        self._stop(entry)
        self._running[entry.id] = exchange, asyncio.create_task(work())

    def _stop(self, entry: Entry) -> None:
        if running := self._running.pop(entry.id, None):
            running[1].cancel()

    def _abandon(self, entry: Entry, doubt: str) -> None:
        """`doubt` is empty if the message has surely not been sent."""
        self._stop(entry)
        entry.phase, entry.problem = ("unknown", doubt) if doubt else ("undelivered", "You cancelled the message.")
        self._conversations.save(entry)
        self._reopen_question(entry)

    def _reopen_question(self, reply: Entry) -> None:
        """If the agent has not confirmed the reply, the entry that asked goes on following the task."""
        if reply.continues and not reply.task.id and reply.phase != "ended":
            question = self._conversations.entry(reply.tenant, reply.continues)
            question.phase = "following"
            self._conversations.save(question)
            self._start(question)
