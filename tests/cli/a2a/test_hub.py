"""The hub, through the API that its page uses."""

import asyncio

import pytest
from aiohttp import web

from agentkernel_client import Tool
from agentkernel_server.testing import Call, Gate, Reply
from tests.cli.a2a.agents import asking
from tests.cli.a2a.dns_server import SERVICE, DnsServer
from tests.cli.a2a.hubs import Faulty, Hub, Operator, attachment, studio_agent, text_of
from tests.harness import eventually


@pytest.fixture(scope="module")
def hub(tmp_path_factory, served_kernel):
    hub = Hub(tmp_path_factory.mktemp("hub"), served_kernel).launch()
    yield hub
    assert hub.end() == 0
    assert hub.log == ""


@pytest.fixture
async def operator(hub, backend):
    yield (operator := Operator(hub))
    for agent in (await operator.agents()).values():
        if agent["source"] == "added":
            await operator.call("DELETE", "agents", agent=agent["id"])


@pytest.fixture
async def studio():
    async with studio_agent() as agent:
        yield agent


async def test_a_local_agent_is_published_at_once_and_overwrites_nothing(operator, hub, backend, model):
    fields = {"name": "bard", "description": "Sings.", "prompt": "Rhyme.", "profile": "big", "tools": ["lute_*"]}
    await operator.call("POST", "definitions", fields)
    assert (await operator.request("GET", "agents/bard/.well-known/agent-card.json")).json()["description"] == "Sings."
    assert "409 There is already" in await operator.refused("POST", "definitions", {"name": "bard"})
    assert "only up to 64 letters" in await operator.refused("POST", "definitions", {"name": "two words"})
    stored = await backend.agent_get(name="bard")
    assert (stored["version"], stored["shared_tools"], stored["provider"]) == (1, ["lute_*"], {"profile": "big"})

    gate = Gate()
    model.script(Reply(["Roses ", gate, "are red."]), "Violets.")
    await operator.send("bard", "Sing")
    await operator.send("bard", "More")
    await eventually(lambda: model.requests)
    gate.open()
    assert text_of(await operator.answer("bard")) == "Violets."
    last = model.requests[-1]
    assert (last.model, last.system) == ("big", "Rhyme.")
    assert [turn.text for turn in last.turns] == ["Sing", "Roses are red.", "More"]

    offers = (await operator.add(hub.url))["offers"]
    assert {"name": "bard", "description": "Sings.", "url": f"{hub.url}agents/bard/"} in offers


async def test_questions_and_approvals_are_answered_on_their_task(operator, backend, model):
    await backend.agent_put(name="Pay clerk")
    await backend.register(Tool("pay", lambda call: "Paid.", approval="blocking"))
    model.script(asking("How much?"), Reply(calls=[Call("pay")]), "Done.")
    await operator.send("pay-clerk", "Pay the bill")
    question = await operator.answer("pay-clerk", "input-required")
    assert (text_of(question), question["approval_id"]) == ("How much?", "")
    await operator.send("pay-clerk", "Ten")
    approval = await operator.answer("pay-clerk", "input-required")
    assert approval["task_id"] == question["task_id"] and approval["approval_id"]
    stale = {"conversation": operator.conversation, "reply_to": question["id"], "text": "yes"}
    assert await operator.refused("POST", "messages", stale) == "409 That task no longer waits for an answer."

    await operator.send("", "Perhaps", reply_to=approval["id"])
    assert "waits for an approval" in (await operator.answer("pay-clerk", "undelivered"))["problem"]
    await operator.send("", data='{"approve": true}', reply_to=approval["id"])
    assert text_of(await operator.answer("pay-clerk")) == "Done."
    assert model.requests[-1].turns[-1].text == "Paid."


async def test_a_reply_is_not_sent_to_a_question_that_the_user_has_not_seen(operator, studio):
    async with Faulty(studio.url) as faulty:
        await operator.add(f"{faulty.url}fickle")
        await operator.send("fickle", "Pay the bills")
        await operator.answer("fickle", "input-required")
        await operator.send("fickle", "yes")
        assert "no longer waits for this answer" in (await operator.answer("fickle", "undelivered"))["problem"]
        assert len(faulty.messages) == 1


async def test_an_outage_is_shown_and_leaves_the_task_open(operator, studio):
    async with Faulty(studio.url) as faulty:
        await operator.add(f"{faulty.url}fickle")
        await operator.send("fickle", "Pay the bills")
        await operator.answer("fickle", "input-required")
    entry = await operator.answer("fickle", "input-required", lambda entry: "keeps trying" in entry["problem"])
    assert "not cancelled. No agent answers" in await operator.refused("POST", f"entries/{entry['id']}/cancel")


