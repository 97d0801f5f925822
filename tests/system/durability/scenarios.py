"""Runs whose outcome does not depend on when the kernel stops. Each model reply depends only on the request."""

import asyncio
import json
import re

from agentkernel_server.testing import Call, Reply
from tests.harness import Refused
from tests.system.durability.backend import DETACH
from tests.system.durability.bill import purpose_of

TOOLS = {
    "charge": {"ack": True},
    "look": {"idempotent": True},
    "pay": {"ack": True, "approval": "blocking"},
    "ask": {"ack": True},
    "wire": {"ack": True, "approval": "deferred"},
}


def calling(name, **given):
    return Reply(calls=[Call(name, given)])


async def once(session, command, **payload):
    """Sends a command and ignores a conflict, which is what a resend after a lost response gets."""
    try:
        await session.call(command, **payload)
    except Refused as refusal:
        assert refusal.payload["code"] == "conflict"


class Scenario:
    """`parts` maps each agent's first message to its replies. A reply may be a function of the request."""

    concurrent_model_calls = 1

    def __init__(self):
        self.ran = []

    def reply(self, request):
        line = self.parts()[request.turns[0].text][self.steps_taken(request)]
        return line(request) if callable(line) else line

    def steps_taken(self, request):
        return sum(turn.role == "assistant" for turn in request.turns)

    async def run_tool(self, call):
        if call["tool_name"] != "look":
            self.ran.append((call["tool_name"], *call["input"].values()))
        return f"{call['tool_name']} done"

    async def prepare(self, session):
        pass

    async def play(self, session):
        await self.finish(session, await self.begin(session))

    async def begin(self, session):
        return await session.begin("Go", idempotency_key="go")

    async def finish(self, session, run_id):
        assert (await session.end_of(run_id))["status"] == "completed"


class ParallelToolsSteerAndPause(Scenario):
    effects = (("charge", 1), ("charge", 2), ("charge", 3))
    must_happen = ("run.paused", "run.queued")

    def __init__(self):
        super().__init__()
        self.steered = asyncio.Event()

    def parts(self):
        step = Reply("Three at once", calls=[Call("charge", {"n": 1}), Call("look"), Call("charge", {"n": 2})])
        return {"Go": [step, calling("charge", n=3), "All is done", "And the next"]}

    async def run_tool(self, call):
        await self.steered.wait()
        return await super().run_tool(call) + " word" * 3000 * (call["tool_name"] == "look")

    async def prepare(self, session):
        await session.call("provider.update", context_window_tokens=5000)
        await session.call("context.configure", pause_at=50)

    async def play(self, session):
        run_id = await self.begin(session)
        await session.event("model.step")
        await session.begin("A steer", if_busy="steer", idempotency_key="steer")
        queued = await session.begin("Next", if_busy="queue", idempotency_key="next")
        self.steered.set()
        await session.event("run.paused")
        results = (await session.messages())[2]["message_id"]
        version = (await session.call("context.preview"))["active_context"]["version"]
        await once(session, "context.exclude", start_message_id=results, results_only=True, expected_version=version)
        await once(session, "run.resume", run_id=run_id)
        await self.finish(session, run_id)
        await self.finish(session, queued)


class BlockingApprovals(Scenario):
    effects = (("pay", 5),)
    must_happen = ("approval.updated",)

    def parts(self):
        return {"Go": [Reply(calls=[Call("pay", {"amount": 5}), Call("pay", {"amount": 500})]), "Paid one"]}

    async def play(self, session):
        run_id = await self.begin(session)
        for amount in (500, 5):
            asked = (await session.event("approval.updated", input={"amount": amount}))["payload"]
            assert self.ran == []
            await session.call("approval.decide", approval_id=asked["approval_id"], approve=amount == 5)
        await self.finish(session, run_id)


class DetachedCallsAndAnEditedApproval(Scenario):
    effects = (("ask", "Sure?"), ("pay", 50))
    must_happen = ("tool.call.detached", "approval.updated")

    def parts(self):
        step = Reply(calls=[Call("ask", {"question": "Sure?"}), Call("pick"), Call("pay", {"amount": 500})])
        return {"Go": [step, "Paid less"]}

    async def run_tool(self, call):
        result = await super().run_tool(call)
        return DETACH if call["tool_name"] == "ask" else result

    async def prepare(self, session):
        await session.register("pick", external=True, max_result_tokens=200)

    async def play(self, session):
        run_id = await self.begin(session)
        await session.event("tool.call.detached", tool_name="ask")
        for call in (await session.call("tool.call.list", state="detached"))["calls"]:
            await session.call("tool.execute.result", call_id=call["call_id"], result="Yes " * 1000)
        asked = (await session.event("approval.updated"))["payload"]
        decision = {"approve": True, "input": {"amount": 50}, "actor": "user-7"}
        await session.call("approval.decide", approval_id=asked["approval_id"], **decision)
        await self.finish(session, run_id)


