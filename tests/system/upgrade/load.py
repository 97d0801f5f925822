"""An application that keeps a cluster busy with commands that every release has, and counts what went wrong."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter

from agentkernel_server.testing import Call, Reply
from tests.harness import eventually
from tests.system.durability.backend import Backend
from tests.system.durability.checks import check_stream, pages

TOOLS = {"charge": {"ack": True}, "pay": {"ack": True, "approval": "blocking"}}
_USERS = 6


class Balancer:
    """Gives the address of one node, or of the next node while that one is out of service."""

    def __init__(self, nodes, first, out_of_service):
        self._nodes, self._out_of_service = nodes[first:] + nodes[:first], out_of_service

    @property
    def url(self):
        return next(node for node in self._nodes if node not in self._out_of_service).url


def is_approved(text):
    return not text.endswith(("3", "7"))


class Load:
    """Users send through any node, so their sessions move between old and new nodes. Each node has an executor."""

    def __init__(self, cluster, model):
        self.out_of_service = set()
        self._cluster, self._model = cluster, model
        self._chance = random.Random(1)
        self._runs = {f"user{number}": {} for number in range(_USERS)}
        self._summaries = {}
        self._effects = Counter()
        self._tasks = []
        self._is_ending = False

    @contextlib.asynccontextmanager
    async def running(self):
        self._model.respond_with(self._reply)
        nodes = self._cluster.nodes
        balancers = [Balancer(nodes, first, self.out_of_service) for first in range(len(nodes))]
        async with contextlib.AsyncExitStack() as stack:
            self._reader = await stack.enter_async_context(Backend(balancers[1]))
            self._backends = [
                await stack.enter_async_context(Backend(each, TOOLS, self._run_tool)) for each in balancers
            ]
            for backend in self._backends:
                await backend.call("tool.list")
            for name in self._runs:
                await (await self._reader.follow(name)).use(self._model, api_key=name, extra_body={"user": name})
            self._tasks = [asyncio.create_task(work) for work in (self._approve(), *map(self._talk, self._runs))]
            stack.callback(lambda: [task.cancel() for task in self._tasks])
            yield self

    async def progress(self, turns=4):
        """Waits until every user has sent that many more messages."""
        goals = {name: len(runs) + turns for name, runs in self._runs.items()}

        def is_reached():
            for task in self._tasks:
                assert not task.done(), task.result()
            return all(len(self._runs[name]) >= goal for name, goal in goals.items())

        await eventually(is_reached, 180)

    async def rebalance(self):
        """Reconnects each backend, so that a node that has come back has clients again."""
        for backend in self._backends:
            await backend._client.drop()

    async def finish_and_check(self):
        self._is_ending = True
        await asyncio.gather(*self._tasks[1:])
        texts = [text for runs in self._runs.values() for text in runs]
        wanted = [("charge", text) for text in texts] + [("pay", text) for text in texts if is_approved(text)]
        assert self._effects == Counter(wanted)
        for name, runs in self._runs.items():
            await self._check_session(self._reader.session(name), runs)
        assert self._reader.conflicts == 0
        print(f"{len(texts)} runs, {self._effects.total()} tool effects")

    async def _check_session(self, session, runs):
        history = await pages(session, "session.messages", "messages", "after_message_id", "message_id", limit=200)
        said = [each["text"] for each in history if each["kind"] == "normal" and each["text"]]
        assert said == [each for text in runs for each in (text, f"Done with {text}")]
        finished = await pages(session, "run.list", "runs", "cursor", None, limit=1000)
        assert [(run["run_id"], run["status"]) for run in finished] == [(each, "completed") for each in runs.values()]
        log = await pages(session, "events.pull", "events", "since_seq", "event_seq", limit=5000)
        seen = self._reader.seen[session.id]
        await self._reader.until(lambda: seen[-1]["event_seq"] >= log[-1]["event_seq"])
        check_stream(seen, log)

    def _reply(self, request):
        """A failed assertion here is one of the model's `violations`."""
        texts = [turn.text for turn in request.turns if turn.role == "user"]
        name = texts[-1].partition("-")[0]
        assert (request.headers["authorization"], request.body["user"]) == (f"Bearer {name}", name)
        if through := self._summaries.get(name):
            assert request.system.endswith(f"Summary through {name}-{through}")
            assert texts[0] == f"{name}-{through + 1}"
        if request.turns[-1].role == "tool":
            return Reply(f"Done with {texts[-1]}", delay=0.02)
        return Reply(calls=[Call(tool, {"for": texts[-1]}) for tool in TOOLS])

    async def _run_tool(self, call):
        self._effects[call["tool_name"], call["input"]["for"]] += 1
        await asyncio.sleep(self._chance.uniform(0, 0.2))  # So that calls are often claimed when a node leaves.
        return "done"

    def _any_backend(self):
        return self._chance.choice(self._backends)

    async def _talk(self, name):
        numbers = itertools.count(1)
        while not self._is_ending:
            session = self._any_backend().session(name)
            for number in itertools.islice(numbers, self._chance.choice([1, 2])):
                text = f"{name}-{number}"
                run_id = self._runs[name][text] = await session.begin(text, if_busy="queue", idempotency_key=text)
            await session.end_of(run_id)
            if self._chance.random() < 0.3:
                session = self._any_backend().session(name)
                history = await pages(session, "session.messages", "messages", "after_message_id", "message_id")
                through = {"through_message_id": history[-1]["message_id"]}
                await session.call("context.compact", summary=f"Summary through {text}", **through)
                self._summaries[name] = number

    async def _approve(self):
        while True:
            for approval in (await self._any_backend().call("approval.list", status="committed"))["approvals"]:
                if approval["tool_name"] == "pay":
                    decision = {
                        "approval_id": approval["approval_id"],
                        "approve": is_approved(approval["input"]["for"]),
                    }
                    await self._any_backend().call("approval.decide", **decision)
            await asyncio.sleep(0.1)
