"""Plays one scenario: a method for each kind of step."""

import asyncio
import contextlib
import itertools
import json
import socket
import uuid
from collections import defaultdict
from pathlib import Path

from agentkernel_server.testing import Call, Failure, FakeModel, Gate, Reply, Search
from protocol.conformance.deployment import MAX_FRAME_BYTES
from protocol.conformance.driver import Driver
from protocol.conformance.matching import filled, matches
from protocol.conformance.proxy import Proxy
from tests.harness import Client, Refused

SCENARIOS = {path.stem: path for path in sorted((Path(__file__).parent / "scenarios").glob("*.json"))}


async def run_scenario(name, command, deployment, step_timeout=60):
    """Raises `AssertionError`, with the step and what was seen, unless the driver conforms."""
    scenario = json.loads(SCENARIOS[name].read_text(encoding="utf-8"))
    await asyncio.to_thread(deployment.start)
    async with contextlib.AsyncExitStack() as stack:
        scenario_run = _ScenarioRun(scenario, command, deployment, stack)
        await scenario_run.set_up()
        for number, step in enumerate([*scenario["steps"], {"end": True}], start=1):
            try:
                async with asyncio.timeout(step_timeout):
                    await getattr(scenario_run, f"step_{next(iter(step))}")(step)
            except (AssertionError, TimeoutError, Refused) as error:
                problem = str(error) or f"The step did not finish within {step_timeout} s."
                raise AssertionError(
                    f"{name}, step {number}: {_brief(step)}\n{problem}\n{scenario_run.trace()}"
                ) from None


def _brief(value):
    return json.dumps(value, ensure_ascii=False)[:400]


