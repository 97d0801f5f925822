"""`agent_handoff`, with which the model gives its session and its run to another agent."""

from dataclasses import replace

from agentkernel_server.core import admission, agent_choice
from agentkernel_server.runtime.builtin_tools.invocation import Invocation, builtin, refusal


@builtin("agent_handoff")
async def hand_off(invocation: Invocation) -> None:
    session, run, call = invocation.session, invocation.run, invocation.call
    others = (each for each in session.state.calls.values() if each.builtin and each.tool_name == call.tool_name)
    if any(each.state == "settled" and not each.is_error for each in others):
        raise refusal("This step has already handed the conversation to an agent.")
    agent = await invocation.named_agent()
    draft = replace(session.state, active=replace(run), cache={})
    assert draft.active is not None
    draft.active.use_agent(agent)
    provider = await session.resolve_provider(draft)
    # Otherwise the session would be left with an agent that cannot answer.
    if admission.provider_refusal(draft, session.services) or provider.configuration_error():
        raise refusal(f"The model of the agent {agent.name!r} cannot be used in this session; do the work yourself.")
    async with invocation.answering(f"The agent {agent.name} has taken over. You are that agent now.") as change:
        agent_choice.hand_off(change, run, agent)
