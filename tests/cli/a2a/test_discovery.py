"""Agents that come and go: DNS SRV records, replicas, and agents that are down, slow or have a bad card."""

import asyncio
import contextlib
import functools
import random
import ssl
from collections import Counter

import dns.name
import httpx
import pytest
from a2a.types import AgentCard
from aiohttp import web

from agentkernel_cli.clients.a2a.outbound import connector, discovery, sources, targets
from agentkernel_cli.clients.a2a.outbound.discovery import DiscoveredAgent, follow, parse_source
from agentkernel_cli.clients.a2a.outbound.replicas import Router
from agentkernel_cli.clients.connection import Connection
from agentkernel_client import KernelError
from agentkernel_server.testing import Call, Reply
from tests.cli.a2a.agents import Gateway, Process
from tests.cli.a2a.dns_server import SERVICE, DnsServer
from tests.cli.a2a.test_connect import ask
from tests.harness import eventually
from tests.harness.certificates import certificate

SOURCE = f"srv:{SERVICE}"


class Pod:
    """An agent that answers with its own URL. A test may replace `on_card` and `on_message`."""

    def __init__(self, name, advertises=None):
        self.name, self.advertises, self.requests, self.messages, self.port = name, advertises, [], [], 0

    async def start(self, tls=None):
        self._runner = web.ServerRunner(web.Server(self._take, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}/"
        return self

    async def stop(self):
        if self._runner.server:
            await self._runner.cleanup()

    async def on_card(self, request):
        interface = {"url": self.advertises or self.url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
        return web.json_response({"name": self.name, "supportedInterfaces": [interface]})

    async def on_message(self, request):
        pass

    async def _take(self, request):
        self.requests.append(request)
        if request.method == "GET":
            return await self.on_card(request)
        body = await request.json()
        self.messages.append(message := body["params"]["message"])
        await self.on_message(request)
        context = message.get("contextId") or f"context-{message['messageId']}"
        reply = {"messageId": "m", "contextId": context, "role": "ROLE_AGENT", "parts": [{"text": self.url}]}
        return web.json_response({"jsonrpc": "2.0", "id": body["id"], "result": {"message": reply}})


async def hang(request):
    await asyncio.Event().wait()


def answering(**response):
    async def answer(request):
        return web.Response(**response)

    return answer


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(discovery, "MIN_SECONDS", 0.05)
    monkeypatch.setattr(discovery, "MAX_SECONDS", 0.2)


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
async def dns_server(stack):
    return await stack.enter_async_context(DnsServer())


@pytest.fixture
def new_pod(stack):
    async def new_pod(name="Shop", advertises=None, tls=None):
        pod = await Pod(name, advertises).start(tls)
        stack.push_async_callback(pod.stop)
        return pod

    return new_pod


@pytest.fixture
def following(stack, dns_server):
    """Returns a function that waits for a result that passes a check."""

    def following(source=None):
        results = follow(source or parse_source(SOURCE, dns_server.address))
        stack.push_async_callback(results.aclose)

        async def until(check):
            async with asyncio.timeout(60):
                while not check(found := await anext(results)):
                    pass
            return found

        return until

    return following


@pytest.fixture
def connecting(stack, dns_server, served_kernel, backend):
    async def stop(task):
        task.cancel()
        await task

    def connecting(*agents, discover=(SOURCE,)):
        serving = connector.serve(Connection(url=served_kernel.url), agents, 4, discover, dns_server.address)
        stack.push_async_callback(stop, asyncio.create_task(serving))

    return connecting


async def has_tools(backend, *names):
    async def check():
        # The kernel lists a shared tool for a while after its last executor has left.
        return {each["name"] for each in (await backend.tool_list())["tools"] if each["executors"]} == set(names)

    await eventually(check, 60)


def printing(capsys):
    """Returns a function that waits for some text on stderr, and returns all of stderr so far."""
    parts = []

    async def printed(text):
        await eventually(lambda: parts.append(capsys.readouterr().err) or text in "".join(parts), 60)
        return "".join(parts)

    return printed


def urls(found):
    return {each.url for each in found.agents}


async def test_the_command_follows_a_gateways_agents_as_they_come_and_go(
    dns_server, start, tmp_path, served_kernel, backend, model
):
    for name in ("left", "right/hand"):
        await backend.agent_put(name=name, system_prompt=f"You are {name}.")
    gateway = Gateway(
        tmp_path, served_kernel, '[card]\nurl = "http://0.0.0.0:1/"', "--agent", "left", "--agent", "right/hand"
    )
    arguments = ("connect", "--discover", SOURCE, "--url", served_kernel.url)
    process = Process(tmp_path, *arguments, env={"AGENTKERNEL_DNS_SERVER": dns_server.address})
    await asyncio.gather(start(gateway), start(process))
    assert process.line.startswith("Serving no agents")
    await eventually(lambda: f"{SOURCE} lists no agents" in process.log)
    dns_server.publish(gateway.url)
    await has_tools(backend, "ask_left", "ask_right_hand")
    model.script(Reply(calls=[Call("ask_right_hand", {"message": "Wave"})]), "Waved.", "Noted.")
    await backend.session().send("Go")
    assert model.requests[1].system == "You are right/hand."
    assert '"answer":"Waved."' in model.requests[2].turns[-1].text
    dns_server.publish()
    await has_tools(backend)
    assert await asyncio.to_thread(process.end) == 0
    for name in ("left", "right/hand"):
        await backend.agent_delete(name=name)


async def test_a_dns_failure_keeps_the_agents_and_an_empty_answer_removes_them(
    dns_server, new_pod, following, monkeypatch
):
    pod, source = await new_pod(), parse_source("srv:_a2a._tcp.agents", dns_server.address)
    source.resolver.search = [dns.name.from_text("elsewhere"), dns.name.from_text("test")]
    dns_server.publish(pod.url)
    until = following(source)
    await until(urls)
    monkeypatch.setattr(sources, "DNS_SECONDS", 0.3)
    for dns_server.failure, words in [("SERVFAIL", "failed or refused"), ("silence", "did not answer")]:
        assert urls(await until(lambda found, words=words: words in "".join(found.problems))) == {pod.url}
    dns_server.failure = None
    for records in ({}, {(f"{SERVICE}.", "SRV"): []}, {(f"{SERVICE}.", "SRV"): ["0 0 0 ."]}):
        dns_server.records = records
        assert not (await until(lambda found: "lists no agents" in "".join(found.problems))).agents
        dns_server.publish(pod.url)
        await until(urls)


async def test_bad_targets_are_reported_hold_up_no_other_and_are_picked_up_later(dns_server, new_pod, following):
    good, slow, down, nameless = [await new_pod() for _ in range(4)]
    slow.on_card, expected = hang, {down: "No agent answers", nameless: "has no address"}
    for response, words in [
        ({"text": "[]"}, "must be a JSON object"),
        ({"text": '{"name": "A", "capabilities": {"streaming": "\\u001b[2J"}}'}, "not an agent card"),
        ({"text": '{"name": "\\ud800"}'}, "not an agent card"),
        ({"text": "[" * 100_000}, "not valid JSON"),
        ({"text": " " * 2**21}, "over 1 MiB"),
        ({"text": '{"name": "A", "url": "file:///card"}'}, "neither JSON-RPC nor REST"),
        ({"status": 302, "headers": {"Location": good.url}}, "HTTP 302"),
        ({"status": 401}, f"NAME={SOURCE}"),
    ]:
        expected[pod := await new_pod()] = words
        pod.on_card = answering(**response)
    await down.stop()
    dns_server.publish(good.url, slow.url, *(pod.url for pod in expected))
    del dns_server.records[f"pod-{nameless.port}.agents.test.", "A"]
    until = following()
    found = await until(lambda found: found.agents and len(found.problems) >= len(expected))
    assert urls(found) == {good.url}
    for pod, words in expected.items():
        [problem] = [each for each in found.problems if each.startswith(f"pod-{pod.port}.")]
        assert (words in problem, problem.isprintable()) == (True, True), problem
    await down.start()
    good.name = "Renamed"
    await until(lambda found: {each.name for each in found.agents} == {"Renamed", "Shop"})


async def test_following_stops_even_if_a_query_loses_the_cancellation(dns_server, monkeypatch):
    source, is_asking = parse_source(SOURCE, dns_server.address), asyncio.Event()

    async def resolve(*_, **__):
        is_asking.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        monkeypatch.undo()

    monkeypatch.setattr(source.resolver, "resolve", resolve)
    waiting = asyncio.ensure_future(anext(follow(source)))
    await is_asking.wait()
    waiting.cancel()
    assert (await asyncio.wait([waiting], timeout=30))[0] == {waiting}


async def test_a_card_that_never_ends_times_out(new_pod, monkeypatch):
    async def drip(request):
        await (response := web.StreamResponse()).prepare(request)
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.02)

    monkeypatch.setattr(targets, "CARD_SECONDS", 0.2)
    (pod := await new_pod()).on_card = drip
    with pytest.raises(KernelError, match="timed out"):
        await connector.print_card(pod.url)


async def test_https_checks_the_certificate_for_the_name_that_the_operator_gave(
    dns_server, new_pod, following, tmp_path, monkeypatch
):
    trusted, pods = ssl.create_default_context(), []
    monkeypatch.setattr(targets, "_ssl_context", lambda: trusted)
    for host in ("agents.test", "pod.agents.test"):
        files, tls = certificate(tmp_path, host, host=host), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*files)
        trusted.load_verify_locations(files[0])
        pods.append(await new_pod(tls=tls))
    dns_server.records = {
        ("_https._tcp.agents.test.", "SRV"): [f"0 1 {pod.port} pod.agents.test." for pod in pods],
        ("pod.agents.test.", "A"): ["127.0.0.1"],
    }
    until = following(parse_source("srv:_https._tcp.agents.test", dns_server.address))
    found = await until(lambda found: found.agents and found.problems)
    assert (urls(found), pods[0].requests[0].host) == ({pods[0].url}, f"agents.test:{pods[0].port}")
    assert "not valid for 'agents.test'" in found.problems[0]