class _ScenarioRun:
    def __init__(self, scenario, command, deployment, stack):
        self.scenario = scenario
        self.command = command
        self.deployment = deployment
        self.stack = stack
        self.session = f"conformance-{uuid.uuid4().hex[:12]}"
        self.variables = {"$session": self.session, "$page": "word " * 400, "$oversize": "x" * (MAX_FRAME_BYTES + 1)}
        self.replies = list(scenario.get("model", ()))
        self.gates = defaultdict(Gate)
        self.drivers = {}
        self.ids = itertools.count(1)

    async def set_up(self):
        self.model = await self.stack.enter_async_context(FakeModel())
        self.model.respond_with(self.reply)
        self.proxy = await self.stack.enter_async_context(Proxy(self.deployment, self.variables))
        # The port is bound but not listening, so connections fail and no other process can take it.
        unused = self.stack.enter_context(socket.socket())
        unused.bind(("127.0.0.1", 0))
        self.variables |= {"$url": self.proxy.url, "$nowhere": f"ws://127.0.0.1:{unused.getsockname()[1]}/ws"}
        self.variables["$model"] = self.model.url
        provider = {"protocol": self.scenario.get("api", "ollama"), "base_url": self.model.url, "model": "scripted"}
        await self.ask_kernel("provider.update", provider | {"context_window_tokens": 32000})
        self.stack.push_async_callback(self.close_session)

    async def close_session(self):
        with contextlib.suppress(OSError):
            await self.ask_kernel("session.close", {})

    def reply(self, request):
        last = request.turns[-1].text
        possible = (each for each in self.replies if each.get("offered") in (None, *request.tools))
        possible = (each for each in possible if each.get("field") in (None, *request.body))
        reply = next((each for each in possible if each.get("after", last) == last), None)
        assert reply is not None, f"The scenario has no reply left for {last[:200]!r}."
        if not reply.get("repeat"):
            self.replies.remove(reply)
        if "status" in reply:
            return Failure(reply["status"], reply.get("message", ""))
        return Reply(
            [self.gates[each["gate"]] if isinstance(each, dict) else each for each in reply.get("text", ())],
            calls=[Call(**call) for call in reply.get("calls", ())],
            searches=[Search(**search) for search in reply.get("searches", ())],
            refusal=reply.get("refusal", ""),
            cut=reply.get("cut", False),
        )

    async def ask_kernel(self, command, payload):
        client = await Client.connect(self.deployment.url)
        try:
            return await client.call(command, self.session, **payload)
        finally:
            await client.close()

    async def driver(self, step):
        name = step.get("on", "a")
        if name not in self.drivers:
            self.drivers[name] = await self.stack.enter_async_context(Driver(self.command))
        return self.drivers[name]

    def expect(self, pattern, value):
        assert matches(pattern, value, self.variables), f"Expected {_brief(pattern)}\nbut got  {_brief(value)}"

    def trace(self):
        records = {f"driver {name}": driver.lines.items for name, driver in self.drivers.items()}
        records |= {"the wire": self.proxy.frames.items, "the model's violations": self.model.violations}
        return "\n".join(
            f"The last of {name}:\n" + "\n".join(f"  {_brief(_summary(item))}" for item in items[-12:])
            for name, items in records.items()
            if items
        )

    async def step_do(self, step):
        order = {key: value for key, value in step.items() if key not in ("on", "expect")}
        order.setdefault("id", f"order-{next(self.ids)}")
        (await self.driver(step)).send(filled(order, self.variables))
        if "id" not in step:
            await self.step_answer(step | {"answer": order["id"]})

    async def step_answer(self, step):
        line = await (await self.driver(step)).lines.take({"saw": "answer", "id": step["answer"]}, self.variables)
        pattern = step.get("expect", {})
        assert "error" in pattern or "error" not in line, f"The order failed: {_brief(line)}"
        self.expect(pattern, line)

    async def step_see(self, step):
        pattern = {key: value for key, value in step.items() if key not in ("see", "on")}
        await (await self.driver(step)).lines.take({"saw": step["see"]} | pattern, self.variables)

    async def step_calls(self, step):
        calls = [line for each in self.drivers.values() for line in each.lines.items if line.get("saw") == "call"]
        assert len(calls) == step["calls"], f"Handlers ran {len(calls)} times, and should have run {step['calls']}."

    async def step_warned(self, step):
        lines = (await self.driver(step)).lines.items
        times = sum(line.get("saw") == "warning" and step["warned"] in line["message"] for line in lines)
        assert times == step["times"], f"The SDK reported the warning {times} times, and not {step['times']}."

    async def step_kernel(self, step):
        payload = filled(step.get("payload", {}), self.variables)
        answer = await self.ask_kernel(step["kernel"], payload)
        while not matches(step.get("until", {}), answer, self.variables):
            await asyncio.sleep(0.02)
            answer = await self.ask_kernel(step["kernel"], payload)
        self.expect(step.get("expect", {}), answer)

    async def step_process(self, step):
        await asyncio.to_thread({"kill": self.deployment.kill, "start": self.deployment.start}[step["process"]])

    async def step_fault(self, step):
        self.proxy.faults.append((step["fault"], step["frame"]))

    async def step_release(self, _step):
        self.proxy.released.set()

    async def step_wire(self, step):
        await self.proxy.frames.take(step["wire"], self.variables)

    async def step_open(self, step):
        self.gates[step["open"]].open()

    async def step_model_saw(self, step):
        request = self.model.requests[-1]
        self.expect(step["model_saw"], {"model": request.model, "text": request.text, "last": request.turns[-1].text})
        if "not" in step:
            assert step["not"] not in request.text, f"The model still saw {step['not']!r}."

    async def step_end(self, _step):
        """Checks the rules that apply to every scenario."""
        for name, driver in self.drivers.items():
            await self.step_do({"do": "close", "on": name})
            streams = defaultdict(list)
            for line in driver.lines.items:
                if line.get("saw") == "event":
                    streams[line["id"]].append(line["seq"])
            for seqs in streams.values():
                assert seqs == sorted(set(seqs)), f"A stream repeated or reordered its events: {seqs}"
        await self.step_calls({"calls": self.scenario.get("calls", 0)})
        assert not self.proxy.faults, f"No frame set off these faults: {_brief(self.proxy.faults)}"
        assert not self.model.violations, "The model got a request that it did not expect."


def _summary(item):
    if isinstance(item, dict) and "from" in item:
        return {key: item[key] for key in ("from", "command", "answers", "event_type", "payload") if key in item}
    return item
