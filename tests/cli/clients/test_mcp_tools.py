"""Tool definitions and results as real MCP servers send them."""

import base64
import json

import pytest

from agentkernel_cli.clients.tools.mcp.entry import Entry
from agentkernel_cli.clients.tools.mcp.server import Server
from agentkernel_client import ToolCall
from tests.cli.clients.driving import raw_server, write_servers
from tests.cli.clients.test_files import PNG

pytestmark = pytest.mark.edits_history
REVISIONS = pytest.mark.parametrize("revision", ["2025", "2026"])
BY_ID = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
BY_NAME = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
ORDERS = {"orders": [{"id": 1, "item": "thé"}, {"id": 2, "item": "café"}]}
AS_JSON = json.dumps(ORDERS, ensure_ascii=False)


def text(words):
    return {"type": "text", "text": words}


def encoded(data):
    return base64.b64encode(data).decode()


@REVISIONS
async def test_every_tool_that_can_be_served_is_and_each_other_one_is_named(
    agent, with_tools, config, tmp_path, notes, revision
):
    usable = {
        "any_of": {"inputSchema": {"anyOf": [BY_ID, BY_NAME]}},
        "ref": {"inputSchema": {"$ref": "#/$defs/a", "$defs": {"a": BY_ID}}},
        "no_type": {"inputSchema": {"properties": BY_ID["properties"]}},
        "nullable": {"inputSchema": BY_ID | {"type": ["object", "null"]}},
        "no_schema": {},
        "php": {"inputSchema": {"type": "object", "properties": [], "required": None}},
        "loose": {"inputSchema": {"type": "object", "properties": {"id": "integer"}, "required": True}},
        "infinite": {"inputSchema": {"type": "object", "properties": {"id": {"maximum": float("inf")}}}},
        "bad_output": {"inputSchema": BY_ID, "outputSchema": {"type": "array", "items": {"$ref": "#/absent"}}},
        "bad_extras": {"inputSchema": BY_ID, "description": 7, "annotations": {"readOnlyHint": "?"}, "icons": "x"},
        "not_utf8": {"inputSchema": BY_ID, "description": "cafBAD_BYTE"},
        "odd name/é.v2": {"inputSchema": BY_ID},
    }
    unusable = {
        "array": {"inputSchema": {"type": "array"}},
        "words": {"inputSchema": "an id"},
        "dangling": {"inputSchema": {"type": "object", "properties": {"id": {"$ref": "#/absent"}}}},
        "long" * 200: {"inputSchema": BY_ID},
    }
    if revision == "2026":
        unusable["header"] = {"inputSchema": {"properties": {"id": {"type": "integer", "x-mcp-header": "a b"}}}}
    tools = [{"name": name} | rest for name, rest in (unusable | usable).items()]
    await with_tools(mcp=write_servers(config, raw=raw_server(tmp_path, [{}, None, *tools, "ref"], revision)))

    assert {name for name in await agent.tools() if "__" in name} == {f"raw__{name}" for name in usable}
    for name in usable.keys() - {"odd name/é.v2"}:
        assert await agent.use(f"raw__{name}", id=1) == '{"id": 1}'
    assert "invalid" in await agent.fails("raw__any_of", other=1)
    assert "invalid" in await agent.fails("raw__ref", other=1)
    for words in (*unusable, "number 1", "number 2", "'ref'"):
        assert sum(words in note for note in notes) == 1, words


@REVISIONS
async def test_structured_content_reaches_the_model_once(agent, with_tools, config, tmp_path, revision):
    await with_tools(mcp=write_servers(config, raw=raw_server(tmp_path, ["say"], revision)))
    reordered = json.dumps(
        {"orders": [{"item": each["item"], "id": each["id"]} for each in ORDERS["orders"]]}, indent=2
    )
    for texts, structured, added in [
        (["Found 2 orders."], ORDERS, [AS_JSON]),
        (['{"orders": 2}'], ORDERS, [AS_JSON]),
        (["Found 2."], [1, 2], ["[1, 2]"]),
        (["2"], {"unpaid": 2}, ['{"unpaid": 2}']),
        ([], ORDERS, [AS_JSON]),
        ([reordered], ORDERS, []),
        (["Found 2 orders.", f"```json\n{AS_JSON}\n```"], ORDERS, []),
        (["Done."], {"result": "Done."}, []),
        (["a", '{"b": 1}'], {"result": ["a", {"b": 1}]}, []),
    ]:
        result = {"structuredContent": structured} | ({"content": list(map(text, texts))} if texts else {})
        assert await agent.use("raw__say", result=result) == "\n".join(texts + added)
    failure = {"content": [text("Failed.")], "structuredContent": {"code": 7}, "isError": True}
    assert await agent.fails("raw__say", result=failure) == 'Failed.\n{"code": 7}'


@REVISIONS
async def test_each_content_block_is_passed_on_or_named_and_none_spoils_the_rest(
    agent, with_tools, config, tmp_path, revision
):
    await with_tools(mcp=write_servers(config, raw=raw_server(tmp_path, ["say"], revision)))

    def blob(kind, data):
        return {"type": "resource", "resource": {"uri": "file:///a", "mimeType": kind, "blob": encoded(data)}}

    blocks = [
        (text("Hello.") | {"annotations": {"priority": 9}}, "Hello."),
        ({"type": "image", "data": f"data:image/png;base64,{encoded(PNG)}"}, None),
        (blob("application/octet-stream", PNG), None),
        ({"type": "image", "mimeType": "image/png", "data": "iVBOR"}, "[Content of the type image/png is left out.]"),
        (
            {"type": "audio", "mimeType": "audio/wav", "data": encoded(b"RIFF0000WAVE")},
            "[Content of the type audio/wav is left out.]",
        ),
        (blob("text/csv", "a,é".encode()), "a,é"),
        (blob("application/pdf", b"%PDF-1"), "[Content of the type application/pdf at file:///a is left out.]"),
        ({"type": "resource_link", "uri": "file:///b", "name": "b", "description": "A log."}, "[b](file:///b) A log."),
        ({"type": "video"}, "[Content of the type video is left out.]"),
    ]
    content = [block for block, _ in blocks]
    result = {"content": content, "structuredContent": {"content": content}}
    outcome = await agent.outcome(await agent.begin("raw__say", result=result))
    assert outcome["content"].splitlines() == [line for _, line in blocks if line]
    assert len(outcome["images"]) == 2 and not outcome["is_error"]


@REVISIONS
async def test_large_integers_pass_through_the_bridge_exactly(tmp_path, revision):
    async def publish():
        pass

    numbers = {"ids": [2**53 + 1, -(2**63) - 1, 89014103211118510720, 10**40 + 1]}
    server = Server("raw", Entry(**raw_server(tmp_path, ["say"], revision)), print, str, publish)
    try:
        assert (await server.call("say", ToolCall(call_id="1", input=numbers))).content == json.dumps(numbers)
        rounded = json.dumps({"ids": list(map(float, numbers["ids"]))})
        given = {"result": {"content": [text(rounded)], "structuredContent": numbers}}
        result = await server.call("say", ToolCall(call_id="2", input=given))
        assert result.content == f"{rounded}\n{json.dumps(numbers)}"
    finally:
        await server.stop(drain=False)
