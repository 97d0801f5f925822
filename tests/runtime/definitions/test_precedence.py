"""The run's options win over the session's own, those over the agent's, and those over the tenant's."""

import pytest

from agentkernel_server.testing import Call, Failure, FakeModel, Reply
from tests.gateway.access.guard import bearer, files_with, new_token
from tests.providers.sessions import configured_kernel

pytestmark = pytest.mark.edits_history
SECRET = {"AGENTKERNEL_SECRET_KEY": "a long secret, made for this test"}


def sources(settings):
    return {name: (each["value"], each["source"]) for name, each in settings.items()}


async def test_each_setting_comes_from_the_highest_layer_that_has_it(new_kernel, connect, model):
    client = await connect(await new_kernel(model=model))
    for tool in ("read", "write", "pay"):
        await client.call("tool.register", tool_name=tool)
    await client.call(
        "agent.put",
        name="support",
        system_prompt="Agent",
        provider={"model": "of-agent", "temperature": 0.1, "max_tokens": 100},
        shared_tools=["read", "write"],
        toolsets=["context"],
        limits={"max_steps": 7, "max_total_tokens": 9000},
        context={"thresholds": [50], "pause_at": 90},
    )
    session = client.session()
    await session.call("session.update", agent="support", toolsets=[], limits={"max_steps": 5})
    await session.call("system_prompt.set", system_prompt="")
    await session.call("provider.update", temperature=0.2, max_tokens=200)
    await session.call("context.configure", pause_at=0)
    model.script(Reply(calls=[Call("read")]))
    run_id = await session.begin(
        "Go", provider={"max_tokens": 300}, shared_tools=["read"], limits={"max_duration_ms": 10**6}
    )
    call = await session.next_call()
    during = (await session.call("session.info"))["settings"]
    await client.call("tool.execute.result", call_id=call["call_id"], result="ok")
    await session.end_of(run_id)
    await session.send("Again")
    await session.call("session.update", reset=["system_prompt", "provider", "toolsets", "limits", "context"])
    await session.send("Again")

    assert [
        (each.system, each.model, each.body["temperature"], each.body["max_tokens"], len(each.tools))
        for each in model.requests
    ] == [
        *[("", "of-agent", 0.2, 300, 1)] * 2,
        ("", "of-agent", 0.2, 200, 2),
        ("Agent", "of-agent", 0.1, 100, 7),
    ]
    assert sources(during["limits"]) == {
        "max_steps": (5, "session"),
        "max_total_tokens": (9000, "agent"),
        "max_cost_usd": (None, "tenant"),
        "max_duration_ms": (10**6, "run"),
    }
    assert sources(during["context"]) == {
        "thresholds": ([50], "agent"),
        "pause_at": (0, "session"),
        "pause_timeout_ms": (600_000, "tenant"),
        "on_pause": ("wait", "tenant"),
        "keep": (None, "tenant"),
        "instructions": ("", "tenant"),
    }
    provider = {name: during["provider"][name]["source"] for name in ("base_url", "model", "temperature", "max_tokens")}
    assert provider == {"base_url": "tenant", "model": "agent", "temperature": "session", "max_tokens": "run"}
    assert [during[name]["source"] for name in ("system_prompt", "shared_tools", "toolsets")] == [
        "session",
        "run",
        "session",
    ]
    assert (await session.call("session.info"))["settings"]["context"]["pause_at"] == {"value": 90, "source": "agent"}


async def test_an_agents_limit_ends_a_run(client, put, name, model):
    await put(limits={"max_steps": 1}, toolsets=["context"])
    model.script(Reply(calls=[Call("context_status")]))
    assert (await client.session().refused("session.send", message="Go", agent=name))["code"] == "budget_exceeded"


async def test_a_retry_has_the_options_of_its_run(new_kernel, connect, model):
    client = await connect(await new_kernel(model=model))
    await client.call("tool.register", tool_name="pay")
    session = client.session()
    model.script(Failure(400), Failure(400))
    await session.refused("session.send", message="Go", provider={"model": "once"}, shared_tools=[])
    await session.refused("session.retry")
    await session.call("session.retry", provider={"temperature": 1})
    assert [(each.model, each.tools) for each in model.requests] == [("once", []), ("once", []), ("scripted", [])]


