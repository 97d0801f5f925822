import json

import pytest

from tests.harness import agentkernel
from tests.system.real_model.round_trip import QUESTION, WEATHER

pytestmark = [pytest.mark.real_model, pytest.mark.long, pytest.mark.timeout(600)]

PROMPTS = (
    "You report the weather. Always use celsius.",
    "You report the weather. Always use fahrenheit.",
)
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "unit": {"type": "string", "enum": ["celsius", "fahrenheit"]}},
    "required": ["city", "unit"],
}


async def test_a_replay_shows_that_a_new_prompt_changes_the_call(new_kernel, connect, llama_cpp):
    kernel = await new_kernel()
    client = await connect(kernel)
    session = client.session("weather")
    await session.call("provider.update", **llama_cpp.provider("openai"))
    await client.call("tool.register", tool_name="get_weather", description="Get the current weather.", schema=SCHEMA)
    for prompt in PROMPTS:
        await client.call("agent.put", name="forecaster", system_prompt=prompt)
    run_id = await session.begin(QUESTION, agent="forecaster", agent_version=1)
    await session.answer(WEATHER)
    assert "37" in (await session.end_of(run_id))["content"]

    async def replay(*flags):
        return await agentkernel("replay", "weather", "--url", kernel.url, *flags, env={"COLUMNS": "100"})

    old, new = await replay("--agent", "forecaster@1"), await replay("--agent", "forecaster@2")
    print(old.stdout, new.stdout, sep="\n")
    assert (old.returncode, new.returncode) == (0, 1), old.stderr + new.stderr
    assert "NOT IN RECORD" in new.stdout and '"fahrenheit"' in new.stdout
    # The model can get this number only from the recorded result.
    assert "37" in json.loads((await replay("--json")).stdout)["turns"][0]["replayed"]["answer"]
    assert len(client.events("tool.call.request")) == 1
    assert (await client.call("session.list"))["total"] == 1
