"""One usage record for each request to a provider."""

import json

import httpx
import pytest

from agentkernel_server.testing import Call, Failure, Gate, Raw, Reply
from tests.harness import APIS
from tests.runtime.billing.reading import picked, records

WORDS = "one two three four five six seven eight nine ten "
SILENT = Raw(
    f"data: {json.dumps({'choices': [{'delta': {'content': WORDS}, 'finish_reason': 'stop'}]})}\n\n",
    headers={"content-type": "text/event-stream"},
)


async def test_a_record_says_who_paid_what_and_outlives_its_session(client, session, model):
    await client.call("agent.put", name="support")
    model.script(Reply("Hello", input_tokens=1000, cache_read_tokens=400, output_tokens=50))
    report = await session.send("Hi", account="acme", agent="support")

    usage = {"input_tokens": 1000, "output_tokens": 50, "cache_read_tokens": 400, "cache_creation_tokens": 0}
    # 600 * $2 + 400 * $0.50 + 50 * $10, over a million.
    usage |= {"reasoning_tokens": 0, "estimated": False, "cost_usd": 0.0019}
    [record] = await records(client)
    assert record == {
        "record_id": 1,
        "time": record["time"],
        "run_id": report["run_id"],
        "session_id": session.id,
        "account": "acme",
        "agent": "support",
        "profile": None,
        "model": "main",
        "purpose": "step",
        "outcome": "completed",
        "usage": usage,
    }
    assert report["usage"] == (await session.call("session.info"))["usage"] == usage
    assert (await client.call("run.steps", run_id=report["run_id"]))["steps"][0]["usage"] == usage

    await session.call("session.delete", permanent=True)
    await session.insert("user", "A new session with the same id")
    assert await records(client) == [record | {"session_id": None}]


async def test_retries_and_fallbacks_each_have_a_record_at_their_own_price(client, session, model):
    model.script(Failure(503), Reply(WORDS, cut=True), Failure(401), Reply("Hello", input_tokens=100, output_tokens=10))
    report = await session.send("Hi", provider={"fallbacks": ["spare"]})

    found = await records(client)
    assert picked(found, "model", "profile", "outcome", "estimated", "output_tokens") == [
        ("main", None, "failed", False, 0),
        ("main", None, "failed", True, 10),
        ("main", None, "failed", False, 0),
        ("spare", "spare", "completed", False, 10),
    ]
    cut = (found[1]["usage"]["input_tokens"] * 2 + 10 * 10) / 10**6
    assert picked(found, "cost_usd") == [0, cut, 0, 0.00015]
    assert (report["usage"]["cost_usd"], report["usage"]["estimated"]) == (round(cut + 0.00015, 9), True)


@pytest.mark.parametrize("api", APIS)
async def test_a_stop_near_the_end_of_an_answer_is_estimated(client, session, model, api):
    await session.call("provider.update", protocol=api, max_tokens=5000)
    model.script(Reply([WORDS * 100, Gate(), "end"], input_tokens=777))
    run_id = await session.begin(WORDS * 50)
    await session.event("model.delta")
    await session.call("run.cancel")

    [record] = await records(client)
    assert picked([record], "outcome", "estimated", "output_tokens") == [("cancelled", True, 1000)]
    # Claude reports the input as the stream begins.
    assert record["usage"]["input_tokens"] == (777 if api == "claude" else 505)
    assert (await session.end_of(run_id))["usage"] == record["usage"]


@pytest.mark.parametrize("ending", ["delete", "crash", "stop", "deadline"])
async def test_a_request_that_is_cut_off_has_exactly_one_record(priced_kernel, connect, model, ending):
    kernel = await priced_kernel("--drain-seconds", 0)
    session = (await connect(kernel)).session()
    model.script(Reply([WORDS, Gate()]), Reply("Hello", input_tokens=5, output_tokens=1))
    run_id = await session.begin("Hi", limits={"max_duration_ms": 3000 if ending == "deadline" else 10**6})
    await session.event("model.delta")
    if ending == "delete":
        await session.call("session.delete", permanent=True)
    elif ending == "crash":
        await session.call("session.update", title="This commit stores the deltas so far")
        await kernel.crash_and_restart()
    elif ending == "stop":
        await kernel.stop()
        await kernel.start()
    client = await connect(kernel)
    if ending != "delete":
        await client.session(session.id).end_of(run_id)

    is_repeated = ending in ("crash", "stop")
    expected = [("interrupted", True, 10), ("completed", False, 1)] if is_repeated else [("cancelled", True, 10)]
    found = await records(client)
    assert picked(found, "outcome", "estimated", "output_tokens") == expected
    assert found[0]["usage"]["cost_usd"] == (found[0]["usage"]["input_tokens"] * 2 + 100) / 10**6


async def test_a_crash_while_a_retry_waits_bills_no_request(priced_kernel, connect, model):
    kernel = await priced_kernel()
    session = (await connect(kernel)).session()
    model.script(Failure(503, headers={"retry-after": "100"}), "Hello")
    run_id = await session.begin("Hi")
    await session.event("run.retrying")
    await kernel.crash_and_restart()

    client = await connect(kernel)
    await client.session(session.id).end_of(run_id)
    assert picked(await records(client), "outcome") == ["failed", "completed"]


async def test_a_server_that_reports_no_usage_is_estimated_and_limited(client, session, model):
    model.script(SILENT)
    assert picked([await session.send(WORDS)], "input_tokens", "output_tokens", "estimated") == [(15, 10, True)]

    model.respond_with(lambda _: Reply(WORDS * 10, cut=True))
    refused = await session.refused("session.send", message="Hi", limits={"max_total_tokens": 200})
    assert (refused["code"], len(model.requests)) == ("budget_exceeded", 3), "The limit must also stop retries."


