import pytest
from pydantic import BaseModel

from agentkernel_client import connect

pytestmark = [pytest.mark.real_model, pytest.mark.long, pytest.mark.timeout(600)]

WINDOW = 512
PLACES = ["harbour", "orchard", "library", "bakery", "station", "vineyard", "museum", "foundry", "market", "chapel"]


class Capital(BaseModel):
    capital: str


def entry(day):
    place, next_place = PLACES[day % len(PLACES)], PLACES[(day + 1) % len(PLACES)]
    return (
        f"Diary, day {day + 1}. I walked to the {place} in the early morning, when the streets were still wet and the "
        f"shutters were down. I stayed until noon, talked with the people who work there, and made {day + 2} sketches "
        f"of the {place} from different sides. In the afternoon it rained, so I sat by the window of the inn, mended "
        f"my boots, and wrote letters home. Tomorrow I mean to see the {next_place}. Reply only with OK."
    )


async def test_a_conversation_passes_three_times_its_window_and_goes_on(kernel, llama_cpp):
    async with connect(kernel.url, token="") as sdk:
        session = sdk.session()
        small = {"context_window_tokens": WINDOW, "max_tokens": 48}
        await session.provider_update(**llama_cpp.provider("openai") | small)
        await session.auto_compact()

        said, inputs = [], []
        # Asked for free text after fifteen such entries, a model this small answers or declines by a rounding error.
        for text, output in [*((entry(day), None) for day in range(15)), ("What is the capital of France?", Capital)]:
            result = await session.send(text, output=output)
            said += [text, result.content]
            inputs.append(result.usage["input_tokens"])

        history = (await session.messages(limit=200))["messages"]
        (summary,) = (await session.context_preview())["seeds"]
    total = sum(message["token_estimate"] for message in history)
    print(f"{total} tokens of history; inputs {inputs}; summary {summary['content']!r}")
    assert total > 3 * WINDOW and max(inputs) < WINDOW
    assert result.output == Capital(capital="Paris")
    assert any(place in summary["content"].lower() for place in PLACES)
    assert "Reply only" not in summary["content"]
    assert [message["text"] for message in history] == said
    assert history[0]["hidden"] and not history[-1]["hidden"]