async def test_naming_a_profile_drops_the_layers_beneath(new_kernel, connect, model):
    client = await connect(await new_kernel(model=model))
    await client.call("agent.put", name="support", provider={"model": "of-agent", "temperature": 0.1})
    session = client.session()
    await session.send("Hi", agent="support", provider={"profile": "default"})
    await session.call("provider.update", profile="default")
    await session.call("provider.update", max_tokens=50)
    await session.send("Hi")
    assert [(each.model, "temperature" in each.body) for each in model.requests] == [("scripted", False)] * 2


@pytest.mark.parametrize("mover", ["agent", "run", "detaching"])
async def test_no_secret_follows_a_changed_origin(new_kernel, connect, model, mover):
    async with FakeModel(check_prefix=False) as other:
        client = await connect(await new_kernel(model=other))
        await client.call(
            "agent.put", name="a", provider={"base_url": model.url, "extra_body": {"of_agent": "PRIVATE"}}
        )
        session = client.session()
        await session.call("session.update", agent="a")
        await session.call("provider.update", api_key="PRIVATE-key", extra_body={"metadata": {"id": "PRIVATE"}})
        await session.send("Hi")
        if mover == "agent":
            await client.call("agent.put", name="a", provider={"base_url": other.url})
        options = {"run": {"provider": {"base_url": other.url}}, "detaching": {"agent": ""}}
        await session.send("Hi", **options.get(mover, {}))

    (first,), (moved,) = model.requests, other.requests
    assert (first.headers["authorization"], first.body["metadata"]) == ("Bearer PRIVATE-key", {"id": "PRIVATE"})
    assert "PRIVATE" not in f"{moved.headers} {moved.body}"


@pytest.mark.single_node
async def test_no_secret_follows_a_profile_to_a_new_address(new_kernel, connect, model, tmp_path):
    kernel = await configured_kernel(new_kernel, tmp_path / "kernel", f'base_url = "{model.url}"\nmodel = "m"')
    client = await connect(kernel)
    await client.call("agent.put", name="a", provider={"extra_body": {"user": "PRIVATE"}})
    await client.call("session.update", "of-agent", agent="a")
    await client.call("provider.update", "own", extra_body={"user": "PRIVATE"})
    async with FakeModel(check_prefix=False) as other:
        (kernel.data_dir / "config.toml").write_text(f'base_url = "{other.url}"\nmodel = "m"')
        await kernel.crash_and_restart()
        for session in map((await connect(kernel)).session, ("of-agent", "own")):
            await session.send("Hi")
    assert ["user" in each.body for each in other.requests] == [False, False]


@pytest.mark.single_node
@pytest.mark.parametrize("has_key_at_first", [True, False])
async def test_the_secrets_of_agents_runs_and_past_steps_are_encrypted(
    new_kernel, connect, model, tmp_path, has_key_at_first
):
    folder = tmp_path / "kernel"
    kernel = await new_kernel(
        "--comm-log-dir", tmp_path / "frames", model=model, folder=folder, env=SECRET if has_key_at_first else {}
    )
    client = await connect(kernel)
    await client.call("agent.put", name="a", provider={"extra_body": {"user": "PRIVATE-of-agent"}})
    session = client.session()
    await session.register("ask", external=True)
    await session.send("Hi", agent="a")
    model.script(Reply(calls=[Call("ask")]))
    run_id = await session.begin("Go", provider={"api_key": "PRIVATE-of-run", "extra_body": {"user": "PRIVATE-body"}})
    call = (await session.event("tool.call.detached"))["payload"]
    await kernel.stop()

    kernel = await new_kernel(model=model, folder=folder, env=SECRET)
    client = await connect(kernel)
    await client.call("tool.execute.result", call_id=call["call_id"], result="Yes")
    await client.session(session.id).end_of(run_id)
    past = await client.call("context.preview", run_id=run_id, step=1, request=True)
    agent = await client.call("agent.get", name="a")
    await kernel.stop()
    assert model.requests[-1].headers["authorization"] == "Bearer PRIVATE-of-run"
    assert (past["request"]["user"], agent["provider"]["extra_body"]) == ("PRIVATE-body", {"user": "PRIVATE-of-agent"})
    assert files_with(tmp_path, "PRIVATE") == []


