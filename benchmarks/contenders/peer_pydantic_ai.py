from collections.abc import Callable

from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks import workload
from benchmarks.workload import Opener, Turn


async def start(url: str) -> Opener:
    model = OpenAIChatModel(workload.MODEL, provider=OpenAIProvider(base_url=url, api_key=workload.API_KEY))

    async def open_conversation(messages: int, tools: int) -> Turn:
        agent = Agent(model, instructions=workload.SYSTEM_PROMPT, tools=workload.tool_functions(tools))
        history = [
            ModelRequest([UserPromptPart(message["content"])])
            if message["role"] == "user"
            else ModelResponse([TextPart(message["content"])])
            for message in workload.history(messages)
        ]

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            nonlocal history
            async with agent.run_stream(prompt, message_history=history) as result:
                # By default Pydantic AI buffers deltas for 100 ms and merges them.
                async for delta in result.stream_text(delta=True, debounce_by=None):
                    on_delta(delta)
            history = result.all_messages()

        return turn

    return open_conversation
