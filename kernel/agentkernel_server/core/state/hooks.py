"""Which hooks screen a session's text."""

from typing import get_args

from agentkernel_protocol.payloads.hooks import Point
from agentkernel_server.core.state.agent import AgentDefinition
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.state.session import SessionState

POINTS: tuple[Point, ...] = get_args(Point)


def of_agent(point: Point, state: SessionState, agent: AgentDefinition | None) -> list[str]:
    """Returns the session's hooks while it has this agent."""
    if point in state.settings.hooks:
        return _unique([state.settings.hooks[point]])
    return _unique([each.hooks.get(point, "") for each in (state.first_agent, agent) if each])


def of_run(point: Point, state: SessionState, run: Run) -> list[str]:
    """Returns the names in the order in which the hooks run."""
    return _unique(run.kept_hooks.get(point, []) + of_agent(point, state, run.definition))


def of_session(point: Point, state: SessionState) -> list[str]:
    """For text that the active run or a later one may get."""
    of_later_runs = of_agent(point, state, state.linked_agent)
    return _unique(of_run(point, state, state.active) + of_later_runs) if state.active else of_later_runs


def to_keep(state: SessionState, run: Run, next_agent: AgentDefinition | None) -> dict[str, list[str]]:
    """Returns the hooks for work that the run passes on. Passing work on can add hooks, but never removes one."""
    added = next_agent.hooks if next_agent else {}
    kept = {point: _unique([*of_run(point, state, run), added.get(point, "")]) for point in POINTS}
    return {point: names for point, names in kept.items() if names}


def _unique(names: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, names))) if names else names
