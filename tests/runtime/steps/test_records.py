"""`run.steps`, a fork at a step, and what a record costs and leaves behind."""

import contextlib
import sqlite3

import pytest

from agentkernel_server.testing import Call, Failure, Gate, Raw, Reply
from tests.harness import APIS, eventually
from tests.providers import streams
from tests.providers.sessions import configured_kernel
from tests.store.folders import files_with

pytestmark = pytest.mark.edits_history


async def steps_of(client, run_id):
    return (await client.call("run.steps", run_id=run_id))["steps"]


def outline(steps):
    return [(each["step"], each["attempt"], each["outcome"]) for each in steps]


async def test_every_attempt_is_listed_with_its_outcome_and_usage(session, model):
    await session.register("ping")
    model.script(
        Failure(503, "Busy", headers={"x-request-id": "req-1"}),
        Reply(calls=[Call("ping")], input_tokens=7, output_tokens=2),
        Failure(400, "No"),
    )
    run_id = await session.begin("Go")
    await session.answer()
    await session.end_of(run_id)

    steps = await steps_of(session.client, run_id)
    assert outline(steps) == [(1, 1, "failed"), (1, 2, "completed"), (2, 1, "failed")]
    assert (steps[0]["request_id"], "Busy" in steps[0]["error"], steps[2]["code"]) == ("req-1", True, "provider_error")
    assert [(each["model"], each["usage"]["input_tokens"]) for each in steps] == [
        ("scripted", 0),
        ("scripted", 7),
        ("scripted", 0),
    ]
    assert [each["first_token_ms"] is None for each in steps] == [True, False, True]
    assert (await session.client.call("run.steps", run_id=run_id, offset=2))["steps"] == steps[2:]


@pytest.mark.parametrize(
    ("api", "body"),
    [
        (
            "openai",
            streams.sse(
                {"id": "", "model": "", "choices": []},
                {"id": "r1", "model": "m-0613", **streams.chunk("stop", content="Hi")},
            ),
        ),
        (
            "claude",
            streams.sse({"type": "message_start", "message": {"id": "r1", "model": "m-0613"}})
            + streams.claude(*streams.text_block(0, "Hi")),
        ),
        (
            "openai_responses",
            streams.responses(
                {"type": "response.created", "response": {"id": "r1", "model": "m-0613"}},
                {"type": "response.output_text.delta", "delta": "Hi"},
            ),
        ),
        ("ollama", streams.lines({"model": "m-0613", "message": {"content": "Hi"}, "done": True})),
    ],
    ids=APIS,
)
async def test_the_providers_own_ids_are_kept(session, model, api, body):
    await session.use(model, api)
    model.script(Raw(body, headers={"request-id": "q1"}))
    (step,) = await steps_of(session.client, (await session.send("Go"))["run_id"])
    assert [step[name] for name in ("request_id", "response_model", "response_id")] == [
        "q1",
        "m-0613",
        None if api == "ollama" else "r1",
    ]


async def test_an_attempt_that_is_running_crashed_or_cancelled_is_on_record(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    model.respond_with(lambda request: Reply(["Half", Gate()]))
    session = (await connect(kernel)).session()
    run_id = await session.begin("Go")
    await session.event("model.delta")
    assert outline(await steps_of(session.client, run_id)) == [(1, 1, "running")]
    for count in (2, 3):
        await kernel.crash_and_restart()
        client = await connect(kernel)
        await client.call("run.get", run_id=run_id)
        await eventually(lambda count=count: len(model.requests) == count)
    await client.call("run.cancel", run_id=run_id)

    assert outline(await steps_of(client, run_id)) == [
        (1, 1, "interrupted"),
        (1, 2, "interrupted"),
        (1, 3, "cancelled"),
    ]
    pasts = [await client.call("context.preview", run_id=run_id, step=1, attempt=n, request=True) for n in (1, 2, 3)]
    assert [each["request"] for each in pasts] == [each.body for each in model.requests]
    assert pasts[0]["exact"] and pasts[2]["exact"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"step": 2}, "no step 2"),
        ({"step": 1, "attempt": 2}, "no attempt 2"),
        ({}, "both run_id and step"),
        ({"stepp": 1}, "stepp"),
    ],
)
async def test_a_step_that_does_not_exist_is_refused(session, query, words):
    run_id = (await session.send("Go"))["run_id"]
    assert words in (await session.refused("context.preview", run_id=run_id, **query))["error"]


