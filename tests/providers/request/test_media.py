import base64

import pytest

from agentkernel_server.testing import Call, Reply
from tests.harness import APIS
from tests.providers.sessions import PDF, PNG, VIDEO, encoded

AUDIO = {"audio": [{"data": encoded(b"RIFF\0\0\0\0WAVEfmt "), "format": "wav"}]}
IMAGE = {"images": [PNG]}


def media_of(request):
    return [kind for turn in request.turns for kind in turn.media]


@pytest.mark.parametrize(
    ("api", "given", "kind"),
    [
        *((api, IMAGE, "image/png") for api in APIS),
        *((api, PDF, "application/pdf") for api in APIS if api != "ollama"),
        ("openai", AUDIO, "audio/wav"),
        ("openai", VIDEO, "video/mp4"),
    ],
)
async def test_media_reaches_the_model_in_its_apis_form(session, model, api, given, kind):
    await session.use(model, api, supports_audio=True, supports_video=True)
    await session.send("", **given)
    assert media_of(model.requests[0]) == [kind]


@pytest.mark.parametrize(
    ("api", "settings", "given"),
    [
        ("openai", {"supports_image": False}, IMAGE),
        ("openai", {"profile": "deepseek"}, IMAGE),
        ("openai", {}, AUDIO),
        ("claude", {"supports_audio": True}, AUDIO),
        ("ollama", {}, PDF),
        ("openai", {}, VIDEO),
        ("claude", {"supports_video": True}, VIDEO),
    ],
)
async def test_media_that_the_model_cannot_take_is_refused_before_anything_is_stored(
    session, model, api, settings, given
):
    await session.use(model, api, **settings)
    failure = await session.refused("session.send", message="Look", **given)
    assert (failure["code"], "takes no" in failure["error"]) == ("invalid_request", True)
    assert (await session.messages(), model.requests) == ([], [])


@pytest.mark.parametrize("supported", [True, False])
@pytest.mark.parametrize("api", APIS)
async def test_a_tools_image_reaches_the_model_or_becomes_a_note(session, model, api, supported):
    await session.use(model, api, supports_image=supported)
    await session.register("photo")
    model.script(Reply(calls=[Call("photo"), Call("photo")]), "Nice.")
    sending = await session.start("session.send", message="Take two")
    for _ in range(2):
        call = await session.next_call()
        await session.client.call("tool.execute.result", call_id=call["call_id"], result="Taken", images=[PNG])
    await session.client.result(sending)

    assert media_of(model.requests[1]) == ["image/png"] * 2 * supported
    assert model.requests[1].text.count("An image is left out") == 2 * (not supported)


async def test_after_a_change_of_model_media_becomes_a_note_and_comes_back(session, model):
    await session.use(model, supports_audio=True)
    await session.send("Look", **IMAGE, **AUDIO, **PDF)
    await session.use(model, "ollama", model="small", supports_image=False)
    await session.send("And now?")
    await session.use(model, supports_image=True)
    await session.send("And now?")

    first, plain, last = model.requests
    assert (media_of(plain), plain.text.count("is left out")) == ([], 3)
    assert media_of(last) == media_of(first) == ["image/png", "audio/wav", "application/pdf"]


@pytest.mark.parametrize(("api", "encoding"), list(zip(APIS, ["utf-8", "utf-8-sig", "utf-16", "cp1252"], strict=True)))
async def test_a_text_document_reaches_any_model_as_text(session, model, api, encoding):
    await session.use(model, api, supports_image=False)
    document = {"media_type": "text/csv", "data": encoded("café,2 €".encode(encoding)), "name": "prices.csv"}
    await session.send("Sum it", documents=[document])
    assert model.requests[0].text.endswith("Document 'prices.csv':\ncafé,2 €")


@pytest.mark.parametrize(
    ("media_type", "encoding"),
    [
        ("text/plain; charset=shift_jis", "shift_jis"),
        ('Text/CSV;header=present;Charset="EUC-JP"', "euc_jp"),
        ("text/plain; charset=unheard-of", "utf-8"),
        ("text/plain; charset=unicode_escape", "utf-8"),
    ],
)
async def test_a_text_document_is_read_in_the_charset_that_it_names(session, model, media_type, encoding):
    await session.send("Read it", documents=[{"media_type": media_type, "data": encoded("日本語".encode(encoding))}])
    assert model.requests[0].text.endswith("日本語")


async def test_a_ten_megabyte_image_arrives_whole(session, model):
    image = encoded(base64.b64decode(PNG) + bytes(10 << 20))
    await session.send("Look", images=[image])
    assert image.encode() in model.requests[0].raw


@pytest.mark.parametrize("given", [PNG, encoded(b"\0\0\0\x18ftypheic"), "https://example.com/clip.mp4"])
async def test_a_video_that_is_none_is_refused_by_name(session, model, given):
    await session.use(model, profile="vllm")
    assert (await session.refused("session.send", videos=[given]))["error"].startswith("videos[0] is not")
