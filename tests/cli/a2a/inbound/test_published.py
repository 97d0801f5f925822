"""Agent definitions, each served as an A2A agent."""

import asyncio
import uuid

import httpx
import pytest
from a2a import types as wire
from a2a.client import A2AClientError
from a2a.utils import errors

from agentkernel_cli.clients.a2a.inbound import config
from agentkernel_cli.clients.a2a.inbound.published import Published
from agentkernel_client import KernelError, connect
from agentkernel_server.testing import Call, Gate, Reply
from tests.cli.a2a.agents import Gateway, answer, asking, begin, said, send
from tests.harness import agentkernel

CARD = ".well-known/agent-card.json"
HELLO = {"message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}}


@pytest.fixture(scope="module")
def team(tmp_path_factory, served_kernel):
    gateway = Gateway(tmp_path_factory.mktemp("team"), served_kernel, "", "--all-agents").launch()
    yield gateway
    assert gateway.end() == 0
    assert "Traceback" not in gateway.log, gateway.log


@pytest.fixture
async def http(team):
    async with httpx.AsyncClient(base_url=team.url, timeout=60, headers={"A2A-Version": "1.0"}) as http:
        yield http


async def test_a_card_and_its_agent_follow_the_definition(team, http, backend, connect_agent, model):
    assert (await http.get(f"agents/poet/{CARD}")).status_code == 404
    await backend.agent_put(name="poet", description="Writes verse.", system_prompt="Rhyme.")
    first = await http.get(f"agents/poet/{CARD}")
    card, url = first.json(), f"{team.url}agents/poet/"
    assert (card["name"], card["description"], card["version"]) == ("poet", "Writes verse.", "1")
    assert [each["url"] for each in card["supportedInterfaces"]] == [url, url[:-1], url]
    assert {"name": "poet", "description": "Writes verse.", "url": url} in (await http.get("agents/")).json()["agents"]
    cached = {"If-None-Match": first.headers["ETag"]}
    assert first.headers["Cache-Control"] == "public, max-age=60"
    assert (await http.get(f"agents/poet/{CARD}", headers=cached)).status_code == 304

    task = await send(agent := await connect_agent(team, name="poet"), "Hello")
    await backend.agent_put(name="poet", system_prompt="Do not rhyme.")
    assert (await http.get(f"agents/poet/{CARD}", headers=cached)).json()["version"] == "2"
    model.check_prefix = False
    await send(agent, "Again", context_id=task.context_id)
    assert [each.system for each in model.requests] == ["Rhyme.", "Do not rhyme."]

    await backend.agent_delete(name="poet")
    for path in ("agents/poet/message:send", "agents/%00/message:send", "/message:send", ""):
        refused = await http.post(path, json=HELLO)
        assert (refused.status_code, "/agents/ lists" in refused.text) == (404, True)


async def test_the_root_of_a_gateway_names_its_agents(team, backend):
    await backend.agent_put(name="Abbot")
    printed = await agentkernel("a2a", "card", team.url)
    assert (printed.returncode, f"{team.url}agents/Abbot/" in printed.stderr) == (1, True), printed.stderr


async def test_the_rest_url_of_a_card_takes_a_path(gateway, backend, model):
    async with httpx.AsyncClient(timeout=60, headers={"A2A-Version": "1.0"}) as http:
        response = await http.get(gateway.url + CARD)
        [url] = [
            each["url"] for each in response.json()["supportedInterfaces"] if each["protocolBinding"] == "HTTP+JSON"
        ]
        sent = {"message": HELLO["message"] | {"messageId": uuid.uuid4().hex}}
        assert (await http.post(f"{url}/message:send", json=sent)).status_code == 200
        assert (
            await http.get(gateway.url + CARD, headers={"If-None-Match": response.headers["ETag"]})
        ).status_code == 304


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
@pytest.mark.parametrize("name", ["sales/emea", "客服 ?#%41{x}", "tasks"])
async def test_any_name_has_a_url(team, backend, connect_agent, model, name, binding):
    await backend.agent_put(name=name, system_prompt=f"You are {name}.")
    agent = await connect_agent(team, name=name, binding=binding)
    model.script(asking("Which?"), "Done.")
    task = await send(agent, "Hello")
    assert (said(task), answer(await send(agent, "This", task_id=task.id))) == ("Which?", "Done.")
    assert model.requests[0].system == f"You are {name}."


async def test_agents_share_no_task_and_no_context(team, gateway, backend, connect_agent, model):
    for name in ("left", "right"):
        await backend.agent_put(name=name, system_prompt=name)
    left, right = [await connect_agent(team, name=name) for name in ("left", "right")]
    model.respond_with(lambda request: request.system)
    ours, theirs = [await send(each, "Who?", message_id="to both") for each in (left, right)]
    assert (answer(ours), answer(theirs)) == ("left", "right")
    assert [each.id for each in (await right.list_tasks(wire.ListTasksRequest())).tasks] == [theirs.id]
    for other in (right, await connect_agent(gateway)):
        with pytest.raises(errors.TaskNotFoundError):
            await other.get_task(wire.GetTaskRequest(id=ours.id))
        with pytest.raises(errors.InvalidParamsError, match="belongs to another agent"):
            await send(other, "Who?", context_id=ours.context_id)

    for context_id in (uuid.uuid4().hex for _ in range(5)):
        racing = (send(each, "Who?", context_id=context_id) for each in (left, right))
        outcomes = await asyncio.gather(*racing, return_exceptions=True)
        seen = [str(each) if isinstance(each, Exception) else answer(each) for each in outcomes]
        refusal = "This contextId belongs to another agent; give each agent its own, or none."
        assert seen in (["left", refusal], [refusal, "right"])


async def test_a_context_stays_with_the_agent_that_it_was_handed_to(team, backend, connect_agent, model):
    await backend.agent_put(name="billing", system_prompt="Billing.")
    await backend.agent_put(name="triage", system_prompt="Triage.", handoffs=["billing"])
    agent, model.check_prefix = await connect_agent(team, name="triage"), False
    model.script(Reply(calls=[Call("agent_handoff", {"agent": "billing"})]), "Refunded.", "You are welcome.")
    task = await send(agent, "A refund")
    assert answer(await send(agent, "Thanks", context_id=task.context_id)) == "You are welcome."
    assert [each.system for each in model.requests] == ["Triage.", "Billing.", "Billing."]


async def test_only_the_named_agent_is_served_and_callers_keep_to_their_tenants(
    new_kernel, start, tmp_path, connect_agent, model
):
    kernel = await new_kernel(model=model)
    tokens = {}
    for tenant in ("acme", "bolt", "none"):
        tokens[tenant] = (await agentkernel("token", "create", "--tenant", tenant, *kernel.where)).stdout.strip()
        async with connect(kernel.url, token=tokens[tenant]) as backend:
            for name in ("desk", "payroll") if tenant != "none" else ():
                await backend.agent_put(name=name, description=f"Of {tenant}.", system_prompt=tenant)
    flags = ("--addr", "127.0.0.1:0", "--url", kernel.url, "--token", tokens["acme"])
    misspelt = await agentkernel("a2a", "serve", "--agent", "dsk", *flags)
    assert (misspelt.returncode, "no agent 'dsk'; choose from desk, payroll" in misspelt.stderr) == (1, True)

    gateway = await start(Gateway(tmp_path, kernel, "", "--agent", "desk", "--token", tokens["acme"]))
    async with httpx.AsyncClient(base_url=gateway.url, timeout=60) as http:
        assert [each["name"] for each in (await http.get("agents/")).json()["agents"]] == ["desk"]
        assert (await http.get(CARD)).json() == (await http.get(f"agents/desk/{CARD}")).json()
        assert (await http.get(CARD)).json()["description"] == "Of acme."
        theirs = await http.get(CARD, headers={"Authorization": f"Bearer {tokens['bolt']}"})
        assert (theirs.json()["description"], theirs.headers["Cache-Control"]) == ("Of bolt.", "private, max-age=60")
        for name, token, status in [("payroll", "acme", 404), ("desk", "none", 404), ("desk", None, 401)]:
            headers = {"A2A-Version": "1.0"} | ({"Authorization": f"Bearer {tokens[token]}"} if token else {})
            assert (await http.post(f"agents/{name}/message:send", json=HELLO, headers=headers)).status_code == status
        model.respond_with(lambda request: request.system)
        headers = {"A2A-Version": "1.0", "Authorization": f"Bearer {tokens['acme']}"}
        at_root = (await http.post("/message:send", json=HELLO, headers=headers)).json()
        assert at_root["task"]["artifacts"][0]["parts"] == [{"text": "acme"}]
    assert answer(await send(await connect_agent(gateway, name="desk", token=tokens["bolt"]), "Who?")) == "bolt"
    with pytest.raises(A2AClientError, match="404"):
        await connect_agent(gateway, name="payroll", token=tokens["acme"])


async def test_a_web_page_cannot_read_the_agents_of_a_kernel_with_no_tokens(http):
    for path in ("agents/", f"agents/any/{CARD}"):
        for headers in ({"Host": "rebound.example"}, {"Origin": "https://example.com"}):
            assert (await http.get(path, headers=headers)).status_code == 403


async def test_a_gateway_leaves_the_pushes_of_another_gateways_agent_alone(
    served_kernel, backend, start, tmp_path, connect_agent, model, receiver
):
    gateways, gate = {}, Gate()
    for name in ("north", "south"):
        await backend.agent_put(name=name)
        gateways[name] = Gateway(tmp_path, served_kernel, f'allow_push = ["{receiver.url}/{name}"]', "--agent", name)
    model.respond_with(lambda _: Reply([gate, "Done."]))
    north = await connect_agent(await start(gateways["north"]), name="north")
    task = await begin(north, "Go", push={"url": f"{receiver.url}/north"})
    await gateways["north"].kill()
    gate.open()
    await backend.run_get(run_id=task.id, wait=True)
    south = await connect_agent(await start(gateways["south"]), name="south")
    await begin(south, "Go", push={"url": f"{receiver.url}/south"})
    assert (await receiver.next()).path == "/south"
    await gateways["north"].start()
    assert (await receiver.next()).path == "/north"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('prompt = "x"', "prompt in {} does not apply with --agent or --all-agents; each agent's definition"),
        ('[card]\nname = "x"', "card.name in {} does not apply"),
        (
            'output_schema = {type = "object"}',
            "output_schema in {} does not apply with --agent or --all-agents; move it",
        ),
        (
            '[agents.desk]\noutput_schema = {type = "objct"}',
            "agents.desk.output_schema in {} is wrong: it is not a valid JSON Schema at type.",
        ),
        ('output_schema = {"$schema" = "urn:none"}', "output_schema in {} is wrong: its $schema is not a known draft"),
        ("[agents.other]", "{} has settings for the agent 'other'; add it with --agent"),
        ("[agents.desk]\nskill = []", "agents.desk.skill in {} is not a setting; did you mean skills?"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(tmp_path, text, words):
    (path := tmp_path / "a2a.toml").write_text(text)
    with pytest.raises(KernelError) as refusal:
        config.load(path, Published(("desk",)))
    assert str(refusal.value).startswith(words.format(path))
