"""What a chat's request does in the kernel, whichever protocol it came in."""

import secrets
from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass, field

import orjson

from agentkernel_protocol.base import Json
from agentkernel_protocol.payloads.runs import RunTool
from agentkernel_server.commands.users import access
from agentkernel_server.commands.validation import session_id_of
from agentkernel_server.errors import KernelError
from agentkernel_server.gateway.http.exchange import Exchange
from agentkernel_server.gateway.ui import history
from agentkernel_server.gateway.ui.bodies import Input
from agentkernel_server.gateway.ui.reply import (
    Call,
    CallSettled,
    CallStarted,
    Failed,
    Reply,
    StepEnded,
    Update,
    WaitingForPage,
)


@dataclass(slots=True)
class Answers:
    """What a page sends to continue a run. It repeats earlier answers, so only those that the run waits for count."""

    calls: set[str] = field(default_factory=set)
    """The calls that the page has been sent."""
    results: dict[str, tuple[object, bool]] = field(default_factory=dict)
    """By call id, each result that the page holds, and whether it is an error."""
    from_kernel: set[str] = field(default_factory=set)
    """The calls whose results the page only repeats, since it got them from the kernel."""
    decisions: dict[str, tuple[bool, str]] = field(default_factory=dict)
    """By approval id, whether it is approved, and why."""
    asked: set[str] = field(default_factory=set)
    """The calls that the page has been asked to run, and the approvals that it has been asked to decide."""
    has_partial_step: bool = False
    """Whether the page holds text after its last call, as it does if a stream broke."""
    discarded: set[str] = field(default_factory=set)
    """The calls that the kernel had a result for already. The page must show that result in place of its own."""

    def discard(self, call_id: str) -> None:
        del self.results[call_id]
        self.discarded.add(call_id)


@dataclass(frozen=True, slots=True)
class Found:
    message: Json
    later: list[Json]
    """The messages after it, oldest first."""


