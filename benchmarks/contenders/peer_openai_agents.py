from collections.abc import Callable
from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI

from benchmarks import workload
from benchmarks.workload import Opener, Turn


async def start(url: str) -> Opener:
    set_tracing_disabled(True)
    model = OpenAIChatCompletionsModel(workload.MODEL, AsyncOpenAI(base_url=url, api_key=workload.API_KEY))

    async def open_conversation(messages: int, tools: int) -> Turn:
        functions = [function_tool(function) for function in workload.tool_functions(tools)]
        agent = Agent(name="bench", instructions=workload.SYSTEM_PROMPT, model=model, tools=functions)
        history: list[Any] = workload.history(messages)

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            nonlocal history
            result = Runner.run_streamed(
                agent, [*history, {"role": "user", "content": prompt}], max_turns=workload.MAX_STEPS
            )
            async for event in result.stream_events():
                if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                    on_delta(event.data.delta)
            history = result.to_input_list()

        return turn

    return open_conversation
