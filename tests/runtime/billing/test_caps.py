"""Budgets of accounts, and the limit on a run's cost."""

import asyncio
import re

import httpx
import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply
from tests.harness import eventually
from tests.runtime.billing.reading import picked, records

FULL_REPLY = Reply("Hello", input_tokens=6, output_tokens=100, delay=0.02)
"""Uses what the kernel reserves for "Hi"."""


async def budget(client, account="a"):
    return await client.call("budget.get", account=account)


@pytest.mark.parametrize("cap", [{"max_tokens": 2000}, {"max_cost_usd": 0.019}])
async def test_200_concurrent_runs_pass_a_cap_by_at_most_one_call(priced_kernel, connect, model, cap, request):
    kernel = await priced_kernel(**{"size": 3} if request.config.getoption("--cluster") else {})
    clients = [await connect(kernel) for _ in range(3)]
    await clients[0].call("budget.set", account="a", **cap)
    model.respond_with(lambda _: FULL_REPLY)
    sessions = [clients[number % 3].session() for number in range(200)]
    sends = [await each.start("session.send", message="Hi", account="a") for each in sessions]
    answers = [(await each.client.response(sent))["payload"] for each, sent in zip(sessions, sends, strict=True)]

    # 18 calls leave room under either cap.
    assert len(model.requests) == 19
    assert [each.get("code") for each in answers].count("budget_exceeded") == 181
    found = await budget(clients[1])
    assert (found["spent"], found["reserved"]["tokens"]) == ({"tokens": 2014, "cost_usd": 0.019228}, 0)
    assert len(await records(clients[2])) == 19


async def test_long_answers_with_no_max_tokens_pass_a_cap_by_at_most_one_call(client, model):
    await client.call("budget.set", account="a", max_tokens=40_000)
    model.respond_with(lambda _: Reply("Hello", input_tokens=10, output_tokens=30_000, delay=0.02))
    sessions = [client.session() for _ in range(10)]
    options = {"message": "Hi", "account": "a", "provider": {"profile": "spare"}}
    sends = [await each.start("session.send", **options) for each in sessions]
    for each in sends:
        await client.response(each)
    assert (await budget(client))["spent"]["tokens"] == 2 * 30_010


@pytest.mark.parametrize("options", [{}, {"max_tokens": 1000, "thinking": 2000}])
async def test_a_request_to_claude_reserves_the_max_tokens_that_the_kernel_chose(client, session, model, options):
    await client.call("budget.set", account="a", max_tokens=10**6)
    model.script(Reply([gate := Gate()]))
    await session.call("provider.update", protocol="claude", base_url=model.url, model="m", **options)
    await session.begin("Hi", account="a")
    await gate.reached()
    assert (await budget(client))["reserved"]["tokens"] == 6 + model.requests[0].body["max_tokens"]


async def test_a_run_waits_if_only_reservations_are_in_the_way(client, model):
    await client.call("budget.set", account="a", max_tokens=100)
    model.script(Reply([gate := Gate(), "One"], input_tokens=5, output_tokens=1), "Two", "Three")
    first, second, withdrawn = client.session(), client.session(), client.session()
    await first.begin("Hi", account="a")
    await gate.reached()
    waiting = await second.begin("Hi", account="a")
    await withdrawn.begin("Hi", account="a")
    await withdrawn.call("run.cancel")
    assert (await client.session().send("Hi", account="b"))["content"] == "Two"
    assert (await budget(client))["reserved"] == {"tokens": 106, "cost_usd": 0.001012}

    gate.open()
    assert (await second.end_of(waiting))["content"] == "Three"
    assert picked(await records(client, account="a"), "session_id") == [first.id, second.id]


async def test_the_default_budget_counts_each_account_apart_and_an_own_budget_replaces_it(client, session, model):
    model.respond_with(lambda _: FULL_REPLY)
    await client.call("budget.set", account="*", max_tokens=100, period="day")
    await client.call("budget.set", account="large", max_tokens=10**6)
    for account in ("", "a", "large", "large"):
        await client.session().send("Hi", account=account)
    assert (await client.session().refused("session.send", message="Hi"))["code"] == "budget_exceeded"
    refused = await session.refused("session.send", message="Hi", account="a")
    assert "'a' has reached the default budget of 100 tokens a day" in str(refused)
    assert picked([await budget(client) | {"usage": {}}], "source", "period") == [("default", "day")]

    assert (await client.call("budget.delete", account="*"))["deleted"] is True
    assert (await session.call("session.retry"))["content"] == "Hello"
    assert (await client.call("budget.delete", account="*"))["deleted"] is False


async def test_a_reservation_covers_an_output_limit_in_extra_body(client, session, model):
    await client.call("budget.set", account="a", max_tokens=10**6)
    model.script(Reply([gate := Gate()]))
    await session.begin("Hi", account="a", provider={"extra_body": {"max_tokens": 30_000}})
    await gate.reached()
    assert (await budget(client))["reserved"]["tokens"] == 30_006
    await session.call("run.cancel")


@pytest.mark.single_node
async def test_a_new_cap_stops_requests_that_wait_for_a_rate_limit(client, model):
    model.script(Reply([gate := Gate(), "Done"]))
    first, second = client.session(), client.session()
    await first.begin("Hi", provider={"profile": "serial"})
    await gate.reached()
    waiting = await second.begin("Hi", provider={"profile": "serial"})
    await asyncio.sleep(0.3)  # Only a request that has waited is checked again.
    await client.call("budget.set", account="", max_tokens=0)
    gate.open()
    assert ((await second.end_of(waiting))["code"], len(model.requests)) == ("budget_exceeded", 1)


