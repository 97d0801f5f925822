"""The kernel's own tests cover how a summary is written."""

import asyncio

import pytest

from agentkernel_client import blocking

pytestmark = pytest.mark.edits_history

SUMMARISE = "Summarise."


async def settings_of(chat):
    settings = (await chat.context_preview())["settings"]
    return {name: settings[name] for name in ("on_pause", "pause_at", "keep", "instructions")}


async def test_compaction_goes_on_after_the_client_that_asked_has_closed(kernel, open_sdk, chat, model):
    model.respond_with(lambda request: "They spoke of bees." if request.system == SUMMARISE else "Noted.")
    await chat.provider_update(context_window_tokens=2000)
    for role in ["user", "assistant"] * 4:
        await chat.message_insert(role=role, content="bee " * 200)
    other = await open_sdk(kernel)
    await other.session(chat.id).auto_compact(pause_at=50, instructions=SUMMARISE)
    await other.close()

    assert (await chat.send("Go on", account=chat.id)).content == "Noted."

    assert "They spoke of bees." in model.requests[-1].text
    records = (await chat.client.usage_list(account=chat.id))["records"]
    assert {record["purpose"] for record in records} == {"summary", "step"}


async def test_a_second_call_replaces_the_first_and_release_ends_it(chat):
    await chat.auto_compact(pause_at=90, keep=80, instructions=SUMMARISE)
    assert await settings_of(chat) == {"on_pause": "summarize", "pause_at": 90, "keep": 80, "instructions": SUMMARISE}
    await chat.auto_compact()
    assert await settings_of(chat) == {"on_pause": "summarize", "pause_at": 75, "keep": 25, "instructions": ""}
    await chat.release()
    assert await settings_of(chat) == {"on_pause": "wait", "pause_at": 0, "keep": 25, "instructions": ""}


async def test_release_leaves_another_client_s_order_and_creates_no_session(kernel, open_sdk, chat):
    def order():
        with blocking.connect(kernel.url, token="") as client:
            client.session(chat.id).auto_compact(pause_at=60)

    await asyncio.to_thread(order)
    await chat.release()
    assert await settings_of(chat) == {"on_pause": "summarize", "pause_at": 60, "keep": 20, "instructions": ""}

    await chat.auto_compact()
    await (await open_sdk(kernel)).session(chat.id).delete(permanent=True)
    await chat.release()
    assert (await chat.info())["session"] is None


async def test_options_that_could_not_work_are_refused(chat):
    with pytest.raises(ValueError, match="keep the smaller"):
        await chat.auto_compact(pause_at=50, keep=50)
    with pytest.raises(TypeError, match="no option 'kep'"):
        await chat.auto_compact(kep=10)
