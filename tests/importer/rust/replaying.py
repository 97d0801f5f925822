"""Sends the Rust server's transcript to a kernel.

A record has a `name`, the `frame` that was sent, its `response`, the `others` that arrived meanwhile, and the requests
that the `model` got. It does not have what the recording client did between frames, so `Replay` does that by name.
"""

import asyncio
import contextlib
import json
import re
from dataclasses import replace

from agentkernel_server.providers.request.identifiers import wire_name
from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.importer.rust.comparing import ID, Comparer, kind

RECORDED_URL, OTHER_RECORDED_URL = "http://127.0.0.1:21500", "http://127.0.0.1:21510"
FLAGS = (
    "--protocol",
    "openai",
    "--model",
    "mock",
    "--api-key",
    "fake-key",
    "--system-prompt",
    "你是一个有帮助的 AI 助手。",
)
BARRIER = "barrier"
NO_USAGE = {"input_tokens": 0, "output_tokens": 0}

# All other frames went over the main connection.
CONNECTION_OF = {
    **dict.fromkeys(("other registers", "registrar saw", "passive saw"), "registrar"),
    **dict.fromkeys(("reg m2", "subscribe", "subscriber saw"), "subscriber"),
    "reg m3": "leaver",
    "reg m4": "dropped",
}
# What the executor sent, where the recorded `tool.call.result` does not show it. `None`: it did not answer.
ANSWERS = {
    "result obj": {"result": {"a": 1}},
    "result noresult": {},
    "result null": {"result": None},
    "tool timeout": None,
    "pending": None,
    "resub pending": None,
}


def replies(record):
    """The model's side of a record: the recorded deltas and failures, and the calls that its message asks for."""
    message = record["frame"].get("payload", {}).get("message", "")
    calls = [Call(wire_name(name), json.loads(given)) for name, given in re.findall(r"CALL (\S+) ([^;]+)", message)]
    script = []
    for event in record["others"]:
        payload = event["payload"] or {}
        if kind(event) == "tool_chain.diagnosed":
            script.append(reply([], calls=calls if not script or "LOOP" in message else []))
        elif kind(event) == "model.delta":
            script = script or [reply([])]
            getattr(script[-1], payload["event_type"]).append(payload["delta"])
        elif status := re.search(r"API error \((\d+)\)", payload.get("error", "")):
            script.insert(-1, Failure(int(status[1]), "mock failure"))
            if kind(event) == "run.failed":
                script.pop()
    if record["name"] == "empty reply":
        script *= 4  # The kernel retries it three times.
    elif message == "SLOW":
        script[-1].text.append(Gate())
    elif "LOOP" in message:
        script.append(script[-1])
    for event in record["others"]:
        if kind(event) == "run.completed" and script:
            script[-1] = replace(script[-1], **{name: event["payload"][name] for name in NO_USAGE})
    return script


def reply(text, **fields):
    return Reply(text, thinking=[], **NO_USAGE, **fields)


def answer_in(record):
    """The payload of the `tool.execute.result` that the recording client sent for each call."""
    results = (each["payload"] for each in record["others"] if kind(each) == "tool.call.result")
    recorded = next(({"result": each["result"], "is_error": each["is_error"]} for each in results), None)
    return ANSWERS.get(record["name"], recorded)


