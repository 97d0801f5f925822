"""Tools that the provider runs itself, and citations."""

import json

import pytest

from agentkernel_server.testing import Failure, FakeModel, Raw, Reply, Search
from tests.gateway.access.guard import bearer, files_with, new_token
from tests.providers import streams
from tests.providers.sessions import ITEM, configured_kernel, tool_turn

RESPONSES = "openai_responses"
TOOLS = {"claude": {"type": "web_search_20250305", "name": "web_search"}, RESPONSES: {"type": "web_search"}}
SEARCH = Search("capital of Norway", "https://example.com/oslo", "Oslo", "Oslo is the capital.")


def blocks_of(request):
    return [block["type"] for message in request.body["messages"][1:2] for block in message["content"]]


@pytest.fixture
async def claude(session, model):
    return await session.use(model, "claude", model="claude-sonnet-5-6", provider_tools=[TOOLS["claude"]])


@pytest.mark.parametrize("api", [*TOOLS, "openai"])
async def test_citations_have_one_shape_in_events_history_and_the_result(session, model, api):
    await session.use(model, api, provider_tools=[TOOLS[api]] if api in TOOLS else [])
    model.script(Reply("🙂 It is Oslo.", searches=[SEARCH]))
    result = await session.send("Norway's capital?")

    (citation,) = result["citations"]
    assert citation.items() >= {"url": SEARCH.url, "title": "Oslo", "start": 0, "end": 13}.items()
    assert (result["content"], result["tool_calls_made"]) == ("🙂 It is Oslo.", 0)
    assert (await session.messages())[-1]["content"][-1]["citations"] == [citation]
    for event_type in ("model.step", "model.completed"):
        assert (await session.event(event_type))["payload"]["citations"] == [citation]
    assert (await session.call("run.get", run_id=result["run_id"]))["citations"] == [citation]


@pytest.mark.parametrize(("api", "block"), [("claude", b"web_search_tool_result"), (RESPONSES, b"web_search_call")])
async def test_the_tools_go_beside_the_clients_and_their_blocks_go_back_only_to_the_same_model(
    new_kernel, connect, model, api, block
):
    kernel = await new_kernel()
    session = await (await connect(kernel)).session().use(model, api, provider_tools=[TOOLS[api]])
    await session.register("lookup", schema=ITEM)
    model.script(Reply("It is Oslo.", thinking="Search.", searches=[SEARCH]))
    await session.send("Norway's capital?")
    await kernel.crash_and_restart()
    session = (await connect(kernel)).session(session.id)
    await session.register("lookup", schema=ITEM)
    request = await tool_turn(session, model)

    assert (request.tools, request.body["tools"][-1]) == (["lookup"], TOOLS[api])
    assert (block in request.raw, SEARCH.query.encode() in request.raw) == (True, True)
    await session.call("provider.update", model="other")
    await session.send("Sure?")
    assert (block in model.requests[-1].raw, model.requests[-1].turns[1].text) == (False, "It is Oslo.")


async def test_claudes_cited_blocks_are_one_text_with_offsets_and_go_back_as_they_came(claude, model):
    cited = {"type": "char_location", "cited_text": "Oslo.", "document_index": 0, "document_title": "facts"}
    events = [
        *streams.text_block(0, "First."),
        *streams.block(1, {"type": "redacted_thinking", "data": "hidden"}),
        *streams.text_block(2, "It is "),
        *streams.block(3, {"type": "text", "text": "Oslo"}, {"type": "citations_delta", "citation": cited}),
        *streams.text_block(4, " "),
        *streams.text_block(5, "today."),
    ]
    model.script(Raw(streams.claude(*events)))
    result = await claude.send("Norway's capital?")
    await claude.send("Sure?")

    assert result["citations"] == [{"title": "facts", "cited_text": "Oslo.", "start": 12, "end": 16}]
    assert result["content"][12:16] == "Oslo"
    assert model.requests[1].body["messages"][1]["content"][2:] == [
        {"type": "text", "text": "It is "},
        {"type": "text", "text": "Oslo", "citations": [cited]},
        {"type": "text", "text": " today."},
    ]


async def test_a_paused_search_goes_on_from_its_own_blocks_and_is_one_message(claude, model):
    await claude.call("context.seed.add", content="It is noon.", position="end")
    paused = Reply(thinking="Search.", searches=[SEARCH], stop_reason="pause_turn", input_tokens=1000)
    model.script(paused, Reply("It is Oslo.", thinking="Found.", input_tokens=5000))
    result = await claude.send("Norway's capital?")
    estimate = (await claude.call("context.preview"))["stats"]["estimated_tokens"]
    await claude.send("Sure?")

    _, resumed, later = model.requests
    assert (result["content"], result["traces"], result["usage"]["input_tokens"]) == ("It is Oslo.", 1, 6000)
    assert (len(resumed.body["messages"]), blocks_of(resumed)) == (2, ["thinking", "server_tool_use"])
    assert blocks_of(later) == ["thinking", "server_tool_use", "web_search_tool_result", "thinking", "text"]
    assert 1000 < estimate < 1100