async def test_a_retry_keeps_its_runs_limit_on_cost(session, model):
    model.script(Failure(401))
    model.respond_with(lambda _: Reply(calls=[Call("unknown")], input_tokens=1000, output_tokens=1))
    await session.refused("session.send", message="Hi", limits={"max_cost_usd": 0.003})
    assert "max_cost_usd of 0.003" in (await session.refused("session.retry"))["error"]


async def test_a_retry_and_a_fallback_are_under_the_cap_too(client, session, model):
    await client.call("budget.set", account="", max_tokens=10)
    model.script(Reply("word " * 20, cut=True))
    refused = await session.refused("session.send", message="Hi", provider={"fallbacks": ["spare"]})
    assert (refused["code"], len(model.requests)) == ("budget_exceeded", 1)


@pytest.mark.parametrize("cap", ["budget", "limit"])
async def test_a_model_with_no_price_is_refused_under_a_cap_in_money(client, model, cap):
    limits = {"max_cost_usd": 1} if cap == "limit" else None
    if cap == "budget":
        await client.call("budget.set", account="", max_cost_usd=1)
    model.script(Failure(401))
    for provider in ({"profile": "unpriced"}, {"fallbacks": ["unpriced"]}):
        assert "set price" in str(
            await client.session().refused("session.send", message="Hi", limits=limits, provider=provider)
        )
    assert [request.model for request in model.requests] == ["main"]


@pytest.mark.parametrize("ending", ["crash", "delete"])
async def test_a_lost_reservation_becomes_an_estimate_and_a_waiting_run_is_not_billed(
    priced_kernel, connect, model, ending
):
    kernel = await priced_kernel()
    client = await connect(kernel)
    await client.call("budget.set", account="a", max_tokens=100)
    model.script(Reply([gate := Gate()]))
    model.respond_with(lambda _: Reply("Hello", input_tokens=1, output_tokens=1))
    runs = {"holder": await client.session("holder").begin("Hi", account="a")}
    await gate.reached()
    runs["waiter"] = await client.session("waiter").begin("Hi", account="a")
    if ending == "crash":
        await client.session("waiter").call("session.update", title="After this commit, the run is known to wait")
        await kernel.crash_and_restart()
        client = await connect(kernel)
    else:
        await client.session("holder").call("session.delete", permanent=True)
        del runs["holder"]
    for name, run_id in runs.items():
        assert (await client.session(name).end_of(run_id))["status"] == "completed"

    found = await records(client)
    assert picked([each for each in found if each["usage"]["estimated"]], "input_tokens") == [6]
    assert len(found) == len(model.requests)
    assert (await budget(client))["reserved"]["tokens"] == 0


async def test_max_cost_usd_holds_for_children_that_run_together(client, session, model):
    def reply(request):
        if request.turns[-1].text == "Delegate":
            spawns = [Call("agent_spawn", {"task": "Hi"}) for _ in range(8)]
            return Reply(calls=[*spawns, Call("agent_wait")], input_tokens=1, output_tokens=1)
        return Reply(["Hello"] * 10, input_tokens=6, output_tokens=100, delay=0.02)

    model.respond_with(reply)
    await session.call("session.update", toolsets=["agents"])
    refused = await session.refused("session.send", message="Delegate", limits={"max_cost_usd": 0.002})

    assert "max_cost_usd of 0.002" in str(refused)
    assert sum(picked(await records(client), "cost_usd")) <= 0.002 + 0.001012


@pytest.mark.single_node
async def test_only_a_capped_run_pays_for_a_commit(priced_kernel, connect, model):
    kernel = await priced_kernel()
    client = await connect(kernel)
    await client.call("budget.set", account="a", max_tokens=10**6)
    model.respond_with(lambda _: "Hello")

    async def commits(account):
        counts = []
        for _ in range(5):  # The least, since a timer may store deltas in a commit of their own.
            before = await commit_count(kernel)
            await client.session().send("Hi", account=account)
            counts.append(await commit_count(kernel) - before)
        return min(counts)

    assert (await commits("b"), await commits("a")) == (2, 3)


async def commit_count(kernel):
    async with httpx.AsyncClient(trust_env=False) as http:
        text = (await http.get(f"{kernel.http_url}/metrics")).text
    return float(re.search(r"^agentkernel_commit_seconds_count (.*)", text, re.MULTILINE)[1])


async def test_a_run_that_waits_for_a_budget_says_so(client, model):
    async def phase():
        return (await client.call("run.get", run_id=run_id))["phase"]

    async def is_waiting():
        return await phase() == "budget"

    model.script(Reply([first := Gate(), "One"], input_tokens=1, output_tokens=1), Reply([second := Gate(), "Two"]))
    await client.call("budget.set", account="a", max_tokens=50)
    await client.session().begin("Hi", account="a")
    await first.reached()
    run_id = await client.session().begin("Hi", account="a")

    await eventually(is_waiting)
    assert sorted(each["phase"] for each in (await client.call("runtime.sessions"))["runs"]) == ["budget", "model"]
    first.open()
    await second.reached()
    assert await phase() == "model"