class Replay:
    def __init__(self, text, connect, model, other_model):
        text = text.replace(RECORDED_URL, model.url).replace(OTHER_RECORDED_URL, other_model.url)
        self._records = [json.loads(line) for line in text.splitlines()]
        self._comparer = Comparer({kind(frame) for record in self._records for frame in record["others"]})
        self._connect = connect
        self._clients = {}
        self._frames_read = {}
        self._executors = []
        self._script = []
        self._answer = None
        self._slow_reply = None
        for each in (model, other_model):
            each.respond_with(
                lambda request: self._script.pop(0) if self._script else "The recorded model was not asked."
            )

    async def differences(self):
        """Returns each difference with the name of its record."""
        found = []
        try:
            for record in self._records:
                theirs = {"response": record["response"], "events": record["others"]}
                ours = await self._play(record)
                found += [(record["name"], each) for each in self._comparer.differences("", theirs, ours)]
        finally:
            for task in self._executors:
                task.cancel()
        return found

    async def _client(self, name):
        if name not in self._clients:
            self._clients[name] = await self._connect()
            self._executors.append(asyncio.create_task(self._execute(self._clients[name])))
        return self._clients[name]

    async def _execute(self, client):
        """Any connection that is asked to run a call answers it. With no request id, the answer gets no response."""
        with contextlib.suppress(ConnectionError):
            while True:
                call = (await client.event("tool.call.request"))["payload"]
                if self._answer is not None:
                    payload = self._answer | {"call_id": call["call_id"]}
                    await client.raw({"command": "tool.execute.result", "payload": payload})

    async def _play(self, record):
        client = await self._client(CONNECTION_OF.get(record["name"], "main"))
        command = record["frame"]["command"]
        self._answer = answer_in(record)
        await self._prepare(record)
        self._script[:] = replies(record)
        response = None
        if command == "(hello)":
            response = {"type": "response", "request_id": "hello", "success": True, "payload": client.hello}
        elif command != "(observer)":
            response = await self._send(record, client)
        # This command waits for all earlier ones, so their frames have arrived when it is answered.
        await client.raw({"command": "runtime.sessions", "request_id": BARRIER})
        barrier = await client.response(BARRIER)
        others = [each for each in self._unread(client) if each is not response and each is not barrier]
        self._frames_read[client] = len(client.frames)
        return {"response": response, "events": others}

    async def _prepare(self, record):
        name, session_id = record["name"], record["frame"].get("session_id")
        if name.startswith("during run: "):
            self._slow_reply = Gate()
            self._script[:] = [reply(["w0 ", self._slow_reply])]
            session = (await self._client("sender")).session(session_id)
            await session.begin("SLOW")
            await session.event("model.delta")
        elif name == "send":
            for earlier in self._records:
                if earlier["name"].startswith("unknown session: "):
                    await self._clients["main"].call("session.delete", earlier["frame"]["session_id"], permanent=True)
            self._frames_read[self._clients["main"]] = len(self._clients["main"].frames)
        elif name == "registrar gone":
            await self._clients["leaver"].close()
        elif name == "resub pending":
            self._script[:] = [reply([], calls=[Call("w", {"x": "1"})])]
            client = self._clients["dropped"]
            await client.session(session_id).begin('CALL w {"x":"1"}')
            request = await self._wait_for(client, "tool.call.request")
            next_frame = self._records[self._records.index(record) + 1]["frame"]
            self._comparer.ids[next_frame["payload"]["call_id"]] = request["payload"]["call_id"]
            await client.close()

    async def _send(self, record, client):
        """Returns the response, once the frame has had its whole effect."""
        name, frame = record["name"], record["frame"]
        text = frame.get("raw") or json.dumps(frame)
        await client.raw(ID.sub(lambda found: self._comparer.ids.get(found[0], found[0]), text))
        if name == "pending":
            await self._wait_for(client, "tool.call.request")
            return None
        if name == "cancel stream":
            run_id = (await self._wait_for(client, "model.delta"))["run_id"]
            request_id = next(each["request_id"] for each in record["others"] if kind(each) == "response")
            await client.raw({"command": "run.cancel", "request_id": request_id, "payload": {"run_id": run_id}})
        elif name == "result after reconnect":
            await self._wait_for(client, "run.completed")
        elif name == "during run: session.archive":
            await self._wait_for(client, "response", frame["request_id"])
            self._slow_reply.open()
            await self._clients["sender"].event("run.completed", frame["session_id"])
        return await self._wait_for(client, "response", frame.get("request_id"))

    async def _wait_for(self, client, wanted, request_id=None):
        def find():
            frames = (each for each in self._unread(client) if kind(each) == wanted)
            return next((each for each in frames if request_id in (None, each.get("request_id"))), None)

        return await client.until(find)

    def _unread(self, client):
        return client.frames[self._frames_read.get(client, 0) :]
