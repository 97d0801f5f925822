"""The kernel's answers match its OpenAPI document. FUZZ_EXAMPLES asks for that many random examples of each request."""

import asyncio
import collections
import json
import os
import sys
from pathlib import Path

import httpx
import jsonschema_rs
import pytest

from agentkernel_protocol.commands import COMMANDS, CONNECTION_COMMANDS
from agentkernel_server.testing import Call, FakeModel, Reply
from codegen import ROOT
from tests.gateway.access.guard import bearer, new_token
from tests.harness import agentkernel, clean_environment
from tests.harness.monitoring import get

pytestmark = [pytest.mark.slow, pytest.mark.single_node]

EVENTS = "/v1/sessions/{id}/events"
PATHS = {f"/v1/commands/{name}": command for name, command in COMMANDS.items() if name not in CONNECTION_COMMANDS}


@pytest.fixture
async def model():
    """Generated settings may break a provider's rules, so this model's violations are not checked."""
    async with FakeModel() as model:
        model.respond_with(lambda request: "Done.")
        yield model


async def real_ids(client, model, command):
    """Creates a session for one command to work on, and returns the ids in it by the name of their field."""
    session = client.session(command.name)
    ids = {"session_id": session.id, "source_session_id": session.id, "agent": "helper", "tool_name": "ask"}
    await session.register("ask", external=True, **({"approval": "blocking"} if command.scope == "approval" else {}))
    if command.scope in ("call", "approval"):
        model.script(Reply(calls=[Call("ask")]))
        await session.begin("Ask")
        event = await session.event("tool.call.detached" if command.scope == "call" else "approval.updated")
        return ids | {f"{command.scope}_id": event["payload"][f"{command.scope}_id"]}
    ids["run_id"] = (await session.send("Hello"))["run_id"]
    ids["seed_id"] = (await session.call("context.seed.add", content="A fact."))["seed"]["seed_id"]
    question, answer = (message["message_id"] for message in await session.messages())
    ids |= dict.fromkeys(("message_id", "start_message_id"), question)
    return ids | dict.fromkeys(("from_message_id", "end_message_id", "through_message_id"), answer)


async def test_generated_requests_get_documented_answers_and_no_internal_error(new_kernel, connect, model, tmp_path):
    kernel = await new_kernel(model=model)
    token = new_token(kernel, "fuzzed", "client")
    client = await connect(kernel, **bearer(token))
    assert (await client.refused("provider.update", "s", base_url=model.url))["code"] == "forbidden"
    await client.call("agent.put", name="helper")
    ids = {path: await real_ids(client, model, command) for path, command in PATHS.items()}
    setup, answers = tmp_path / "setup.json", tmp_path / "answers.txt"
    setup.write_text(json.dumps({"ids": ids, "model_url": model.url, "answers_path": str(answers)}))

    # In its own process, because schemathesis patches Hypothesis, which other tests use.
    examples = os.environ.get("FUZZ_EXAMPLES")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "--config-file", Path(__file__).with_name("schemathesis.toml")),
        *("run", f"{kernel.http_url}/v1/openapi.json", "--header", f"Authorization: Bearer {token}"),
        *(("--phases", "coverage,fuzzing") if examples else ("--phases", "fuzzing", "--seed", "1")),
        *("--max-examples", examples or "5"),
        cwd=tmp_path,
        env=clean_environment(OPENAPI_TEST_SETUP=str(setup), PYTHONPATH=str(ROOT), no_proxy="127.0.0.1"),
    )
    try:
        assert await process.wait() == 0, "see the output of schemathesis"
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()

    seen = [tuple(line.split()) for line in answers.read_text().splitlines()]
    succeeded = {path for path, status, _ in seen if status == "200"}
    print(f"{len(seen)} answers, by status: {collections.Counter(status for _, status, _ in seen).most_common()}")
    print(f"Never succeeded: {sorted(PATHS.keys() - succeeded)}")
    assert {path for path, _, _ in seen} == {*PATHS, EVENTS}
    assert len(succeeded) > len(PATHS) * 2 / 3
    assert ("/v1/commands/session.send", "200", "text/event-stream") in seen
    runs = (await client.call("run.list", "session.send"))["runs"]
    assert sum(run["status"] == "completed" for run in runs) > 1


async def test_the_frames_of_both_kinds_of_stream_match_the_document(new_kernel, model):
    kernel = await new_kernel(model=model)
    token = new_token(kernel)
    document = (await get(kernel, "/v1/openapi.json")).json()

    def validator_of(operation):
        event = operation["responses"]["200"]["content"]["text/event-stream"]["schema"]
        schema = event["properties"]["data"]["contentSchema"]
        return jsonschema_rs.Draft202012Validator(schema | {"components": document["components"]})

    def frames_in(text):
        return [json.loads(line.removeprefix("data: ")) for line in text.split("\n") if line.startswith("data: ")]

    headers = {"Authorization": f"Bearer {token}", "Accept": "text/event-stream"}
    async with httpx.AsyncClient(base_url=kernel.http_url, headers=headers, trust_env=False, timeout=60) as http:
        send = await http.post("/v1/commands/session.send", json={"session_id": "s", "payload": {"message": "Hi"}})
        async with http.stream("GET", "/v1/sessions/s/events") as stream:
            assert (await agentkernel("token", "revoke", token, *kernel.where)).returncode == 0
            followed = frames_in((await stream.aread()).decode())

    for operation, frames, success in [
        (document["paths"]["/v1/commands/session.send"]["post"], frames_in(send.text), True),
        (document["paths"][EVENTS]["get"], followed, False),
    ]:
        validator = validator_of(operation)
        for frame in frames:
            validator.validate(frame)
        assert frames[-1]["success"] is success
        delta = next(frame for frame in frames if frame.get("event_type") == "model.delta")
        assert not validator.is_valid(delta | {"event_type": "run.completed"})
