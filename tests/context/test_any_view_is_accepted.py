"""No history and no edits may give a request that a provider refuses."""

import base64
import random

import orjson
import pytest

from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import Rules
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.model.messages import Message, ToolSpec
from agentkernel_server.providers.apis.spec import APIS as WRITERS
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.providers.types import ModelRequest
from agentkernel_server.testing import Call, Failure, Gate, Reply, check_request
from tests.harness import APIS, Refused

IMAGE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()


class Fuzzer:
    """A client that does anything at any moment, over the real protocol."""

    def __init__(self, session, model, seed):
        self.session, self.model = session, model
        self.chance = random.Random(seed)
        self.replies = random.Random(seed)
        self.runs = 0
        model.respond_with(self.reply)

    def reply(self, request):
        pick = self.replies.choice
        calls = [Call(pick(["t", "t", "no such tool"]), {"n": pick(range(99))}) for _ in range(pick([0, 0, 1, 3]))]
        usual = Reply(text=pick(["", "words"]) if calls else "words", thinking=pick(["", "hmm"]), calls=calls)
        return pick(
            [usual] * 8 + [Reply(text=["partial", Gate()]), Reply(thinking="only", output_tokens=1), Failure(400, "no")]
        )

    async def edit(self):
        pick, session = self.chance.choice, self.session
        ids = [message["message_id"] for message in await session.messages(omit_media=True)] or ["msg_none"]
        start, end = sorted([pick(ids), pick(ids)], key=ids.index)
        span = {"start_message_id": start, "end_message_id": pick([end, None]), "results_only": pick([True, False])}
        command, payload = pick(
            [
                ("context.exclude", span),
                ("context.exclude", span),
                ("context.include", span),
                ("context.trim.set", {"mode": "keep_recent_messages", "keep_messages": pick([1, 2, 3, 6])}),
                ("context.trim.set", {"mode": "include_after", "message_id": end}),
                (
                    "context.trim.set",
                    {"mode": "checkpoint", "trigger_max_context_messages": 3, "retain_recent_turns": pick([1, 2])},
                ),
                ("context.compact", {"summary": "summary", "through_message_id": end}),
                ("context.reset", {}),
                ("context.seed.set", {"content": "seed", "position": pick(["start", "end"])}),
                ("session.message.insert", {"role": pick(["user", "assistant"]), "content": "inserted"}),
                ("provider.update", {"protocol": pick(APIS)}),
                (pick(["tool.register", "tool.register", "tool.unregister"]), {"tool_name": "t"}),
            ]
        )
        await self.attempt(command, **payload)
        return end

    async def attempt(self, command, **payload):
        try:
            return await self.session.call(command, **payload)
        except Refused as refusal:
            assert refusal.payload["code"] in ("not_found", "conflict"), refusal.payload

    async def run(self):
        pick, session = self.chance.choice, self.session
        options = {"wait": False, "limits": {"max_steps": 3}, "from_message_id": pick([None, None, await self.edit()])}
        if self.chance.random() < 0.25:
            accepted = await self.attempt("session.retry", **options)
        else:
            accepted = await self.attempt("session.send", message="asked", images=pick([[], [IMAGE]]), **options)
        while accepted:
            event = await session.client.next_frame(lambda frame: frame.get("run_id") == accepted["run_id"])
            if event["event_type"] in ("run.completed", "run.failed", "run.cancelled"):
                self.runs += 1
                return
            if event["payload"].get("delta") == "partial":
                await self.edit()
                await session.call("run.cancel")
            elif event["event_type"] == "tool.call.request":
                await self.edit()
                answer = {
                    "call_id": event["payload"]["call_id"],
                    "result": pick(["", "result"]),
                    "images": pick([[], [IMAGE]]),
                }
                await session.call(*pick([("tool.execute.result",)] * 4 + [("run.cancel",)]), **answer)


@pytest.mark.edits_history
@pytest.mark.parametrize("seed", range(8))
async def test_random_runs_and_edits_never_give_a_request_that_is_refused(session, model, seed):
    await session.use(model, APIS[seed % len(APIS)], supports_image=True)
    await session.register("t")
    fuzzer = Fuzzer(session, model, seed)
    for _ in range(25):
        await fuzzer.run()
    assert model.violations == []
    assert len(model.requests) >= fuzzer.runs >= 10
    reports = [event["payload"]["report"] for event in session.events("tool_chain.diagnosed")]
    assert not any(
        each["dropped_incomplete_tool_call_ids"] or each["dropped_orphan_tool_result_ids"] for each in reports
    )
    kept_up = await session.call("context.preview", request=True)
    await session.call("session.close")
    assert await session.call("context.preview", request=True) == kept_up


def broken_history(chance):
    """As another program may have left it: results that are missing, orphaned, spread out or share their ids."""
    history = []
    for position in range(1, chance.randint(1, 14)):
        ids = chance.choices(["a", "b", "c:1"], k=chance.randint(1, 3))
        text = {"type": "text", "text": chance.choice(["", " ", "words", "words"])}
        calls = [{"type": "tool_use", "id": each, "name": "t", "input": {}} for each in ids]
        results = [{"type": "tool_result", "tool_use_id": each, "content": "", "is_error": False} for each in ids]
        role, content = chance.choice(
            [
                ("user", [text]),
                ("assistant", [text]),
                ("assistant", []),
                ("assistant", [text, *calls]),
                ("user", results),
                ("user", [*results, text]),
            ]
        )
        message = Message(role, content, f"m{position}", position=position, group=position)
        if message.result_ids and history:
            message.group = history[-1].group
        history.append(message)
    return history


@pytest.mark.parametrize("api", APIS)
def test_the_view_repairs_any_imported_history(api):
    config, repaired = ProviderConfig(protocol=api, base_url="http://127.0.0.1:1", model="m"), 0
    for seed in range(500):
        chance = random.Random(seed)
        history, rules = broken_history(chance), Rules()
        if history and chance.random() < 0.5:
            rules = rules.excluding(Range.between(*[chance.choice(history)] * 2), results_only=chance.random() < 0.5)
        view = VisibleHistory(rules, history).view("", ())
        request = ModelRequest(view.system, view.messages, [ToolSpec("t", "", {"type": "object"})])
        assert check_request(api, orjson.loads(WRITERS[api].writer(config, request, frozenset(), {}).body())) == [], (
            seed
        )
        repaired += view.repaired
    assert repaired > 100


def test_a_view_that_grew_with_its_history_equals_one_made_afresh():
    def described(view):
        return view.report(), [(message.message_id, message.content) for message in view.messages]

    for seed in range(300):
        history = broken_history(random.Random(seed))
        rules = Rules({"mode": "keep_recent_messages", "keep_messages": 4}) if seed % 3 == 0 else Rules()
        growing = VisibleHistory(rules)
        for count, message in enumerate(history, 1):
            growing.append(message)
            assert described(growing.view("", ())) == described(VisibleHistory(rules, history[:count]).view("", ())), (
                seed
            )
