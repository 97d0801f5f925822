"""What counts as the answer: commentary, thinking with no opening tag, refusals and empty replies."""

import pytest

from agentkernel_server.providers.response.tags import split_unopened
from agentkernel_server.testing import Call, Raw, Reply
from tests.harness import APIS
from tests.providers import streams
from tests.providers.sessions import ITEM, retries, shown, streamed

RESPONSES = "openai_responses"
TAGGED_APIS = ["openai", "ollama", RESPONSES]
UNOPENED = "Okay, they want a capital.\n</think>\n\nOslo."


async def test_commentary_before_the_final_answer_is_thinking_and_goes_back_as_commentary(session, model):
    await session.use(model, RESPONSES)
    model.script(Reply('{"item":"nails"}', commentary="Let me count."))
    result = await session.send("What is there?", output_schema=ITEM)
    assert (result["content"], result["output"]) == ('{"item":"nails"}', {"item": "nails"})
    assert (streamed(session), streamed(session, "thinking")) == (result["content"], "Let me count.")

    await session.send("Thanks")
    sent = [(item["phase"], item["content"]) for item in model.requests[1].body["input"] if "phase" in item]
    assert sent == [("commentary", "Let me count."), ("final_answer", '{"item":"nails"}')]


async def test_commentary_before_a_call_is_text(session, model):
    await session.use(model, RESPONSES)
    await session.register("ping")
    model.script(Reply("Let me look. ", calls=[Call("ping")]), "Found.")
    run_id = await session.begin("Go")
    await session.answer()
    await session.end_of(run_id)
    assert streamed(session) == "Let me look. Found."


def message(index, phase, text):
    delta = {"type": "response.output_text.delta", "output_index": index, "delta": text}
    return streams.item("added", index, type="message"), delta, streams.item("done", index, phase=phase)


@pytest.mark.parametrize("second, answer", [("12", "12"), ("34", "12\n\n34")])
async def test_two_final_answers_are_neither_doubled_nor_run_together(session, model, second, answer):
    await session.use(model, RESPONSES)
    model.script(Raw(streams.responses(*message(0, "final_answer", "12"), *message(1, "final_answer", second))), "Ok.")
    assert (await session.send("Count"))["content"] == shown(session) == answer
    assert (await session.send("Thanks"))["content"] == "Ok."


async def test_commentary_that_is_labelled_only_when_it_ends_is_voided(session, model):
    await session.use(model, RESPONSES)
    model.script(Raw(streams.responses(*message(0, "commentary", "Hm."), *message(1, "final_answer", "Four."))))
    assert (await session.send("Count"))["content"] == shown(session) == "Four."


@pytest.mark.parametrize("api", TAGGED_APIS)
async def test_thinking_with_no_opening_tag_is_corrected_once_and_then_streams_as_thinking(session, model, api):
    await session.use(model, api)
    model.script(UNOPENED, Reply(list(UNOPENED)))
    for _ in range(2):
        assert (await session.send("Norway?"))["content"] == shown(session) == "Oslo."
        assert shown(session, "thinking").strip() == "Okay, they want a capital."

    assert ([retry["stage"] for retry in retries(session)], len(model.requests)) == (["thinking"], 2)
    assert model.requests[1].turns[1].text == "Oslo."
    assert [block["type"] for block in (await session.messages())[-1]["content"]] == ["thinking", "text"]


async def test_a_model_that_is_known_to_omit_the_opening_tag_needs_no_correction(session, model):
    await session.use(model, model="Qwen/Qwen3-30B-A3B-Thinking-2507")
    model.script(UNOPENED, Reply("Bergen.", thinking="The server has a reasoning parser now."))
    await session.send("Norway?")
    await session.send("And then?")
    assert (streamed(session), retries(session)) == ("Oslo.Bergen.", [])


@pytest.mark.parametrize("answer", ["Plain.", "The tag </think> ends thinking."])
async def test_an_answer_that_was_taken_for_thinking_is_corrected(session, model, answer):
    model.script(UNOPENED, answer, answer)
    for _ in range(3):
        result = await session.send("Hello")
    assert result["content"] == shown(session) == answer
    assert [message["text"] for message in await session.messages()][1::2] == ["Oslo.", answer, answer]
    assert len(retries(session)) == 2


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (UNOPENED, "Oslo."),
        ("Hm.\r\n</think>\r\nOslo.", "Oslo."),
        ("They want a capital.</think>Oslo.", "Oslo."),
        ("</think>\n\nOslo.", "Oslo."),
        ("```py\nx\n```\n</think>\nUse </think> here.", "Use </think> here."),
        ("the answer is 4</think>\n\n4", "4"),
        ('I will answer "Oslo."</think>Oslo.', "Oslo."),
        ('The log shows "I am done.</think>" and then the answer.', None),
        ("The tag </think> ends thinking.", None),
        ("It ends with `</think>`.\n\nThat is all.", None),
        ("</think> is the closing tag.", None),
        ("The closing tag is:\n</think>\n\nIt ends thinking.", None),
        ("For example\n```\nHm.\n</think>\n\nHi\n```", None),
        ("It looks like\n<think>\nHm.\n</think>\n\nHi", None),
        ('{"log": "Done.</think>Hi"}', None),
    ],
)
def test_a_closing_tag_ends_thinking_unless_the_text_only_mentions_it(text, answer):
    assert (split_unopened(text) or (None, None))[1] == answer