async def test_replicas_are_one_tool_and_a_message_is_never_sent_twice(
    dns_server, new_pod, connecting, backend, model, monkeypatch
):
    # No card is read again, so a replica that stops is still chosen.
    monkeypatch.setattr(discovery, "MAX_SECONDS", 600)
    first, second = await new_pod(), await new_pod()
    shop = functools.partial(ask, backend.session(), model, "ask_shop", "Hello")

    async def new_contexts_go_to(pod):
        return (await shop())["message"] == pod.url

    dns_server.publish((first.url, 1, 1))
    connecting()
    await has_tools(backend, "ask_shop")
    old = (await shop())["context_id"]
    dns_server.publish((first.url, 1, 1), (second.url, 0, 1))
    await eventually(lambda: new_contexts_go_to(second), 60)
    assert (await shop(context_id=old))["message"] == first.url

    async def drop(request):
        request.transport.abort()

    second.on_message, before = drop, (len(first.messages), len(second.messages) + 1)
    assert "may or may not" in await shop()
    assert (len(first.messages), len(second.messages)) == before
    await second.stop()
    assert await new_contexts_go_to(first)

    async def leave(request):
        dns_server.publish()
        await has_tools(backend)

    first.on_message = leave
    assert await new_contexts_go_to(first)


def test_a_replicas_share_follows_its_weight(monkeypatch):
    monkeypatch.setattr(random, "expovariate", random.Random(1).expovariate)
    target = targets.Target(httpx.URL("http://127.0.0.1/"), "", "")
    ranks = {"heavy": (0, 30), "light": (0, 10), "spare": (1, 1000)}
    replicas = [DiscoveredAgent(url, "Shop", AgentCard(), target, *rank) for url, rank in ranks.items()]
    chosen = Counter(Router().order(replicas, ())[0].url for _ in range(2000))
    assert (round(chosen["heavy"] / chosen["light"]), chosen["spare"]) == (3, 0)