class Chat:
    def __init__(self, exchange: Exchange, session_id: object) -> None:
        self.session_id = session_id_of(session_id, "The chat's id")
        if not self.session_id:
            raise KernelError("invalid_request", "The chat has no id; give it the id of its session.")
        grant = exchange.grant
        self.can_approve = grant.user.can_approve if grant.user else grant.role != "observer"
        self._channel, self._is_user = exchange.channel, grant.user is not None
        self._agent = exchange.request.query_params.get("agent")
        self._is_observer = grant.role == "observer"
        self._page_claims = exchange.request.query_params.get("claims") == "page"
        self._claim_id = secrets.token_hex(16)
        if grant.user is not None:
            access.check_agent(grant.user, self._agent)

    async def _call(self, command: str, **payload: object) -> Json:
        return await self._channel.call(command, self.session_id, **payload)

    async def load_history(self) -> history.History:
        return await history.History.load(self._channel, self.session_id)

    async def find(self, client_ids: Collection[str]) -> Found | None:
        """Returns the latest user message that has one of the ids."""
        later: list[Json] = []
        async for message in history.newest_first(self._channel, self.session_id):
            if history.is_from_user(message) and history.client_id_of(message) in client_ids:
                return Found(message, later[::-1])
            later.append(message)
        return None

    async def latest_run(self, *, unfinished: bool) -> str | None:
        state = await self._call("session.state", omit_media=True)
        runs = [state["active_run"], *state["queued_runs"], *([] if unfinished else state["recent_messages"])]
        return next((each["run_id"] for each in runs if each and each["run_id"]), None)

    async def send(self, given: Input, tools: list[Json], *, replacing: Found | None, key: str | None) -> str:
        """Returns the run's id."""
        payload = given.payload() | {"from_message_id": replacing and replacing.message["message_id"]}
        return await self._start("session.send", tools, key, agent=await self._agent_to_set(), **payload)

    async def regenerate(self, question: Found, tools: list[Json], *, key: str | None) -> str:
        if agent := await self._agent_to_set():
            await self._call("session.update", agent=agent)
        first_hidden = question.later[0]["message_id"] if question.later else None
        return await self._start("session.retry", tools, key, from_message_id=first_hidden)

    async def _start(self, command: str, tools: list[Json], key: str | None, **payload: object) -> str:
        started = await self._call(
            command,
            wait=False,
            if_busy="interrupt",
            tools=[{name: tool.get(name) for name in RunTool.model_fields} for tool in tools],
            idempotency_key=key,
            **payload,
        )
        return str(started["run_id"])

    async def _agent_to_set(self) -> str | None:
        """Naming the agent again would undo a hand-off."""
        if not self._agent or self._is_user:
            return None
        info = await self._call("session.info")
        return None if self._agent in (info["agent"], info["handed_off_from"]) else self._agent

    async def follow(self, run_id: str, answers: Answers | None = None) -> AsyncGenerator[list[Update], None]:
        """Returns the reply's updates: all of them, or with `answers` those that the page lacks.

        A refusal is raised here, while the response can still have a status of its own.
        """
        run = await self._call("run.get", run_id=run_id)
        if run["session_id"] != self.session_id:
            raise KernelError("not_found", "That reply is not in this chat; load the chat's messages again.")
        await self._call("events.subscribe", cursors={self.session_id: run["since_seq"]}, observe=True)
        # A run that this request started has sent its first events twice: live, and then in the replay.
        by_seq = {event["event_seq"]: event for event in map(orjson.loads, self._channel.take_received())}
        reply = Reply(run_id, can_approve=self.can_approve)
        updates = [update for seq in sorted(by_seq) for update in reply.read(by_seq[seq])]
        if answers is not None:
            updates = _after_calls(updates, answers.calls)
            await self._answer(reply, answers)
            await self._use_stored_results(updates, answers)
        return self._updates(reply, updates, answers or Answers())

    async def _answer(self, reply: Reply, answers: Answers) -> None:
        for call in reply.waiting:
            if call.approval and call.needs_approval:
                if decision := answers.decisions.get(approval_id := call.approval["approval_id"]):
                    await self._call(
                        "approval.decide", approval_id=approval_id, approve=decision[0], reason=decision[1]
                    )
            elif result := answers.results.get(call.call_id):
                payload = {"call_id": call.call_id, "result": result[0], "is_error": result[1]}
                if not (await self._call("tool.execute.result", **payload))["accepted"]:
                    answers.discard(call.call_id)
        for call_id in reply.unknown_outcomes:
            if call_id not in answers.from_kernel and (result := answers.results.get(call_id)):
                await self._call("tool.execute.result", call_id=call_id, result=result[0], is_error=result[1])

    async def _use_stored_results(self, updates: list[Update], answers: Answers) -> None:
        """A call that had ended before this request may have another page's result, and the page must show that."""
        for call in (each.call for each in updates if type(each) is CallSettled):
            if call.call_id in answers.results and call.call_id not in answers.from_kernel:
                status = await self._call("tool.call.status", call_id=call.call_id)
                if "code" not in status:  # Otherwise nobody answered in time, and the page's result is the only one.
                    call.result = status.get("result")
                    answers.discard(call.call_id)

    async def _add_users_results(self, updates: list[Update], answers: Answers) -> None:
        """An event hides a result from the user, but a call's status has it if the user gave it, in any page."""
        for call in (each.call for each in updates if type(each) is CallSettled):
            if call.is_external and call.result is None and call.call_id not in answers.results:
                call.result = (await self._call("tool.call.status", call_id=call.call_id)).get("result")

    async def _claim(self, calls: list[Call]) -> bool:
        """Claims the calls that the page is about to be told to run. Returns False if another page has one of them."""
        if self._page_claims:
            return True
        for call in calls:
            if self._is_observer:
                return False
            if not (await self._call("tool.call.ack", call_id=call.call_id, claim_id=self._claim_id))["claimed"]:
                return False
        return True

    async def _updates(
        self, reply: Reply, updates: list[Update], answers: Answers
    ) -> AsyncGenerator[list[Update], None]:
        def read(frames: list[bytes]) -> list[Update]:
            return [update for frame in frames for update in reply.read(orjson.loads(frame))]

        try:
            while True:
                updates += read(self._channel.take_received())
                if reply.waiting and not reply.has_ended:
                    # The response follows all events of the step, so none of its calls is missed.
                    open_ids = {each["call_id"] for each in (await self._call("tool.call.list"))["calls"]}
                    updates += read(self._channel.take_received())
                    unsettled = {call.call_id for call in reply.calls.values() if not call.is_settled}
                    waits_for_page = open_ids and open_ids == unsettled == {call.call_id for call in reply.waiting}
                    to_run = [
                        call for call in reply.waiting if not call.needs_approval and call.call_id not in answers.asked
                    ]
                    if waits_for_page and await self._claim(to_run):
                        updates.append(WaitingForPage(reply.waiting))
                        reply.has_ended = True
                await self._add_users_results(updates, answers)
                yield updates
                if reply.has_ended:
                    return
                updates = read(await self._channel.receive())
        except KernelError as error:
            # A stream that only closed would look like a whole reply.
            yield [Failed(error.code, error.message)]


def _after_calls(updates: list[Update], known: set[str]) -> list[Update]:
    """Returns what follows the step of the last call that the page has, and the results of that step's calls."""
    starts = [index for index, each in enumerate(updates) if type(each) is CallStarted and each.call.call_id in known]
    if not starts:
        return updates
    first = max((index for index in range(starts[-1]) if type(updates[index]) is StepEnded), default=-1) + 1
    return [each for each in updates[first:] if not (type(each) is CallStarted and each.call.call_id in known)]
