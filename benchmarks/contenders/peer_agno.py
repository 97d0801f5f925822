from collections.abc import Callable

from agno.agent import Agent
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.run.agent import RunContentEvent

from benchmarks import workload
from benchmarks.workload import Opener, Turn


async def start(url: str) -> Opener:
    model = OpenAIChat(id=workload.MODEL, base_url=url, api_key=workload.API_KEY)

    async def open_conversation(messages: int, tools: int) -> Turn:
        functions = workload.tool_functions(tools)
        agent = Agent(model=model, instructions=workload.SYSTEM_PROMPT, tools=functions, telemetry=False)
        history = [Message(**message) for message in workload.history(messages)]

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            history.append(Message(role="user", content=prompt))
            text = []
            async for event in agent.arun(history, stream=True):
                if isinstance(event, RunContentEvent) and event.content:
                    text.append(event.content)
                    on_delta(event.content)
            history.append(Message(role="assistant", content="".join(text)))

        return turn

    return open_conversation