async def test_a_fork_at_a_step_sends_that_steps_request_again(new_kernel, connect, model):
    client = await connect(await new_kernel(model=model))
    await client.call("agent.put", name="a", system_prompt="Then", provider={"model": "then"}, toolsets=["context"])
    await client.call("tool.register", tool_name="shared", description="Then")
    session = client.session()
    await session.register("own", description="Then")
    await session.call("provider.update", api_key="own-key", temperature=0.3)
    await session.call("context.seed.add", content="Then")
    model.script(Reply(calls=[Call("own")]))
    run_id = await session.begin("Go", agent="a", provider={"max_tokens": 99})
    await session.answer()
    await session.end_of(run_id)
    then = model.requests[-1]

    await client.call("agent.put", name="a", system_prompt="Now", provider={"model": "now", "thinking": True})
    for tool in ("shared", "new"):
        await client.call("tool.register", tool_name=tool, description="Now")
    await session.register("own", description="Now", approval="blocking")
    await session.call("context.seed.clear")
    await session.call("provider.update", temperature=1)
    await session.send("More")
    await client.call("session.fork", run_id=run_id, step=2, new_session_id="fork")

    fork = client.session("fork")
    model.script(Reply(calls=[Call("shared"), Call("own")]))
    await fork.call("session.retry", wait=False)
    assert (await fork.next_call())["tool_name"] == "shared"
    assert (await fork.event("approval.updated"))["payload"]["tool_name"] == "own"
    assert (model.requests[-1].raw, model.requests[-1].headers["authorization"]) == (then.raw, "Bearer own-key")


async def test_a_retry_in_a_fork_has_the_steps_schema_and_forced_tool(session, model):
    await session.register("ping")
    options = {"tool_choice": {"name": "ping"}, "output_schema": {"type": "object"}}
    run_id = await session.begin("Go", **options)
    await session.next_call()
    fork = session.client.session()
    await session.client.call("session.fork", run_id=run_id, step=1, new_session_id=fork.id)
    await fork.call("session.retry", wait=False)
    await fork.next_call()
    assert model.requests[1].raw == model.requests[0].raw
    assert (await session.call("context.preview", run_id=run_id, step=1))["run_options"] == options


@pytest.mark.single_node
async def test_a_step_takes_under_a_kilobyte_and_a_delete_erases_all_of_it(new_kernel, connect, model):
    kernel = await new_kernel(model=model)
    client = await connect(kernel)
    await client.call("agent.put", name="a", system_prompt="A long prompt. " * 1000)
    for number in range(30):
        await client.call("tool.register", tool_name=f"t{number}", description="A long description. " * 50)

    def recorded_bytes():
        with contextlib.closing(sqlite3.connect(kernel.data_dir / "kernel.db")) as database:
            tables = ("steps", "snapshots", "context_versions")
            return sum(database.execute(f"SELECT total(length(body)) FROM {each}").fetchone()[0] for each in tables)

    await client.session().send("Hello", agent="a")
    start = recorded_bytes()
    for _ in range(10):
        await client.session().send("Hello", agent="a")
    assert (recorded_bytes() - start) / 10 < 600

    start, session = recorded_bytes(), client.session()
    await session.call("system_prompt.set", system_prompt="PRIVATE prompt")
    await session.register("own", description="PRIVATE tool")
    await session.call("context.seed.add", content="PRIVATE seed")
    model.script(Failure(503, "PRIVATE error"), "{}")
    await session.send(
        "Hello", provider={"extra_body": {"user": "PRIVATE"}}, output_schema={"description": "PRIVATE schema"}
    )
    await session.call("context.seed.clear")
    await session.call("session.delete", permanent=True)
    assert recorded_bytes() - start < 1000  # The definitions that it shared with others stay.
    await kernel.stop()
    assert files_with(kernel.data_dir, "PRIVATE") == []


@pytest.mark.parametrize("later", ["edited", "deleted"])
async def test_a_fork_has_the_steps_model_and_hand_offs_whatever_became_of_them(
    new_kernel, connect, model, tmp_path, later
):
    config = f'profile = "main"\n[profiles.main]\nbase_url = "{model.url}"\n'

    def configure(settings):
        for path in (tmp_path / "kernel").rglob("config.toml"):
            path.write_text(config + settings)

    kernel = await configured_kernel(new_kernel, tmp_path / "kernel", config + 'model = "old"\ntemperature = 0.3')
    client = await connect(kernel)
    await client.call("agent.put", name="a", handoffs=["b"], toolsets=["agents"])
    await client.call("agent.put", name="b", description="Then")
    run_id = (await client.session().send("Go", agent="a"))["run_id"]
    await client.call("agent.put", name="b", description="Now")
    if later == "deleted":
        await client.call("agent.delete", name="a")
    configure('model = "new"\nmax_tokens = 9')
    await kernel.crash_and_restart()

    client = await connect(kernel)
    await client.call("session.fork", run_id=run_id, step=1, new_session_id="fork")
    await client.call("session.retry", "fork")
    assert model.requests[1].raw == model.requests[0].raw
