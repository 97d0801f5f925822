"""The conformance scenarios cover versions, hand-offs and compaction."""

import asyncio
import uuid

import pytest

from agentkernel_client import KernelError, blocking
from agentkernel_server.testing import Call, Reply


@pytest.fixture
async def agent(sdk, model):
    name = f"agent-{uuid.uuid4().hex[:8]}"
    provider = {"protocol": "openai", "base_url": model.url, "model": "scripted"}
    await sdk.agent_put(name=name, system_prompt="You sort.", provider=provider, handoffs=[f"{name}-next"])
    await sdk.agent_put(name=f"{name}-next", system_prompt="You bill.", provider=provider)
    return name


@pytest.mark.edits_history
async def test_a_new_blocking_client_for_each_request_keeps_a_hand_off(kernel, model, agent):
    def request(message):
        with blocking.connect(kernel.url, token="") as client:
            return client.session(agent, agent=agent).send(message).content

    model.script(Reply(calls=[Call("agent_handoff", {"agent": f"{agent}-next"})]), "One", "Two")
    assert [await asyncio.to_thread(request, message) for message in "ab"] == ["One", "Two"]
    assert [request.system for request in model.requests] == ["You sort.", "You bill.", "You bill."]


async def test_a_key_that_is_set_before_the_first_run_reaches_the_agents_provider(sdk, model, agent):
    session = sdk.session(agent=agent)
    await session.provider_update(api_key="customers-key")
    model.script("Hello")
    await session.send("Hi")
    assert model.requests[0].headers["authorization"] == "Bearer customers-key"


async def test_a_retry_gets_the_agent_but_creates_no_session(sdk, model, agent):
    session = sdk.session(agent=agent)
    with pytest.raises(KernelError):
        await session.retry()
    assert (await session.info())["session"] is None

    await session.message_insert(role="user", content="Hi")
    model.script("Hello")
    result = await session.retry().result()
    assert (result.content, result.agent, result.agent_version) == ("Hello", agent, 1)


@pytest.mark.edits_history
async def test_a_handle_sets_its_agent_again_after_a_delete(sdk, model, agent):
    session = sdk.session(agent=agent)
    model.script("One", "Two")
    await session.send("Hi")
    await sdk.session(session.id).delete(permanent=True)
    await session.send("Hi")
    assert [request.system for request in model.requests] == ["You sort.", "You sort."]


@pytest.mark.parametrize("options", [{"agent": ""}, {"agent_version": 1}])
async def test_a_handle_needs_the_agents_name(sdk, options):
    with pytest.raises(KernelError, match="name an agent"):
        sdk.session(**options)


async def test_a_dry_run_compares_and_stores_nothing(sdk, agent):
    changed = await sdk.agent_put(name=agent, provider={"protocol": "anthropic"}, dry_run=True)
    assert (changed["version"], changed["created"]) == (1, True)
    assert changed["definition"]["provider"]["protocol"] == "claude"
    assert (await sdk.agent_get(name=agent))["version"] == 1
    with pytest.raises(KernelError, match="takes no expected_version"):
        await sdk.agent_put(name=agent, expected_version=1, dry_run=True)