async def test_a_card_can_take_neither_a_token_elsewhere_nor_the_name_of_a_given_agent(
    dns_server, new_pod, connecting, backend, model, monkeypatch, capsys
):
    printed = printing(capsys)
    monkeypatch.setenv("A2A_TOKEN_TEAM", "secret")
    elsewhere, given, impostor = await new_pod(), await new_pod(), await new_pod()
    member = await new_pod(advertises=f"{elsewhere.url}rpc")
    dns_server.publish(impostor.url)
    dns_server.publish(member.url, name="team.test")
    connecting(given.url, discover=(SOURCE, "team=srv+http:team.test"))
    await printed("left out, because another agent is the tool ask_shop")
    await has_tools(backend, "ask_shop", "ask_team_shop")
    assert (await ask(backend.session(), model, "ask_team_shop", "Hello"))["message"] == member.url
    assert (await ask(backend.session(), model, "ask_shop", "Hello"))["message"] == given.url
    assert [each.path for each in member.requests if each.method == "POST"] == ["/rpc"]
    assert {each.headers.get("Authorization") for each in member.requests} == {"Bearer secret"}
    assert {each.headers.get("Authorization") for each in impostor.requests + given.requests} == {None}
    assert elsewhere.requests == []


async def test_a_given_agent_that_is_down_is_reported_once_and_served_later(new_pod, connecting, backend, capsys):
    printed = printing(capsys)
    slow, late, good = await new_pod("Slow"), await new_pod("Late"), await new_pod("Good")
    slow.on_card, late.on_card = hang, answering(status=503)
    connecting(slow.url, late.url, good.url, discover=())
    await has_tools(backend, "ask_good")
    await eventually(lambda: len(late.requests) > 2)
    del late.on_card
    await has_tools(backend, "ask_good", "ask_late")
    assert (await printed("HTTP 503")).count(f"{late.url} has no agent card (HTTP 503)") == 1


@pytest.mark.parametrize(
    ("discover", "server", "words"),
    [
        ([], "127.0.0.1:1", "give a URL, or --discover"),
        (["agents.test"], "127.0.0.1:1", "is not srv: and a DNS name"),
        (["srv:a..test"], "127.0.0.1:1", "is not srv: and a DNS name"),
        ([SOURCE], "127.0.0.1:dns", "is not IP or IP:PORT"),
    ],
)
async def test_a_bad_flag_is_a_usage_error(discover, server, words):
    with pytest.raises(KernelError, match=words):
        await connector.serve(Connection(), [], 4, discover, server)


def test_a_token_goes_over_plain_http_only_if_the_flag_says_so(dns_server, monkeypatch):
    monkeypatch.setenv("A2A_TOKEN_TEAM", "secret")
    with pytest.raises(KernelError, match=r"team=srv\+https:team.test"):
        parse_source("team=srv:team.test", dns_server.address)
    given = ("team=srv+http:team.test", "team=srv:_https._tcp.team.test", "tokenless=srv:team.test")
    assert [parse_source(each, dns_server.address).scheme for each in given] == ["http", "https", "http"]
