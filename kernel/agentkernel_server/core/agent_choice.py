"""Changing which agent a session follows."""

from agentkernel_protocol import typed_events as events
from agentkernel_server.core.change import Change
from agentkernel_server.core.state import hooks
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState


def link(state: SessionState, agent: AgentDefinition | None, *, pinned: bool) -> bool:
    """Returns whether the settings have changed. The caller saves them."""
    settings = state.settings
    before = settings.agent_name, settings.agent_version, settings.handed_off_from
    after = agent.name if agent else "", agent.version if agent and pinned else None, None
    settings.agent_name, settings.agent_version, settings.handed_off_from = after
    state.linked_agent, state.first_agent = agent, None
    return before != after


def hand_off(change: Change, run: Run, agent: AgentDefinition) -> None:
    """The run keeps its limits, hooks and options. An agent that a client has set meanwhile stays."""
    state, settings = change.state, change.state.settings
    run.kept_hooks = hooks.to_keep(state, run, agent)
    if settings.agent_name == run.agent:
        first_name, first = settings.handed_off_from or run.agent, state.first_agent or run.definition
        link(state, agent, pinned=False)
        if first_name != agent.name:
            settings.handed_off_from, state.first_agent = first_name, first
    run.use_agent(agent)
    change.save_run(run)
    announce(change, run)


def announce(change: Change, run: Run | None = None) -> events.SessionUpdated:
    change.save_settings()
    change.state.put_search_terms(change.transaction)
    payload: events.SessionUpdated = {"session_id": change.state.session_id, "session": change.state.description()}
    change.emit(events.SESSION_UPDATED(payload), run)
    return payload
