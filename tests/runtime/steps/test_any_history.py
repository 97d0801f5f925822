"""Whatever changes between and after the steps, every past request is rebuilt as the model received it."""

import json
import os
import random

import pytest

from agentkernel_server.testing import Call, Failure, Reply, Search
from tests.harness import APIS, Refused
from tests.providers.sessions import ITEM, PNG, configured_kernel

SEEDS = range(int(os.environ.get("FUZZ_EXAMPLES", "200")) // 50)
MODELS = ["scripted", "claude-sonnet-5-6", "gpt-6-luna", "picky", "blind"]
TOOLS = ["a", "b", "odd name"]


class Application:
    def __init__(self, seed, model, kernel, connect):
        self.random, self.model, self.kernel, self.connect = random.Random(seed), model, kernel, connect
        self.pick = self.random.choice
        self.runs = []
        self.api = APIS[seed % len(APIS)]

    async def open(self):
        self.client = await self.connect(self.kernel)
        self.session = self.client.session("s")

    def word(self):
        return f"wörd {self.random.randrange(5)}"

    def reply(self, request):
        chance, thinking = self.random.random(), self.pick(["", "Hm."])
        if request.model == "picky" and b'"temperature"' in request.raw:
            return Failure(400, "temperature is not supported")
        if request.model == "blind" and PNG.encode() in request.raw:
            return Failure(400, "Could not process image")
        if chance < 0.12:
            return Failure(self.pick([503, 401]))
        if chance < 0.17 and request.api == "claude":
            return Reply("Looking.", searches=[Search("nails", "https://example.com/")], stop_reason="pause_turn")
        if chance < 0.55 and (
            tools := [each for each in request.tools if not each.startswith(("agent_", "context_", "history_"))]
        ):
            return Reply(thinking=thinking, calls=[Call(self.pick(tools), {"item": self.word()})])
        if chance < 0.62 and "agent_handoff" in request.tools:
            return Reply(calls=[Call("agent_handoff", {"agent": "second"})])
        return Reply(json.dumps({"item": self.word()}), thinking=thinking)

    def provider(self):
        settings = {
            "protocol": self.pick([self.api, self.api, *APIS]),
            "model": self.pick(MODELS),
            "temperature": self.pick([0.2, 1]),
            "thinking": self.pick([False, "high"]),
            "max_tokens": self.pick([3000, 5000]),
            "fallbacks": self.pick([[], ["spare"]]),
            "tools_mode": self.pick(["standard"] * 5 + ["text_match"]),
            "extra_body": self.pick([{}, {"temperature": None}]),
        }
        return dict(self.random.sample(sorted(settings.items()), 3))

    async def edit(self):
        session, client, pick, word = self.session, self.client, self.pick, self.word
        message_id = pick([each["message_id"] for each in await session.messages()] or ["none"])
        tool = {"tool_name": pick(TOOLS), "description": word(), "schema": ITEM}
        agent = {"system_prompt": word(), "provider": self.provider(), "handoffs": ["second"]}
        target, command, payload = pick(
            [
                (session, "provider.update", self.provider()),
                (session, "system_prompt.set", {"system_prompt": word()}),
                (client, "system_prompt.set", {"system_prompt": word()}),
                (client, "agent.put", {"name": pick(["first", "second"]), **agent}),
                (session, "session.update", {"agent": pick(["first", "first", ""])}),
                (session, "session.update", {"reset": [pick(["system_prompt", "provider"])]}),
                (
                    session,
                    "session.update",
                    {"toolsets": pick([[], ["context"]]), "shared_tools": pick([["a"], ["*"]])},
                ),
                (session, "tool.register", tool | {"max_result_tokens": pick([None, 150])}),
                (client, "tool.register", tool),
                (session, "tool.unregister", {"tool_name": pick(TOOLS)}),
                (session, "context.seed.set", {"content": word(), "position": "end"}),
                (session, "context.seed.add", {"content": word(), "kind": "user_preference"}),
                (session, "context.seed.clear", {}),
                (session, "context.exclude", {"start_message_id": message_id, "results_only": pick([True, False])}),
                (session, "context.compact", {"summary": word(), "through_message_id": message_id}),
                (session, "context.trim.set", {"mode": "keep_recent_messages", "keep_messages": pick([2, 5])}),
                (
                    session,
                    "context.trim.set",
                    {"mode": "checkpoint", "trigger_max_context_messages": 4, "retain_recent_turns": 2},
                ),
                (session, "context.reset", {}),
                (session, "context.revert", {"version": self.random.randrange(6)}),
                (session, "session.message.insert", {"role": pick(["user", "assistant"]), "content": word()}),
            ]
        )
        try:
            await target.call(command, **payload)
        except Refused as refusal:
            assert refusal.payload["code"] == "not_found", refusal

    async def run(self):
        options = [
            {},
            {},
            {"images": [PNG]},
            {"output_schema": ITEM},
            {"tool_choice": "none"},
            {"provider": self.provider()},
        ]
        if tools := (await self.session.call("tool.list"))["tools"]:
            options.append({"tool_choice": {"name": self.pick(tools)["name"]}})
        self.runs.append(run_id := await self.session.begin(self.word(), limits={"max_steps": 4}, **self.pick(options)))

        def is_due(frame):
            is_end = frame.get("event_type") in ("run.completed", "run.failed")
            return frame.get("run_id") == run_id and (
                is_end or frame["event_type"] in ("tool.call.request", "tool.call.observed")
            )

        while (event := await self.client.next_frame(is_due))["event_type"].startswith("tool."):
            if event["payload"]["tool_name"] in TOOLS:
                await self.edit()
                await self.client.call(
                    "tool.execute.result", call_id=event["payload"]["call_id"], result=self.word() * self.pick([1, 500])
                )


@pytest.mark.edits_history
@pytest.mark.parametrize("seed", SEEDS)
async def test_every_rebuilt_request_is_the_one_that_was_sent(new_kernel, connect, model, tmp_path, seed):
    config = f"""
        base_url = "{model.url}"
        protocol = "{APIS[seed % len(APIS)]}"
        model = "scripted"
        [profiles.spare]
        base_url = "{model.url}"
        protocol = "{APIS[(seed + 1) % len(APIS)]}"
        model = "spare"
    """
    kernel = await configured_kernel(new_kernel, tmp_path / "kernel", config)
    application = Application(seed, model, kernel, connect)
    model.respond_with(application.reply)
    await application.open()
    for turn in range(24):
        for _ in range(3):
            await application.edit()
        await application.run()
        if turn in (11, 23):
            await kernel.crash_and_restart()
            await application.open()

    rebuilt = []
    for run_id in application.runs:
        for each in (await application.client.call("run.steps", run_id=run_id))["steps"]:
            query = {"run_id": run_id, "step": each["step"], "attempt": each["attempt"], "request": True}
            rebuilt.append(await application.client.call("context.preview", **query))
    assert len(rebuilt) == len(model.requests) >= 24
    for past, request in zip(rebuilt, model.requests, strict=True):
        assert (past["request"], past["exact"]) == (request.body, True)