async def test_agents_stay_in_their_tenant_and_under_its_grants(new_kernel, connect, model, tmp_path):
    config = f"""
        base_url = "{model.url}"
        model = "scripted"
        [profiles.costly]
        base_url = "{model.url}"
        model = "costly"
        extra_body = {{ user = "PRIVATE" }}
    """
    token = "operator" * 4
    kernel = await configured_kernel(new_kernel, tmp_path / "kernel", config, env={"AGENTKERNEL_TOKEN": token})
    operator, client, stranger = [
        await connect(kernel, **bearer(each))
        for each in (token, new_token(kernel, "default", "client"), new_token(kernel, "acme"))
    ]
    await operator.call("agent.put", name="a", provider={"profile": "costly", "extra_body": {"user": "PRIVATE"}})
    assert (await stranger.session().refused("session.send", message="Hi", agent="a"))["code"] == "not_found"
    assert (await client.refused("agent.put", name="b", provider={"profile": "costly"}))["code"] == "forbidden"

    session, prepared = client.session(), client.session()
    run_id = (await session.send("Hi", agent="a"))["run_id"]
    await prepared.call("provider.update", model="costlier")
    for failure in (
        await session.refused("provider.update", model="costlier"),
        await session.refused("session.send", message="Hi", provider={"model": "costlier"}),
        await prepared.refused("session.send", message="Hi", agent="a"),
    ):
        assert failure["code"] == "forbidden"
    await client.call("session.fork", run_id=run_id, step=1, new_session_id="fork")
    await client.call("agent.get", name="a")
    await session.call("session.info")
    assert (await client.call("context.preview", run_id=run_id, step=1, request=True))["exact"]
    assert (await stranger.refused("context.preview", run_id=run_id, step=1))["code"] == "not_found"
    assert ([each.body["user"] for each in model.requests], "PRIVATE" in str(client.frames)) == (["PRIVATE"], False)


async def test_a_client_that_stores_an_agent_again_drops_no_setting_that_it_cannot_see(new_kernel, connect, model):
    token = "operator" * 4
    kernel = await new_kernel(model=model, env={"AGENTKERNEL_TOKEN": token})
    operator, client = [
        await connect(kernel, **bearer(each)) for each in (token, new_token(kernel, "default", "client"))
    ]
    for name, shown in (("a", {"model": "m"}), ("b", {})):
        whole = shown | {"extra_body": {"store": False}}
        await operator.call("agent.put", name=name, provider=whole)
        assert not (await client.call("agent.put", name=name, provider=shown))["created"]
        assert (await client.call("agent.put", name=name, provider=shown, system_prompt="New"))["created"]
        assert (await client.refused("agent.put", name=name, provider={"model": "other"}))["code"] == "forbidden"
        stored = await operator.call("agent.get", name=name)
        assert (stored["provider"], stored["system_prompt"]) == (whole, "New")


@pytest.mark.parametrize("tenant", ["default", "acme"])
async def test_a_client_keeps_changes_or_removes_the_query_of_its_own_agent(new_kernel, connect, model, tenant):
    origin = model.url.removesuffix("/v1")
    kernel = await new_kernel("--allow-base-url", origin, model=model, env={"AGENTKERNEL_TOKEN": "operator" * 4})
    client = await connect(kernel, **bearer(new_token(kernel, tenant, "client")))

    async def is_new(query, name):
        provider = {"protocol": "openai", "base_url": model.url + query, "model": name}
        return (await client.call("agent.put", name="a", provider=provider))["created"]

    assert await is_new("?v=1", "m")
    assert await is_new("", "other")  # The client is shown the URL without its query.
    assert not await is_new("?v=1", "other")
    assert await is_new("?v=2", "other")
    assert await is_new("?", "other")
    assert await is_new("?v=2", "other")
