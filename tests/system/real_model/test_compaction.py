import pytest
from pydantic import BaseModel

from agentkernel_client import connect
from tests.harness import eventually
from tests.harness.monitoring import Scrape

pytestmark = [pytest.mark.real_model, pytest.mark.long, pytest.mark.timeout(600)]

SESSION = "diary"
WINDOW = 512
PLACES = ["harbour", "orchard", "library", "bakery", "station", "vineyard", "museum", "foundry", "market", "chapel"]


class Capital(BaseModel):
    capital: str


def entry(day):
    place, next_place = PLACES[day % len(PLACES)], PLACES[(day + 1) % len(PLACES)]
    return (
        f"My trip to Lisbon, day {day + 1}. I walked to the {place} early, when the streets were still wet and the "
        f"shutters were down. I stayed until noon, talked with the people who work there, and made {day + 2} sketches "
        f"of the {place} from different sides. In the afternoon it rained, so I sat by the window of the inn, repaired "
        f"my boots, and wrote letters home. Tomorrow I mean to see the {next_place}. Reply only with OK."
    )


async def send_and_leave(kernel, text, **fields):
    async with connect(kernel.url, token="") as sdk:
        await sdk.session(SESSION).call("session.send", {"message": text, "wait": False} | fields)

    # The metrics come over HTTP, so no client is connected while this waits.
    async def is_idle():
        metrics = await Scrape.of(kernel)
        return metrics("runs_unfinished") == metrics("connections") == 0

    await eventually(is_idle, timeout=300)


async def test_a_conversation_passes_three_times_its_window_with_no_client_connected(new_kernel, llama_cpp):
    kernel = await new_kernel()
    async with connect(kernel.url, token="") as sdk:
        small = {"context_window_tokens": WINDOW, "max_tokens": 48}
        await sdk.session(SESSION).provider_update(**llama_cpp.provider("openai") | small)
        await sdk.session(SESSION).auto_compact()

    entries, question = [entry(day) for day in range(15)], "What is the capital of France?"
    for text in entries:
        await send_and_leave(kernel, text)
    # Asked for free text after fifteen such entries, a model this small answers or declines by a rounding error.
    await send_and_leave(kernel, question, output_schema=Capital.model_json_schema())

    async with connect(kernel.url, token="") as sdk:
        session = sdk.session(SESSION)
        history = (await session.messages(limit=200))["messages"]
        (summary,) = (await session.context_preview())["seeds"]
        events = (await session.events_pull())["events"]
        runs = (await session.run_list(limit=100))["runs"]
        records = (await sdk.usage_list())["records"]
        sessions = (await sdk.session_list())["sessions"]
    total = sum(message["token_estimate"] for message in history)
    inputs = [record["usage"]["input_tokens"] for record in records if record["purpose"] == "step"]
    summaries = [record for record in records if record["purpose"] == "summary"]
    pieces = [record["usage"]["input_tokens"] for record in summaries]
    print(f"{total} tokens of history; inputs {inputs}; summary inputs {pieces}; summary {summary['content']!r}")
    assert total > 3 * WINDOW and max(inputs) < WINDOW
    assert [run["status"] for run in runs] == ["completed"] * 16
    assert Capital.model_validate_json(history[-1]["text"]) == Capital(capital="Paris")
    assert [message["text"] for message in history[::2]] == [*entries, question]
    assert history[0]["hidden"] and not history[-1]["hidden"]

    assert len(summaries) >= 3 and all(record["usage"]["output_tokens"] for record in summaries)
    assert {record["run_id"] for record in summaries} <= {run["run_id"] for run in runs}
    # A fork that was deleted would have left records with no session.
    assert {each["session_id"] for each in [*records, *sessions]} == {SESSION}

    assert "Reply only" not in summary["content"]
    # Every entry names the city. Whether a model this small keeps a lesser detail depends on the processor's rounding.
    written = [each["payload"]["seed"]["content"] for each in events if each["event_type"] == "context.seed.updated"]
    assert len(written) >= 3 and any("Lisbon" in text for text in written)
