"""Bugs to put into the kernel, which show that the audits can fail. Each runs in the kernel's process at its start."""

import itertools
from dataclasses import replace

from agentkernel_server.core import agent_choice, loop
from agentkernel_server.core.billing import records
from agentkernel_server.core.tools import delivery, tool_calls
from agentkernel_server.gateway.http import commands
from agentkernel_server.model import timing
from agentkernel_server.runtime.agent_definitions import AgentDefinitions
from agentkernel_server.runtime.background.scheduler import Scheduler
from agentkernel_server.runtime.billing.caps import Caps
from agentkernel_server.runtime.hooks.screening import Screening
from agentkernel_server.runtime.sessions import session
from agentkernel_server.store.background import feed, schedules
from tests.system.durability.chaos import hooks, streams


def forget_claims():
    """Breaks the claim rule: a claimed call whose executor went away is handed over again."""
    may_hand_over = delivery._may_deliver

    def careless(change, call):
        if call.state == "claimed" and change.env.executors.holder(call.call_id) is None:
            call.state, call.claim_id, call.may_have_run = "pending", None, False
        return may_hand_over(change, call)

    delivery._may_deliver = careless


def forget_open_requests():
    """Breaks the bill: a request that was in progress at a crash gets no record."""
    close = records.close

    def careless(change, call_id, outcome):
        if outcome == "interrupted":
            records.withdraw_request(change, call_id)
        return close(change, call_id, outcome)

    records.close = careless


def mix_up_versions():
    """Breaks agents: new runs get the first version, and a run that is recovered gets the newest."""
    find, load = AgentDefinitions.find, session.load_references

    async def careless_load(services, state):
        await load(services, state)
        for run in state.runs:
            if run.agent:
                run.use_agent(await find(services.agents, state.row.tenant, run.agent))

    AgentDefinitions.find = lambda self, tenant, name, version=None: find(self, tenant, name, version or 1)
    session.load_references = careless_load


def put_agents_twice():
    """Breaks `agent.put`: it stores two versions."""
    put = AgentDefinitions.put

    async def careless(self, tenant, name, description, fields, expected):
        await put(self, tenant, name, "A draft", fields, expected)
        return await put(self, tenant, name, description, fields, expected)

    AgentDefinitions.put = careless


def forget_hand_offs():
    """Breaks hand-offs: the run switches to the other agent, but the session does not."""

    def careless(change, run, agent):
        run.use_agent(agent)
        change.save_run(run)

    agent_choice.hand_off = careless


def misread_caps():
    """Breaks caps: one in tokens counts as four times its size, and one in money as a quarter."""
    of = Caps.of

    async def careless(self, tenant, account):
        return [
            replace(cap, max_tokens=cap.max_tokens and cap.max_tokens * 4, max_cost=cap.max_cost and cap.max_cost // 4)
            for cap in await of(self, tenant, account)
        ]

    Caps.of = careless


def skip_the_result_hook():
    """Breaks hooks: a tool's result is stored as it came."""
    Screening.check_result = lambda self, subject, text: (text, False)


def forget_firings():
    """Breaks schedules: the commit that stores a message moves its schedule on only every other time."""
    note_fired, turns = schedules.note_fired, itertools.cycle((False, True))
    schedules.note_fired = lambda *arguments: next(turns) and note_fired(*arguments)


def misread_due_times():
    """Breaks `at` schedules: those of a session are skipped, and those of an agent fire at once."""
    first_time, send = timing.first_time, Scheduler._send

    async def careless(self, session, schedule, screening):
        if schedule.fields["at"] and schedule.fields["session_id"]:
            await schedules.note_not_fired(self._database, schedule, None, None, None)
        else:
            await send(self, session, schedule, screening)

    timing.first_time = lambda at, *others: 1 if at else first_time(at, *others)
    Scheduler._send = careless


def drop_feed_items():
    """Breaks the feed: it leaves out the runs that completed."""
    page = feed.page

    async def careless(*arguments):
        items, *rest = await page(*arguments)
        return [item for item in items if item["type"] != "run.completed"], *rest

    feed.page = careless


def reopen_detached_calls():
    """Breaks detached calls: a restart abandons the external ones, and makes the others ordinary calls again."""
    recover = loop.recover

    def careless(change, run):
        for call in change.state.open_calls:
            if call.state == "detached" and call.external:
                tool_calls.abandon(change, call, "the kernel was restarted")
            elif call.state == "detached":
                call.state, call.claim_id, call.may_have_run = "pending", None, False
        recover(change, run)

    loop.recover = careless


def misread_last_event_id():
    """Breaks streams: a resumed stream starts one event too early or too late."""
    follow, errors = commands.follow_events, itertools.cycle((-1, 1))

    async def careless(exchange):
        headers = exchange.request.headers.mutablecopy()
        cursor = int(headers["last-event-id"])
        headers["last-event-id"] = str(cursor and cursor + next(errors))
        exchange.request._headers = headers
        return await follow(exchange)

    commands.follow_events = careless


BREAKS = {
    "claims": (forget_claims, {"tool effects repeated"}),
    "bill": (forget_open_requests, {"requests with no record"}),
    "agents": (mix_up_versions, {"runs with an outdated agent", "steps with the wrong agent"}),
    "agent-puts": (put_agents_twice, {"agent versions lost or repeated"}),
    "hand-offs": (forget_hand_offs, {"hand-offs lost or repeated"}),
    "caps": (misread_caps, {"caps passed by more than a request", "runs refused under their cap"}),
    "hooks": (skip_the_result_hook, set(hooks.VIOLATIONS)),
    "schedules": (forget_firings, {"due times fired twice"}),
    "due-times": (misread_due_times, {"due times lost", "due times fired early"}),
    "feed": (drop_feed_items, {"feed items missed or repeated"}),
    "detached": (reopen_detached_calls, {"detached calls lost", "detached calls delivered again"}),
    "streams": (misread_last_event_id, set(streams.VIOLATIONS)),
}
"""Each bug, and the violations that it must cause."""