class HandOff(Scenario):
    effects = (("charge", 1), ("charge", 2))
    must_happen = ("session.updated",)

    def parts(self):
        step = Reply(calls=[Call("agent_handoff", {"agent": "billing"}), Call("charge", {"n": 1})])
        return {"Go": [step, calling("charge", n=2), lambda request: request.system]}

    async def prepare(self, session):
        await session.client.call("agent.put", name="triage", system_prompt="Triage", handoffs=["billing"])
        await session.client.call("agent.put", name="billing", system_prompt="Billing")

    async def play(self, session):
        run_id = await session.begin("Go", agent="triage", provider={"temperature": 1}, idempotency_key="go")
        assert (await session.end_of(run_id))["content"] == "Billing"
        steps = (await session.call("run.steps", run_id=run_id))["steps"]
        assert list({each["step"]: each["agent"] for each in steps}.values()) == ["triage", "billing", "billing"]
        assert (await session.call("context.preview", run_id=run_id, step=3))["exact"]


class DeferredApproval(Scenario):
    effects = (("wire", 5),)
    must_happen = ("approval.updated",)

    def parts(self):
        def named(request):
            return {"id": re.search(r"apr_\w+", request.text)[0]}

        return {
            "Go": [
                calling("wire", amount=5),
                lambda request: calling("approval_commit", **named(request), reason="Rent"),
                "Waiting",
                lambda request: Reply(calls=[Call("approval_redeem", named(request))] * 2),
                "Wired",
            ]
        }

    async def play(self, session):
        await super().play(session)
        asked = (await session.event("approval.updated", status="committed"))["payload"]
        assert self.ran == []
        await session.call("approval.decide", approval_id=asked["approval_id"], approve=True)
        await session.event("model.completed", content="Wired")


class ContextToolset(Scenario):
    effects = ()
    must_happen = ("context.updated", "context.seed.added", "context.seed.deleted")

    def parts(self):
        pins = [Call("context_pin", {"label": label, "content": f"Note {label}"}) for label in "ab"]
        last = [Call("context_unpin", {"label": "a"}), Call("history_search", {"query": "4711"})]
        return {"Go": [Reply(calls=pins), calling("context_evict", summary="A safe"), Reply(calls=last), "Opened"]}

    def reply(self, request):
        """Eviction changes both the first message and the number of steps in view."""
        steps = self.steps_taken(request) + ("A safe" in request.system)
        return self.parts()["Go"][steps]

    async def prepare(self, session):
        await session.call("session.update", toolsets=["context"])
        await session.insert("user", "The code is 4711.")


class ChildAgents(Scenario):
    effects = (("charge", "a"), ("charge", "b"))
    must_happen = ("agent.updated",)
    concurrent_model_calls = 3

    def parts(self):
        wait = Call("agent_wait")

        def report(request):
            return json.loads(request.turns[-1].text)[0]

        def decide(request):
            [asked] = report(request)["needs_your_decision"]
            return Reply(calls=[Call("agent_decide", {"approval_id": asked["approval_id"], "approve": True}), wait])

        def send_and_spawn(request):
            more = Call("agent_send", {"agent_id": report(request)["agent_id"], "message": "More"})
            return Reply(calls=[more, Call("agent_spawn", {"task": "b"}), wait])

        return {
            "Go": [
                Reply(calls=[Call("agent_spawn", {"task": "a", "ask_first": ["charge"]}), wait]),
                decide,
                send_and_spawn,
                lambda request: request.turns[-1].text,
            ],
            "a": [calling("charge", by="a"), "a is done", "a did more"],
            "b": [calling("charge", by="b"), "b is done"],
        }

    async def prepare(self, session):
        await session.call("session.update", toolsets=["agents"])


class UnderABudget(Scenario):
    """Each request commits a reservation, that of the summary after the run too."""

    effects = (("charge", 1),)
    must_happen = ("run.completed",)

    def reply(self, request):
        return "The user paid" if purpose_of(request) == "summary" else super().reply(request)

    def parts(self):
        return {"Go": [calling("charge", n=1), "Charged"]}

    async def prepare(self, session):
        await session.call("session.update", account="capped")
        await session.client.call("budget.set", account="capped", max_tokens=10**9)

    async def play(self, session):
        await super().play(session)
        assert (await session.call("context.summarize"))["summary"] == "The user paid"


class SummaryOnPause(Scenario):
    effects = (("charge", 1),)
    must_happen = ("run.paused", "context.updated")

    def reply(self, request):
        if purpose_of(request) == "summary":
            return "The user paid"
        return "Charged" if "The user paid" in request.system else calling("charge", n=1)

    async def run_tool(self, call):
        return await super().run_tool(call) + " word" * 800

    async def prepare(self, session):
        await session.call("provider.update", context_window_tokens=5000)
        await session.call("context.configure", pause_at=20, on_pause="summarize")


SCENARIOS = [
    ParallelToolsSteerAndPause,
    BlockingApprovals,
    DetachedCallsAndAnEditedApproval,
    HandOff,
    DeferredApproval,
    ContextToolset,
    ChildAgents,
    UnderABudget,
    SummaryOnPause,
]