@pytest.mark.parametrize("api", TAGGED_APIS)
async def test_think_tags_are_taken_out_and_a_mention_stays_whole(session, model, api):
    await session.use(model, api)
    mention = "Models close with </think> and then answer."
    model.script(Reply(list("<think>Hm.</think>\n\nOslo.")), mention)
    assert [(await session.send("Hello"))["content"] for _ in range(2)] == ["Oslo.", mention]
    assert (streamed(session), streamed(session, "thinking")) == (f"Oslo.{mention}", "Hm.")


@pytest.mark.parametrize("api", ["claude", "openai", RESPONSES])
async def test_a_refusal_has_its_reason_and_is_never_repaired(session, model, api):
    await session.use(model, api)
    model.respond_with(lambda request: Reply(refusal="That could cause harm."))
    result = await session.send("Do it")
    failure = await session.refused("session.send", message="Do it as JSON", output_schema=ITEM)

    assert (result["stop_reason"], "That could cause harm." in result["refusal"]) == ("refusal", True)
    for event_type in ("model.step", "model.completed"):
        assert session.events(event_type)[0]["payload"]["refusal"] == result["refusal"]
    assert (failure["code"], "That could cause harm." in failure["error"]) == ("output_invalid", True)
    assert len(model.requests) == 2


@pytest.mark.parametrize("api", ["claude", "openai", RESPONSES])
async def test_a_filtered_reply_has_a_reason_too(session, model, api):
    await session.use(model, api)
    model.script(Reply("Step one: ", stop_reason="refusal"))
    assert "stopped the reply" in (await session.send("Do it"))["refusal"]


@pytest.mark.parametrize(
    "empty", [Reply(output_tokens=3), Reply("\n\n"), Reply(thinking="Hm.")], ids=["none", "blank", "thinking"]
)
@pytest.mark.parametrize("api", APIS)
async def test_an_empty_answer_to_a_user_is_retried_and_then_fails(session, model, api, empty):
    await session.use(model, api)
    model.script(empty, "Here.")
    assert (await session.send("Hello"))["content"] == shown(session) == "Here."

    model.respond_with(lambda request: empty)
    failure = await session.refused("session.send", message="Hello?")
    assert (failure["code"], "empty reply" in failure["error"], len(model.requests)) == ("provider_error", True, 6)
    assert failure["usage"]["output_tokens"] >= 4


async def test_a_model_may_have_nothing_to_add_to_a_tools_result(session, model):
    await session.register("ping")
    model.script(Reply(calls=[Call("ping")]), Reply(output_tokens=2))
    run_id = await session.begin("Go")
    await session.answer()
    assert ((await session.end_of(run_id))["status"], len(model.requests)) == ("completed", 2)


@pytest.mark.parametrize(
    ("closing", "output_tokens"),
    [
        ({"choices": [], "usage": {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 550}}, 510),
        ({"choices": [], "usage": {"prompt_tokens": 40, "completion_tokens": 10, "total_tokens": 0}}, 10),
        (streams.chunk("stop") | {"x_groq": {"usage": {"prompt_tokens": 40, "completion_tokens": 7}}}, 7),
    ],
)
def test_usage_is_found_wherever_it_is_and_includes_thinking(closing, output_tokens):
    body = streams.sse(streams.chunk(content="Hi"), closing) + streams.DONE
    assert streams.outcome("openai", body)["usage"] == (40, output_tokens, 0)


async def test_a_reply_that_spends_its_whole_limit_on_thinking_says_so(session, model):
    model.script(Reply("", thinking="Let me see", stop_reason="max_tokens"))
    assert "raise max_tokens" in (await session.send("Hello"))["warnings"][0]


async def test_a_filter_of_another_name_is_a_refusal_too(session, model):
    model.script(Raw(streams.chat(finish="sensitive")))
    assert (await session.send("Hello"))["stop_reason"] == "refusal"