@pytest.mark.parametrize(("version", "streaming"), [("1.0", True), ("0.3", False)])
async def test_an_outside_agent_is_asked_answered_and_cancelled(operator, version, streaming):
    async with studio_agent(version, streaming) as studio:
        await operator.add(studio.url)
        await operator.send("studio", "Ask me")
        assert text_of(await operator.answer("studio", "input-required")) == "A sketch|Which colour?"
        await operator.send("studio", "Blue")
        assert text_of(await operator.answer("studio")) == "Blue"
        await operator.send("studio", "Wait")
        working = await operator.answer("studio", "working", lambda entry: text_of(entry) == "Mixing paint")
        await operator.call("POST", f"entries/{working['id']}/cancel")
        await operator.answer("studio", "canceled")
        assert "already ended" in await operator.refused("POST", f"entries/{working['id']}/cancel")
        assert "not sent again" in await operator.refused("POST", f"entries/{working['id']}/resend")
        assert len(studio.messages) == 3 and len({each.context_id for each in studio.messages}) == 1


async def test_files_and_data_arrive_exactly_and_can_be_forwarded(operator, studio):
    agent = await operator.add(studio.url, token="classified")
    file = attachment("../a\u202e.html", "text/html", b"<p>\xff")
    await operator.send("studio", "Echo", data='{"id": 9007199254740991, "price": 0.1}', files=[file])
    echo = await operator.answer("studio")
    _, data, shown = echo["parts"]
    assert (data["text"], data["may_be_rounded"]) == ('{\n  "id": 9007199254740991,\n  "price": 0.1\n}', False)
    assert shown["name"] == ".._a_.html"
    download = await operator.request("GET", f"api/entries/{echo['id']}/files/{shown['index']}")
    assert (download.content, download.headers["Content-Type"]) == (b"<p>\xff", "application/octet-stream")
    assert download.headers["Content-Disposition"] == "attachment"

    await operator.send("studio", "Check", forward=[echo["id"]])
    await operator.answer("studio")
    assert studio.messages[1].parts[1].text == "Forwarded from the agent studio:\n\nEcho"
    assert list(studio.messages[1].parts[2:]) == list(studio.messages[0].parts[1:])

    for data, problem in [
        ("9007199254740993", "may round 9007199254740993"),
        ("[0.12345678901234567890]", "may round"),
        ("1e999", "may round"),
        ("NaN", "not JSON"),
        ("{", "not JSON"),
        ('{"a":' * 40 + "1" + "}" * 40, "nested too deeply"),
        (" ", "is empty"),
    ]:
        assert problem in await operator.refused("POST", "messages", {"to": [agent["id"]], "data": data})
    assert {token for _, token in studio.requests} == {b"Bearer classified"}
    assert "classified" not in str(await operator.state())


async def test_a_faulty_agent_gets_a_clear_message_and_delays_no_other(operator, studio):
    async with studio_agent() as unlisted, Faulty(unlisted.url) as faulty:
        for url, problem in [
            (faulty.down_url, "No agent answers"),
            (f"{faulty.url}bad-card", "is not an agent card"),
            (f"{faulty.url}odd-card", '"skills" is not a list of objects'),
            (f"{faulty.url}moved-card", "HTTP 307"),
            (f"{faulty.url}elsewhere", f"says to call {unlisted.url}, which is another origin"),
            ("file:///card.json", "http:// or https://"),
        ]:
            assert problem in await operator.refused("POST", "agents", {"url": url, "token": "classified"})
        for name in ("slow", "garbled", "moved", "huge"):
            await operator.add(faulty.url + name)
        await operator.add(studio.url)
        assert "already an agent @slow" in await operator.refused("POST", "agents", {"url": studio.url, "name": "slow"})

        await operator.send("slow garbled moved huge studio", "Hello")
        assert text_of(await operator.answer("studio")) == "Hello"
        assert "not JSON. It may be a web page" in (await operator.answer("garbled", "unknown"))["problem"]
        assert "follows no redirects" in (await operator.answer("moved", "undelivered"))["problem"]
        assert "over 32 MiB" in (await operator.answer("huge", "unknown"))["problem"]
        await operator.call("POST", f"entries/{(await operator.answer('slow', 'sending'))['id']}/cancel")
        assert "You stopped waiting" in (await operator.answer("slow", "unknown"))["problem"]
        assert (len(faulty.messages), unlisted.requests) == (4, [])

    await operator.send("garbled", "Still there?")
    problem = (await operator.answer("garbled", "undelivered"))["problem"]
    assert "No agent answers" in problem and "check that the agent is running" in problem
    assert (await operator.agents())["garbled"]["problem"] == problem


