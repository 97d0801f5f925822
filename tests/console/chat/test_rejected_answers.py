import pytest
from playwright.async_api import expect

from agentkernel_server.testing import Gate, Reply

pytestmark = pytest.mark.timeout(300)  # Chromium is slow to start on a busy machine.


async def test_only_the_accepted_answer_is_shown_live_and_after_a_reload(ui, session, model):
    model.script(Reply(["Wrong", gate := Gate()]), '{"n": 1}')
    answers = ui.chat.locator(".prose:visible")
    await session.begin("Count", output_schema={"type": "object"})
    await expect(answers).to_have_text(["Wrong"])
    gate.open()
    await expect(answers).to_have_text(['{"n": 1}'])
    await ui.page.reload()
    await expect(answers).to_have_text(['{"n": 1}'])
    await ui.chat.get_by_text("An answer that did not fit output_schema").click()
    await expect(ui.chat.get_by_text("Wrong")).to_be_visible()
    await ui.tab("Timeline")
    await expect(ui.panel).to_contain_text("2 model calls")
