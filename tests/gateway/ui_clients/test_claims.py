"""A call of a page's tool runs in one page only, whatever is reloaded or restarted."""

import pytest

from agentkernel_server.testing import Reply
from tests.gateway.access.guard import bearer
from tests.gateway.ui_clients.conftest import BACKEND_TOKEN
from tests.gateway.ui_clients.test_tools import EXACT, LOCATE, LOCATED, LOCATING, results
from tests.gateway.ui_clients.transcripts import Step, Tool

ELSEWHERE = Tool("locate", EXACT, state="input-available")
FAILED = Tool("locate", EXACT, "The tool failed.", "output-error")


@pytest.fixture
def start_call(open_page, model):
    async def start_call(**options):
        """Returns a page whose tool has started, and has no result yet."""
        model.script(Reply(calls=[LOCATE]), "Done.")
        page = await open_page(holds_calls=True, **options)
        await page.send("Hi")
        assert (await page.holds("Hi", [Step(tools=[LOCATING])])).ran == [EXACT]
        return page

    return start_call


@pytest.mark.parametrize("show", [[], ["tools"]])
async def test_a_second_page_waits_for_the_result_of_the_first(start_call, open_page, model, show):
    first, second = await start_call(show=show), await open_page(show=show)
    await second.resume()
    await second.shows("Hi", [Step(tools=[ELSEWHERE])])

    await first.do("release")

    chat = "Hi", [Step(tools=[LOCATED]), Step("Done.")]
    assert [(await page.holds(*chat)).ran for page in (first, second)] == [[EXACT], []]
    assert results(model) == ['{"city":"Oslo"}']


async def test_a_new_message_from_a_reloaded_page_does_not_run_the_call(start_call, open_page, model):
    await start_call()
    page = await open_page()

    await page.send("Never mind")

    state = await page.idle()
    assert (state.error, state.ran, "Done." in str(state.messages)) == (None, [], True)
    assert "outcome is unknown" in results(model)[0]


async def test_a_reloaded_page_gets_an_idempotent_call_again(start_call, open_page):
    await start_call(idempotent=True)
    page = await open_page(idempotent=True)

    await page.resume()

    assert (await page.holds("Hi", [Step(tools=[LOCATED]), Step("Done.")])).ran == [EXACT]


@pytest.mark.parametrize("show", [[], ["tools"]])
async def test_a_page_whose_answer_came_second_shows_the_first(start_call, open_page, model, show):
    late, early = await start_call(idempotent=True, show=show), await open_page(holds_calls=True, show=show)
    await early.resume()
    await early.holds("Hi", [Step(tools=[LOCATING])])
    await early.do("release", result={"city": "Bergen"})
    chat = "Hi", [Step(tools=[Tool("locate", EXACT, {"city": "Bergen"})]), Step("Done.")]
    await early.holds(*chat)

    await late.do("release")

    await late.holds(*chat)
    assert results(model) == ['{"city":"Bergen"}']


async def test_a_page_gets_a_call_that_no_page_has_had(open_page, session, model):
    await session.register("locate", external=True)
    model.script(Reply(calls=[LOCATE]), "Done.")
    await session.begin("Hi")
    await session.event("tool.call.detached")
    page = await open_page()

    await page.resume()

    assert (await page.holds("Hi", [Step(tools=[LOCATED]), Step("Done.")])).ran == [EXACT]


class TestShortGrace:
    @pytest.fixture
    async def kernel(self, new_kernel):
        env = {"AGENTKERNEL_TOKEN": BACKEND_TOKEN}
        return await new_kernel("--tool-grace", 0.05, "--reconnect-seconds", 0, env=env)

    async def test_a_claim_outlives_the_kernel_and_a_late_result_is_recorded(
        self, start_call, open_page, kernel, connect, session, model
    ):
        first, second = await start_call(show=[]), await open_page(show=[])
        [call] = (await session.call("tool.call.list"))["calls"]
        await kernel.crash_and_restart()

        await second.resume()

        assert (await second.holds("Hi", [Step(tools=[FAILED]), Step("Done.")])).ran == []
        assert "outcome is unknown" in results(model)[0]
        await second.resume()  # An AG-UI page sends the kernel's error back, which is not a late result.
        await second.idle()
        await first.do("release")
        await first.idle()
        backend = await connect(kernel, **bearer(BACKEND_TOKEN))
        status = await backend.call("tool.call.status", call_id=call["call_id"])
        assert (status["code"], status["late_result"]) == (
            "outcome_unknown",
            {"result": '{"city":"Oslo"}', "is_error": False},
        )
        assert len(model.requests) == 2
