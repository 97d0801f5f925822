"""Media that a provider refuses is replaced with a note, so that it does not end the session."""

import struct

import pytest

from agentkernel_server.testing import Call, Failure, Reply
from tests.harness import APIS
from tests.providers.sessions import PDF, encoded, warnings

pytestmark = pytest.mark.edits_history


def png(width, height, padding=0):
    return encoded(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(9 + padding))


GOOD, LARGER, TALL = png(10, 10), png(20, 20, padding=99), png(1280, 9000)


def images_in(request):
    return [image for image in (GOOD, LARGER, TALL) if f'{image}"'.encode() in request.raw]


async def take_screenshots(session, model, *images):
    await session.register("screenshot")
    model.script(Reply(calls=[Call("screenshot")]))
    sending = await session.start("session.send", message="Look")
    call = await session.next_call()
    await session.client.call("tool.execute.result", call_id=call["call_id"], result="Taken", images=list(images))
    return await session.client.result(sending)


async def test_a_screenshot_that_claude_refuses_is_left_out_for_good_and_stays_in_history(new_kernel, connect, model):
    kernel = await new_kernel()
    session = await (await connect(kernel)).session().use(model, "claude", model="claude-sonnet-5-6")
    await session.send("Mine", images=[GOOD])
    result = await take_screenshots(session, model, LARGER, TALL)

    (warning,) = warnings(session)
    (holder,) = [message for message in await session.messages() if message["kind"] == "tool_result"]
    assert (warning["code"], warning["message_id"]) == ("media_refused", holder["message_id"])
    assert result["warnings"] == [warning["message"]]
    assert [image["source"]["data"] for image in holder["content"][0]["images"]] == [LARGER, TALL]

    await kernel.crash_and_restart()
    client = await connect(kernel)
    await client.call("session.fork", source_session_id=session.id, new_session_id="fork")
    for each in (client.session(session.id), client.session("fork"), client.session("fork")):
        assert "warnings" not in await each.send("And now?")
        assert images_in(model.requests[-1]) == [GOOD, LARGER]
        assert (
            sum("provider refused it" in turn.text for turn in model.requests[-1].turns if turn.role != "assistant")
            == 1
        )
    assert len(model.refusals) == 1

    await each.call("provider.update", model="other")
    await each.send("And you?")
    assert images_in(model.requests[-1]) == [GOOD, LARGER, TALL]


@pytest.mark.parametrize(
    ("api", "error"),
    [
        *((api, "Could not process image") for api in APIS),
        ("openai", "You uploaded an unsupported image. Please make sure your image is valid."),
        ("openai", "This model does not support images larger than 8000 pixels."),
        ("openai_responses", "Invalid base64 in the input."),
    ],
)
async def test_only_the_refused_image_is_left_out_even_if_the_error_does_not_say_which(session, model, api, error):
    await session.use(model, api)
    model.respond_with(lambda request: Failure(400, error) if TALL in images_in(request) else "Seen.")
    await session.send("Mine", images=[GOOD])
    await take_screenshots(session, model, LARGER, TALL)
    count = len(model.requests)
    await session.send("And now?")
    assert (images_in(model.requests[-1]), len(model.requests) - count) == ([GOOD, LARGER], 1)


@pytest.mark.parametrize(
    "failure",
    [
        Failure(400, "messages[0]: unknown variant `image_url`, expected `text`"),
        Failure(500, "this model is missing data required for image input"),
        Failure(400, "图片输入格式/解析错误"),
        Failure(404, "No endpoints found that support image input"),
        Failure(500, "image input is not supported - hint: provide the mmproj"),
    ],
)
async def test_a_model_that_takes_no_image_costs_one_refusal(session, model, failure):
    model.respond_with(lambda request: failure if images_in(request) else "Blind.")
    result = await session.send("Look", images=[GOOD, LARGER, TALL])
    assert (result["content"], len(result["warnings"]), len(model.requests)) == ("Blind.", 3, 2)


async def test_past_a_limit_on_the_number_of_images_the_oldest_are_left_out(session, model):
    error = Failure(400, "At most 2 image(s) may be provided in one request.")
    model.respond_with(lambda request: error if len(images_in(request)) > 2 else "Seen.")
    for image in (GOOD, LARGER, TALL):
        await session.send("Look", images=[image])
    assert (images_in(model.requests[-1]), len(model.requests)) == ([LARGER, TALL], 4)


async def test_a_refused_pdf_goes_and_an_image_beside_it_stays(session, model):
    error = Failure(400, "The PDF specified is password protected.")
    model.respond_with(lambda request: error if b"application/pdf" in request.raw else "Seen.")
    await session.use(model, "claude")
    await session.send("Look", images=[GOOD], **PDF)
    assert [request.turns[0].media for request in model.requests] == [["image/png", "application/pdf"], ["image/png"]]


async def test_a_server_that_refuses_file_parts_gets_the_pdf_as_an_image_url(session, model):
    model.behaves_like["next"] = "gemini-3.8-flash"
    await session.use(model, model="next")
    assert "warnings" not in await session.send("Read", **PDF)
    assert model.requests[-1].turns[0].media == ["application/pdf"]


async def test_if_the_media_was_not_the_cause_the_run_fails_and_the_media_is_sent_again(session, model):
    model.respond_with(lambda request: Failure(400, "This image of ours is broken."))
    failure = await session.refused("session.send", message="Look", images=[png(size, 1) for size in range(1, 31)])
    assert (failure["code"], len(model.requests)) == ("provider_error", 10)

    model.respond_with(None)
    await session.call("session.retry")
    assert len(model.requests[-1].turns[0].media) == 30


@pytest.mark.parametrize("error", ["<html>413 Request Entity Too Large</html>", "request_too_large"])
async def test_a_request_with_too_many_bytes_loses_its_oldest_media(session, model, error):
    model.respond_with(lambda request: Failure(413, error) if len(images_in(request)) > 2 else "Seen.")
    for image in (GOOD, LARGER, TALL):
        await session.send("Look", images=[image])
    assert (images_in(model.requests[-1]), len(model.requests)) == ([LARGER, TALL], 4)
