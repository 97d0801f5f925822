"""Reloads, broken streams and retried steps. The page must end with each word once."""

import pytest

from agentkernel_server.testing import Call, Gate, Reply
from tests.gateway.ui_clients.transcripts import Step, Tool

pytestmark = pytest.mark.single_node

ORDERS = Call("orders", {})
LOOKED = Step("Looking.", tools=[Tool("orders", output="kettle")])


@pytest.mark.parametrize("thinking", ["", "Hmm."], ids=["text", "thinking"])
@pytest.mark.parametrize("reloads", [False, True], ids=["same page", "reloaded"])
async def test_a_resume_replays_the_unfinished_reply(open_page, session, model, reloads, thinking):
    await session.register("orders")
    gate = Gate()
    model.script("Hello.", Reply("Looking.", thinking=thinking, calls=[ORDERS]), Reply(["A ", gate, "kettle."]))
    page = await open_page()
    await page.send("Hi")
    await page.idle()
    await page.send("My order?")
    await session.answer("kettle")
    earlier, looked = ("Hi", [Step("Hello.")], "My order?"), Step(LOOKED.text, thinking, LOOKED.tools)
    await page.shows(*earlier, [looked, Step("A ", is_streaming=True)])
    await page.do("disconnect")
    await page.idle()

    page = await open_page() if reloads else page
    await page.resume()
    await page.shows(*earlier, [looked, Step("A ", is_streaming=True)])
    gate.open()

    await page.holds(*earlier, [looked, Step("A kettle.")])
    assert len(model.requests) == 3


async def test_a_resume_with_nothing_unfinished_changes_nothing(open_page, model):
    page = await open_page()
    await page.resume()
    await page.holds()
    model.script(Reply("Hello.", thinking="Hmm."))
    await page.send("Hi")
    before = await page.holds("Hi", [Step("Hello.", "Hmm.")])

    await page.resume()

    assert (await page.idle()).messages == before.messages


@pytest.mark.parametrize("thinking", [("", ""), ("Wrong idea.", "Right idea.")], ids=["text", "thinking"])
@pytest.mark.parametrize("earlier", [[], [LOOKED]], ids=["first step", "second step"])
async def test_a_retry_takes_back_the_lost_attempt(open_page, session, model, earlier, thinking):
    await session.register("orders")
    lost = Reply(["Wrong ", gate := Gate()], thinking=thinking[0], calls=[Call("orders", {"lost": True})], cut=True)
    model.script(*[Reply("Looking.", calls=[ORDERS])] * len(earlier), lost, Reply("Right.", thinking=thinking[1]))
    page = await open_page()
    await page.send("Hi")
    if earlier:
        await session.answer("kettle")
    await page.shows("Hi", [*earlier, Step("Wrong ", thinking[0], is_streaming=True)])

    gate.open()

    await page.holds("Hi", [*earlier, Step("Right.", thinking[1])])


async def test_a_retry_without_thinking_takes_back_the_lost_thinking(open_page, model, protocol):
    model.script(Reply(thinking="Wrong idea.", cut=True), "Right.")
    page = await open_page()
    await page.send("Hi")

    if protocol == "ai-sdk":
        await page.holds("Hi", [Step("Right.")])
    else:  # The client's last reasoning message can only be emptied.
        contents = [(each["role"], each["content"]) for each in (await page.idle()).messages]
        assert contents == [("user", "Hi"), ("reasoning", ""), ("assistant", "Right.")]


async def test_answers_that_are_sent_again_after_a_broken_stream_repeat_nothing(open_page, session, model, protocol):
    await session.register("refund", approval="blocking")
    model.script(Reply(calls=[Call("refund", {})]), Reply(["It is ", gate := Gate(), "done."], thinking="Hmm."))
    page, refunded = await open_page(), Step(tools=[Tool("refund", output="ok", approved=True)])
    await page.send("Hi")
    await page.idle()
    await page.decide(True)
    await session.answer("ok")
    await page.shows("Hi", [refunded, Step("It is ", "Hmm.", is_streaming=True)])
    await page.do("disconnect")
    await page.idle()

    # AG-UI's client insists on sending its decisions until a run has finished.
    await page.do("resend" if protocol == "ai-sdk" else "resume")
    gate.open()

    await page.holds("Hi", [refunded, Step("It is done.", "Hmm.")])


@pytest.mark.parametrize("protocol", ["ag-ui"])
async def test_a_snapshot_puts_the_turns_of_another_page_in_their_place(open_page, model):
    model.script(*(Reply(text, thinking="Hmm.") for text in ("One.", "Two.", "Three.")))
    page, other = await open_page(), await open_page()
    for each, text in (page, "1"), (other, "2"), (page, "3"):
        await each.send(text)
        await each.idle()

    await page.holds("1", [Step("One.", "Hmm.")], "2", [Step("Two.", "Hmm.")], "3", [Step("Three.", "Hmm.")])


class TestRestart:
    @pytest.fixture
    async def kernel(self, new_kernel, kernel):
        return await new_kernel(env=kernel.env)

    async def test_a_restart_takes_back_the_lost_attempt_and_keeps_the_answers(self, open_page, kernel, model):
        located, gate = Step(tools=[Tool("locate", output={"city": "Oslo"})]), Gate()
        lost = Reply(["You are ", Gate(), "lost."], thinking="Hmm.")
        model.script(Reply(calls=[Call("locate", {})]), lost, Reply(["In ", gate, "Oslo."], thinking="Aha."))
        page = await open_page(holds_calls=True)
        await page.send("Hi")
        await page.idle()
        await kernel.crash_and_restart()
        await page.do("release")
        await page.shows("Hi", [located, Step("You are ", "Hmm.", is_streaming=True)])

        await kernel.crash_and_restart()

        assert (await page.idle()).error is not None
        await page.resume()
        await page.shows("Hi", [located, Step("In ", "Aha.", is_streaming=True)])
        gate.open()
        assert (await page.holds("Hi", [located, Step("In Oslo.", "Aha.")])).ran == [{}]
