"""On well-formed streams, our parsers and the vendors' read the same reply."""

import httpx
import ollama
import pytest
from ollama._types import ChatRequest, SubscriptableBaseModel

from agentkernel_server.providers.apis.spec import APIS
from agentkernel_server.providers.config.resolved import ProviderConfig
from agentkernel_server.testing import Call, FakeModel, Reply
from tests.providers.streams import PROTOCOLS, outcome
from tests.providers.vendor_readers import ASKED, SDKS
from tests.store.folders import PIXEL

REPLIES = {
    "text": Reply('Café 棚 📦 "quoted"\nnext line', input_tokens=50, output_tokens=7),
    "calls": Reply("Looking.", calls=[Call("find", {"item": "näils", "n": [1, None]}), Call("ping")]),
    "thinking": Reply("Done.", thinking="Count the boxes.", calls=[Call("ping")], input_tokens=9, cache_read_tokens=4),
    "limit": Reply("Cut sh", stop_reason="max_tokens"),
}


REQUESTS = {
    "openai": {"messages": ASKED, "stream_options": {"include_usage": True}},
    "openai_responses": {"input": ASKED},
    "claude": {"messages": ASKED, "max_tokens": 99},
    "ollama": {"messages": ASKED},
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_our_parser_agrees_with_the_vendors(protocol):
    async with FakeModel() as model, httpx.AsyncClient(trust_env=False) as http:
        url = APIS[protocol].url(ProviderConfig(base_url=model.url), APIS[protocol].chat_path)
        for name, reply in REPLIES.items():
            model.script(reply)
            request = {"model": "m", "stream": True, **REQUESTS[protocol]}
            response = await http.post(url, json=request, headers={"anthropic-version": "2023-06-01"})
            theirs, ours = SDKS[protocol](response.content), outcome(protocol, [response.content])
            assert theirs["text"] == reply.text
            assert {field: ours[field] for field in theirs} == theirs, name


def unknown_to(model, given):
    """The names in a request, at any depth, that the model dropped when it read it."""
    if isinstance(given, list):
        return set().union(*(unknown_to(*pair) for pair in zip(model, given, strict=True)))
    if not isinstance(model, SubscriptableBaseModel):
        return set()
    known = given.keys() & type(model).model_fields.keys()
    return (given.keys() - known).union(*(unknown_to(model[name], given[name]) for name in known))


async def test_ollamas_sdk_knows_all_of_our_request_but_what_only_its_server_has(session, model):
    await session.use(model, "ollama", max_tokens=50, temperature=0.5, thinking="high", supports_image=True)
    await session.call("system_prompt.set", system_prompt="Be brief.")
    await session.register("look", schema={"type": "object", "properties": {"at": {"type": "string"}}})
    model.script(Reply(thinking="Hm.", calls=[Call("look", {"at": "sky"})]), "Blue.")
    run_id = await session.begin("What colour?", images=[PIXEL])
    await session.answer()
    await session.end_of(run_id)
    body = model.requests[-1].body
    # Left as plain mappings, these two would be taken unread.
    messages = [
        ollama.Message(**each | {"images": [{"value": data} for data in each.get("images", ())]})
        for each in body["messages"]
    ]
    options = ollama.Options(**body["options"])
    read = ChatRequest(**body).model_copy(update={"messages": messages, "options": options})
    assert unknown_to(read, body) == {"truncate", "shift", "id", "tool_call_id"}
