"""Sending, editing and regenerating, and the history that a new page loads."""

import base64
from unittest.mock import ANY

import pytest

from agentkernel_server.testing import Call, Failure, Gate, Reply, Search
from tests.gateway.ui_clients.transcripts import Question, Step, Tool
from tests.providers.sessions import PNG

pytestmark = pytest.mark.single_node


def note(text):
    return {"name": "note.txt", "type": "text/plain", "data": base64.b64encode(text.encode()).decode()}


def turns(model):
    return [turn.text for turn in model.requests[-1].turns]


ALL = Step("Looking.", "Which order?", [Tool("orders", {"limit": 2}, {"item": "kettle"})])


@pytest.mark.parametrize(
    ("viewer", "first_step"),
    [
        ({"as_backend": True}, ALL),
        ({"show": ["tools", "thinking"]}, ALL),
        ({"show": ["thinking"]}, Step("Looking.", "Which order?", [Tool("orders")])),
        ({"show": []}, Step("Looking.", tools=[Tool("orders")])),
    ],
    ids=["backend", "show all", "show thinking", "show nothing"],
)
async def test_the_stream_and_the_history_give_what_the_token_may_see(open_page, session, model, viewer, first_step):
    await session.register("orders")
    model.script(
        Reply("Looking.", thinking="Which order?", calls=[Call("orders", {"limit": 2})]), "A kettle 🙂", "Bye."
    )
    page = await open_page(**viewer)
    await page.send("What did I buy?")
    await session.answer({"item": "kettle"})

    chat = "What did I buy?", [first_step, Step("A kettle 🙂")]
    streamed = await page.holds(*chat)
    assert (streamed.ran, streamed.posts) == ([], 1)
    assert model.requests[0].system == "Help the customer."

    reloaded = await open_page(**viewer)
    assert (await reloaded.holds(*chat)).messages == streamed.messages
    await reloaded.send("Thanks")
    await reloaded.holds(*chat, "Thanks", [Step("Bye.")])
    assert turns(model) == ["What did I buy?", "Looking.", '{"item":"kettle"}', "A kettle 🙂", "Thanks"]


@pytest.mark.parametrize(("show", "error"), [(["tools"], "No database."), ([], "The tool failed.")])
async def test_a_tool_that_fails(open_page, client, session, model, show, error):
    await session.register("orders")
    model.script(Reply(calls=[Call("orders", {})]), "Sorry.")
    page = await open_page(show=show)
    await page.send("Hi")
    call = await session.next_call()
    await client.call("tool.execute.result", call_id=call["call_id"], result="No database.", is_error=True)

    chat = "Hi", [Step(tools=[Tool("orders", output=error, state="output-error")]), Step("Sorry.")]
    await page.holds(*chat)
    await (await open_page(show=show)).holds(*chat)


async def test_files_reach_the_model_and_come_back_in_the_history(open_page, model):
    model.script("A dot and a note.")
    files = [{"type": "image/png", "data": PNG}, note("Buy tea")]
    page = await open_page()
    await page.send("What are these?", files=files)

    chat = Question("What are these?", files), [Step("A dot and a note.")]
    await page.holds(*chat)
    assert (PNG.encode() in model.requests[0].raw, "Buy tea" in model.requests[0].text) == (True, True)
    await (await open_page()).holds(*chat)


@pytest.mark.parametrize("reloads", [False, True], ids=["same page", "reloaded"])
@pytest.mark.edits_history
async def test_an_edit_and_a_regeneration_replace_what_followed(open_page, model, reloads):
    model.script("One.", "Two.", "Three.", "Second.", "Deux.", "Un.")
    page = await open_page()
    for text in "1", "2", "3":
        await page.send(text)
        await page.idle()
    page = await open_page() if reloads else page

    await page.send("2nd", replacing=2)
    await page.holds("1", [Step("One.")], "2nd", [Step("Second.")])
    assert turns(model) == ["1", "One.", "2nd"]

    await page.do("regenerate", question=2)
    await page.holds("1", [Step("One.")], "2nd", [Step("Deux.")])
    assert turns(model) == ["1", "One.", "2nd"]

    await page.do("regenerate", question=0)
    await page.holds("1", [Step("Un.")])
    assert turns(model) == ["1"]
    await (await open_page()).holds("1", [Step("Un.")])


async def test_an_edit_that_changes_only_a_file(open_page, model):
    model.script("Tea.", "Milk.")
    page = await open_page()
    await page.send("Read it", files=[note("Buy tea")])
    await page.idle()

    await page.send("Read it", files=[note("Buy milk")], replacing=0)

    await page.holds(Question("Read it", [note("Buy milk")]), [Step("Milk.")])
    assert ("Buy tea" in model.requests[1].text, "Buy milk" in model.requests[1].text) == (False, True)


@pytest.mark.parametrize("as_backend", [False, True], ids=["user", "backend"])
async def test_a_failed_run_is_an_error_and_can_be_regenerated(open_page, model, as_backend):
    model.script(Reply("Half an", cut=True), Failure(400, "The provider's secret"), "Hello.")
    page = await open_page(as_backend=as_backend)
    await page.send("Hi")

    failed = await page.idle()
    assert "The provider's secret" in failed.error if as_backend else failed.error.startswith("The agent could not")
    assert ("Half" in str(failed.messages), failed.posts) == (False, 1)
    await (await open_page()).holds("Hi")

    await page.do("regenerate", question=0)
    await page.holds("Hi", [Step("Hello.")])


async def test_a_cancelled_reply_keeps_its_text(open_page, session, model):
    model.script(Reply(["Once upon ", Gate(), "a time"]), "Fine.")
    page = await open_page()
    await page.send("A story")
    await page.shows("A story", [Step("Once upon ", is_streaming=True)])

    await session.call("run.cancel")

    await page.holds("A story", [Step("Once upon ")])
    await page.send("Enough")
    chat = "A story", [Step("Once upon ")], "Enough", [Step("Fine.")]
    await page.holds(*chat)
    await (await open_page()).holds(*chat)


async def test_a_refusal_is_the_error_that_the_page_shows(open_page, model):
    page = await open_page()
    await page.send("Look", files=[{"type": "image/png", "data": "bm90IGFuIGltYWdl"}])

    assert "images" in (await page.idle()).error
    assert model.requests == []


@pytest.mark.parametrize("protocol", ["ai-sdk"])
async def test_a_citation_is_a_source(open_page, session, model):
    await session.use(model, "claude")
    model.script(Reply("Sunny.", searches=[Search("weather", "https://example.com/oslo", "Oslo", "Sun")]))
    page = await open_page()
    await page.send("The weather?")

    messages = (await page.idle()).messages
    source = {"type": "source-url", "sourceId": ANY, "url": "https://example.com/oslo", "title": "Oslo"}
    assert messages[1]["parts"] == [{"type": "step-start"}, {"type": "text", "text": "Sunny.", "state": "done"}, source]
    assert (await (await open_page()).idle()).messages == messages