async def test_a_call_updates_the_status_of_its_agent(operator, receiver):
    card = {"name": "Flaky", "url": receiver.url, "preferredTransport": "JSONRPC"}
    receiver.answers = [web.json_response(card), web.json_response(card)]
    agent = await operator.add(receiver.url)
    await eventually(lambda: not receiver.answers)
    for response, status in [(web.Response(status=503), 400), (web.json_response(card), 200)]:
        receiver.answers = [response]
        assert (await operator.request("GET", "api/card", agent=agent["id"])).status_code == status
        assert bool((await operator.agents())["flaky"]["problem"]) == (status == 400)


async def test_tasks_survive_a_kill_and_no_message_is_sent_twice(
    start, tmp_path, served_kernel, backend, model, studio
):
    await backend.agent_put(name="scribe")
    gate = Gate()
    model.script(Reply(["Before ", gate, "and after."]))
    async with Faulty(studio.url) as faulty:
        hub = await start(Hub(tmp_path, served_kernel, f"art={studio.url}", env={"A2A_TOKEN_ART": "classified"}))
        operator = Operator(hub)
        await operator.add(f"{faulty.url}slow")
        await operator.send("scribe art slow", "Wait for Å")
        await operator.answer("scribe", "working", lambda entry: text_of(entry) == "Before ")
        await operator.answer("art", "working")
        await eventually(lambda: faulty.messages)
        await hub.kill()
        studio.proceed.set()
        await hub.start()

        assert text_of(await operator.answer("art")) == "Dry now"
        await operator.answer("scribe", "working", lambda entry: text_of(entry) == "Before ")
        gate.open()
        assert text_of(await operator.answer("scribe")) == "Before and after."
        lost = await operator.answer("slow", "unknown")
        assert "The hub stopped while it was sending" in lost["problem"]
        assert (len(model.requests), len(studio.messages), len(faulty.messages)) == (1, 1, 1)
        await operator.call("POST", f"entries/{lost['id']}/resend")
        await eventually(lambda: len(faulty.messages) == 2)
        assert faulty.messages[0] == faulty.messages[1]

        for search, titles in [("dry NOW", ["Wait for Å"]), ("å", ["Wait for Å"]), ("%", [])]:
            assert [each["title"] for each in (await operator.state(search=search))["conversations"]] == titles
        await operator.call("DELETE", f"conversations/{operator.conversation}")
        assert ((state := await operator.state())["conversations"], state["conversation"]) == ([], None)
    assert (await asyncio.to_thread(hub.end), hub.log) == (0, "")
    stored = (hub.folder / "a2a-hub.db").read_bytes()
    assert b"Dry now" not in stored and b"classified" not in stored
    assert {token for _, token in studio.requests} == {b"Bearer classified"}


async def test_replicas_are_one_agent_and_a_conversation_keeps_to_its_replica(start, tmp_path, served_kernel):
    async with DnsServer() as dns, studio_agent() as second:
        async with studio_agent() as first:
            dns.publish(first.url)
            hub = await start(Hub(tmp_path, served_kernel, "--discover", f"srv:{SERVICE}", "--dns-server", dns.address))
            operator = Operator(hub)

            async def lists(*replicas):
                agents = (await operator.agents()).items()
                found = {name: each["url"] for name, each in agents if each["source"] != "local"}
                return found == ({"studio": ", ".join(sorted(each.url for each in replicas))} if replicas else {})

            await eventually(lambda: lists(first))
            await operator.send("studio", "Wait")
            await operator.answer("studio", "working")

            # After the restart, the other replica has the better priority, and is found sooner.
            await hub.kill()
            dns.publish((first.url, 1, 1), (second.url, 0, 1))
            first.is_serving.clear()
            await hub.start()
            await eventually(lambda: lists(second))
            await operator.send("studio", "Again")
            newcomer = Operator(hub)
            await newcomer.send("studio", "New")
            await newcomer.answer("studio")
            first.is_serving.set()
            first.proceed.set()
            await operator.answer("studio")

            async def has_both_answers():
                entries = (await operator.state())["conversation"]["entries"]
                return [text_of(each) for each in entries[1::2]] == ["Dry now", "Again"]

            await eventually(has_both_answers)
            assert await lists(first, second)

        await operator.send("studio", "Still there?")
        await operator.answer("studio")
        received = [[message.parts[0].text for message in each.messages] for each in (first, second)]
        assert received == [["Wait", "Again"], ["New", "Still there?"]]
        agent = (await operator.agents())["studio"]
        assert agent["problem"] == ""
        dns.publish(second.url)
        await eventually(lambda: lists(second))
        dns.publish()
        await eventually(lists)
        assert "no longer listed" in await operator.refused("POST", "messages", {"to": [agent["id"]], "text": "Hello"})
        assert "lists no agents" in (await operator.state())["problems"][0]
