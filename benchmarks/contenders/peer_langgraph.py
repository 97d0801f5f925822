"""`create_agent` is the graph that LangGraph's docs give for a model with tools."""

from collections.abc import Callable

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, convert_to_messages
from langchain_openai import ChatOpenAI

from benchmarks import workload
from benchmarks.workload import Opener, Turn


async def start(url: str) -> Opener:
    model = ChatOpenAI(model=workload.MODEL, base_url=url, api_key=workload.API_KEY, use_responses_api=False)
    limit = {"recursion_limit": workload.MAX_STEPS}

    async def open_conversation(messages: int, tools: int) -> Turn:
        graph = create_agent(model, workload.tool_functions(tools), system_prompt=workload.SYSTEM_PROMPT)
        history = convert_to_messages(workload.history(messages))

        async def turn(prompt: str, on_delta: Callable[[str], None]) -> None:
            nonlocal history
            state = {"messages": [*history, HumanMessage(prompt)]}
            async for mode, item in graph.astream(state, limit, stream_mode=["messages", "values"]):
                if mode == "values":
                    history = item["messages"]
                elif item[0].content and item[0].type != "tool":
                    on_delta(item[0].content)

        return turn

    return open_conversation