@pytest.mark.edits_history
async def test_a_turn_that_never_stops_pausing_counts_towards_the_runs_limits(claude, model):
    model.respond_with(lambda request: Reply(searches=[SEARCH], stop_reason="pause_turn"))
    failure = await claude.refused("session.send", message="Search", limits={"max_steps": 2})
    assert (failure["code"], len(model.requests)) == ("budget_exceeded", 16)

    model.respond_with(None)
    assert (await claude.send("Never mind"))["status"] == "completed"


@pytest.mark.edits_history
@pytest.mark.parametrize(
    ("api", "error"),
    [
        ("claude", "messages.1.content.1: Invalid `encrypted_content` in `search_result` block"),
        (RESPONSES, "Item with id 'ws_1' not found. Items are not persisted when `store` is set to false."),
    ],
)
async def test_blocks_that_the_provider_will_not_take_back_do_not_end_the_session(session, model, api, error):
    await session.use(model, api, provider_tools=[TOOLS[api]])
    model.script(Reply("It is Oslo.", searches=[SEARCH]), Failure(400, error))
    for message in ("Norway's capital?", "Sure?", "Really?"):
        await session.send(message)
    assert [SEARCH.query.encode() in request.raw for request in model.requests] == [False, True, False, False]


async def test_tool_choice_none_also_turns_off_the_providers_tools(claude, model):
    await claude.send("Hello", tool_choice="none")
    assert model.requests[0].body["tool_choice"] == {"type": "none"}


async def test_the_tools_are_dropped_with_their_api_or_their_origin(claude, model):
    assert (await claude.call("provider.update", model="other"))["provider"]["provider_tools"] == [TOOLS["claude"]]
    assert (await claude.call("provider.update", protocol="openai"))["provider"]["provider_tools"] == []
    await claude.call("provider.update", provider_tools=[TOOLS[RESPONSES]])
    async with FakeModel() as other:
        assert (await claude.call("provider.update", base_url=other.url))["provider"]["provider_tools"] == []


@pytest.mark.parametrize("tools", [[{}], [{"type": "function", "name": "f"}], ["web_search"], {"type": "web_search"}])
async def test_a_tool_that_the_provider_cannot_run_is_refused(session, tools):
    failure = await session.refused("provider.update", provider_tools=tools)
    assert (failure["code"], "provider_tools" in failure["error"]) == ("invalid_request", True)


async def test_a_tenant_gets_the_tools_only_through_a_profile_that_it_is_granted(new_kernel, connect, model, tmp_path):
    config = f"""
        [profiles.search]
        base_url = "{model.url}"
        protocol = "{RESPONSES}"
        model = "scripted"
        provider_tools = [{{ type = "web_search" }}]
        tenants = ["acme"]
    """
    kernel = await configured_kernel(new_kernel, tmp_path / "kernel", config, env={"AGENTKERNEL_TOKEN": "operator" * 4})
    granted, other = [
        (await connect(kernel, **bearer(new_token(kernel, tenant)))).session() for tenant in ("acme", "other")
    ]
    assert (await other.refused("provider.update", profile="search"))["code"] == "forbidden"
    assert (await granted.refused("provider.update", provider_tools=[TOOLS[RESPONSES]]))["code"] == "forbidden"

    shown = (await granted.call("provider.update", profile="search"))["provider"]["provider_tools"]
    await granted.call("provider.update", provider_tools=shown)
    await granted.send("Hello")
    assert (shown, model.requests[0].body["tools"]) == ([], [TOOLS[RESPONSES]])


async def test_a_token_in_a_tool_is_guarded_like_a_key(new_kernel, connect, model, tmp_path):
    tool = {"type": "web_search", "filters": {"allowed_domains": ["PRIVATE-token.example.com"]}}
    secret = {"AGENTKERNEL_SECRET_KEY": "a long secret, made for this test"}
    kernel = await new_kernel("--comm-log-dir", tmp_path / "frames", env=secret)
    session = await (await connect(kernel)).session().use(model, RESPONSES, provider_tools=[tool])
    await kernel.crash_and_restart()

    session = (await connect(kernel)).session(session.id)
    model.script(Failure(400, f"Bad: {json.dumps(tool)}"))
    failure = await session.refused("session.send", message="Hello")
    await session.call("provider.get")
    await session.call("context.preview", request=True)
    await kernel.stop()

    assert model.requests[0].body["tools"] == [tool]
    assert ("web_search" in failure["error"], "PRIVATE" in failure["error"]) == (True, False)
    assert files_with(tmp_path, "PRIVATE") == []


@pytest.mark.parametrize("start", ["<think>Search.</think>", "<think></think>\n", "Search.\n</think>\n"])
def test_a_citation_has_no_offsets_if_they_count_text_that_was_removed(start):
    cited = {"url": SEARCH.url, "start_index": len(start), "end_index": len(start) + 4}
    body = streams.chat(start, "Oslo", {"annotations": [{"type": "url_citation", "url_citation": cited}]})
    reply = streams.read("openai", [body.encode()])
    assert reply.content[-1] == {"type": "text", "text": "Oslo", "citations": [{"url": SEARCH.url}]}