async def test_an_unknown_price_is_null_and_does_not_hide_the_known_cost(client, model):
    model.respond_with(lambda _: Reply("Hello", input_tokens=100, output_tokens=10))
    await client.session().send("Hi")
    for provider in ({"profile": "unpriced"}, {"model": "another"}):
        assert (await client.session().send("Hi", provider=provider))["usage"]["cost_usd"] is None

    [group] = (await client.call("usage.summary", group_by="account"))["groups"]
    assert picked([group], "key", "requests", "cost_usd", "known_cost_usd") == [("", 3, None, 0.0003)]


@pytest.mark.edits_history
async def test_who_pays_for_runs_retries_children_and_forks(client, session, model):
    def reply(request):
        if request.turns[-1].text == "Delegate":
            return Reply(calls=[Call("agent_spawn", {"task": "Work"}), Call("agent_wait")])
        return "Done"

    async def payers(work):
        cursor = (await client.call("usage.list"))["next_cursor"]
        await work
        return set(picked(await records(client, cursor=cursor), "account"))

    model.respond_with(reply)
    await session.register("tool")  # This creates the session before its first send.
    assert await payers(session.send("Hi", account="first")) == {"first"}
    assert await payers(session.send("Hi")) == {"first"}
    await session.call("session.update", account="own", toolsets=["agents"])
    assert await payers(session.send("Delegate", account="guest")) == {"guest"}
    answer = (await session.messages())[-1]["message_id"]
    assert await payers(session.call("session.retry", from_message_id=answer)) == {"guest"}
    assert await payers(session.send("Hi")) == {"own"}
    assert await payers(session.send("Hi", account="")) == {""}
    await client.call("session.fork", source_session_id=session.id, new_session_id="fork")
    assert await payers(client.session("fork").send("Hi")) == {"own"}
    assert len(await records(client, account="guest")) == 4
    shared = client.session()
    await shared.send("Hi")
    await shared.send("Hi", account="later")
    assert await payers(shared.send("Hi")) == {""}


async def test_the_run_that_a_deferred_approval_starts_is_paid_by_the_run_that_asked(client, session, model):
    await session.call("session.update", account="own")
    await session.register("refund", approval="deferred")
    model.script(Reply(calls=[Call("refund")]), "I have asked.", "It was denied.")
    await session.send("Refund me", account="guest")
    [approval] = (await session.call("approval.list"))["approvals"]
    await client.call("approval.decide", approval_id=approval["approval_id"], approve=False)
    await model.wait_for_requests(3)
    await session.call("run.cancel")
    assert picked(await records(client), "account") == ["guest"] * 3


async def test_the_cursor_and_the_summary_cover_every_record_once(client, model):
    model.respond_with(lambda _: Reply("Hello", input_tokens=3, output_tokens=1))
    sessions = [client.session() for _ in range(300)]  # More than one batch of the totals.
    for each in [
        await each.start("session.send", message="Hi", account=f"a{n % 3}") for n, each in enumerate(sessions)
    ]:
        await client.result(each)

    seen, page = [], {"next_cursor": None, "has_more": True}
    while page["has_more"]:
        page = await client.call("usage.list", cursor=page["next_cursor"], limit=70)
        seen += picked(page["records"], "session_id")
    assert sorted(seen) == sorted(each.id for each in sessions)
    groups = (await client.call("usage.summary", group_by="account", since="2020-01-01"))["groups"]
    assert picked(groups, "key", "requests", "cost_usd") == [(f"a{n}", 100, 0.0016) for n in range(3)]
    assert (await client.call("usage.summary", group_by="day", until="2020-01-01T00:00:00+01:00"))["groups"] == []


@pytest.mark.parametrize(
    ("command", "payload", "words"),
    [
        ("session.send", {"message": "Hi", "acount": "a"}, "did you mean account"),
        ("session.update", {"account": "*"}, "choose another id"),
        ("session.send", {"message": "Hi", "limits": {"max_cost_usd": 0}}, "max_cost_usd"),
        ("usage.list", {"account": "*"}, "leave out account"),
        ("budget.set", {"account": "a", "max_cost_usd": True}, "max_cost_usd"),
        ("usage.list", {"cursor": "x"}, "next_cursor"),
        ("usage.summary", {"group_by": "day", "since": "2026-03-01T09:00"}, "with its zone"),
        ("usage.summary", {"group_by": "day", "since": "2026-03-02", "until": "2026-03-01"}, "swap them"),
        ("budget.set", {"account": "a"}, "needs max_cost_usd or max_tokens"),
        ("budget.set", {"account": "a", "max_tokens": 1, "max_cost": 1}, "did you mean max_cost_usd"),
    ],
)
async def test_bad_input_is_refused_by_name(kernel, connect, command, payload, words):
    assert words in str(await (await connect(kernel)).session().refused(command, **payload))


@pytest.mark.single_node
async def test_metrics_show_the_cost(priced_kernel, connect, model):
    kernel = await priced_kernel()
    model.script(Reply("Hello", input_tokens=1000, output_tokens=50))
    await (await connect(kernel)).session().send("Hi")
    async with httpx.AsyncClient(trust_env=False) as http:
        metrics = await http.get(f"{kernel.http_url}/metrics")
    assert 'agentkernel_cost_usd_total{model="main",tenant="default"} 0.0025' in metrics.text
