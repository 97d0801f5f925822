"""Decides what a summary covers, and compacts a paused run's view with the summary."""

from dataclasses import dataclass

from agentkernel_server.context.rules import Compaction, Rules
from agentkernel_server.context.seeds import SUMMARY, Seed
from agentkernel_server.context.summaries import older_part
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.change import Change
from agentkernel_server.core.model_input import ModelInput
from agentkernel_server.core.state.session import SessionState
from agentkernel_server.core.view import context_edits
from agentkernel_server.model.messages import Message


@dataclass(frozen=True, slots=True)
class Plan:
    messages: list[Message]
    """As the model sees them, so a summary brings back nothing that the application has hidden."""
    earlier_summary: str
    rules: Rules
    window: int
    instructions: str


def is_due(state: SessionState) -> bool:
    """Whether the session's run waits for the kernel to write a summary."""
    return state.active is not None and state.active.phase == "paused" and state.effective.on_pause == "summarize"


def plan(state: SessionState, messages: list[Message], window: int, instructions: str | None = None) -> Plan:
    return Plan(messages, _summary_of(state), state.rules, window, instructions or state.effective.instructions)


def plan_for_pause(state: SessionState, model_input: ModelInput) -> Plan:
    settings = state.effective
    pause_at = settings.pause_at or 100
    # If the provider refused a view far below the window that is known, the real window is smaller.
    window = min(model_input.provider.context_window_tokens, model_input.size().tokens * 100 // pause_at)
    # The two settings may come from different layers, so they may not fit together.
    keep = settings.keep if settings.keep is not None and settings.keep < pause_at else pause_at // 3
    return plan(state, older_part(state.visible.shown, window * keep // 100, window), window)


def compact(change: Change, plan: Plan, summary: str) -> bool:
    """Returns False, and changes nothing, if the summary is of a view that has been edited since."""
    state = change.state
    if (state.rules, _summary_of(state)) != (plan.rules, plan.earlier_summary):
        return False
    if plan.messages:
        rules = state.rules.compacting(Compaction.of(plan.messages[-1], None))
        context_edits.set_seed(change, Seed(change.env.new_id("seed"), SUMMARY, summary))
        context_edits.set_visible(change, VisibleHistory(rules, state.visible.messages), "compact")
    return True


def _summary_of(state: SessionState) -> str:
    return "\n".join(seed.content for seed in state.seeds if seed.kind == SUMMARY and seed.enabled)
