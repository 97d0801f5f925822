"""Going back in a conversation: what `from_message_id` hides, and what a retry runs again."""

from dataclasses import dataclass

from agentkernel_protocol.base import MAX_INTEGER, Json
from agentkernel_protocol.payloads.runs import ForcedTool, Limits, Retry
from agentkernel_server.context.ranges import Range
from agentkernel_server.context.rules import Rules
from agentkernel_server.context.seeds import SUMMARY, has_summary
from agentkernel_server.context.visible_history import VisibleHistory
from agentkernel_server.core.change import Change
from agentkernel_server.core.state.run import Run
from agentkernel_server.core.view import context_edits
from agentkernel_server.errors import KernelError
from agentkernel_server.model.messages import Message
from agentkernel_server.runtime.sessions.history import History
from agentkernel_server.runtime.sessions.session import Session


@dataclass(frozen=True, slots=True)
class Rewind:
    """What `from_message_id` leaves in view."""

    first_hidden: Message
    visible: VisibleHistory
    rules: Rules
    """The rules before the exclusion is added."""
    drops_summary: bool


async def rewind_to(session: Session, message_id: str) -> Rewind:
    history = History(session)
    first = await history.find(message_id)
    rules = session.state.rules
    # Otherwise the summary would still describe messages that are now hidden.
    drops_summary = has_summary(session.state.seeds) and rules.summarises(first.position)
    if drops_summary:
        rules = rules.without_summary(first.position)
    visible = await history.visible(rules.excluding(Range(first.group, MAX_INTEGER, "", "")))
    return Rewind(first, visible, rules, drops_summary)


def apply_rewind(change: Change, rewind: Rewind) -> None:
    row, first = change.state.row, rewind.first_hidden
    hidden = Range(first.group, row.message_count, first.message_id, row.stats.last_message_id)
    if rewind.drops_summary:
        context_edits.clear_seeds(change, SUMMARY)
    context_edits.set_visible(
        change, VisibleHistory(rewind.rules.excluding(hidden), rewind.visible.messages), "exclude"
    )


async def prepare_retry(
    session: Session, given: Retry, rewind: Rewind | None
) -> tuple[Retry, Rewind | None, Run | None]:
    """Checks that there is something to run again, and fills in the options of the run that is retried.

    Also returns that run, if the session has it.
    """
    state = session.state
    shown = (rewind.visible if rewind else state.visible).messages
    last = shown[-1] if shown else None
    if last is None and state.rules.floor > 1:
        # All that is left is behind a trim or in a summary.
        last = await History(session).at(rewind.first_hidden.group - 1 if rewind else state.row.message_count)
    if last is None:
        raise KernelError("conflict", "There is no input to run again; use session.send.")
    run_id = (rewind.first_hidden if rewind else last).run_id
    stored = await session.services.queries.run(state.row.session_key, run_id) if run_id else None
    earlier = Run.restore(stored) if stored else None
    if last.role == "assistant" and not last.call_ids and not last.metadata.get("interrupted"):
        if rewind or earlier is None or (earlier.failure or {}).get("code") != "output_invalid":
            fix = "use session.send, or give from_message_id to regenerate the answer"
            raise KernelError("conflict", f"History ends in a final answer; {fix}.")
        rewind = await rewind_to(session, last.message_id)
    if earlier is None:
        if run_id and given.account is None:
            account = await session.services.queries.started_account(state.row.session_key, run_id)
            given = given.model_copy(update={"account": account})
        if run_id and "metadata" not in given.model_fields_set:
            metadata = await session.services.queries.run_metadata_in_events(state.row.session_key, run_id)
            given = given.model_copy(update={"metadata": metadata} if metadata else {})
        step = state.settings.forked_step
        if step and step["message_count"] == last.position:
            of_step = Retry.model_validate(step["options"])
            given = given.model_copy(
                update={name: getattr(of_step, name) for name in of_step.model_fields_set - given.model_fields_set}
            )
        return given, rewind, None
    options: Json = {"metadata": earlier.metadata, "priority": earlier.priority, "output_schema": earlier.output_schema}
    options["shared_tools"] = earlier.shared_tools
    options["account"] = earlier.account if earlier.has_own_account else None
    all_hidden = rewind is not None and last.role == "user" and not last.result_ids
    all_hidden = all_hidden and not any(each.role == "assistant" and each.run_id == run_id for each in shown)
    if earlier.tool_choice == "none" or earlier.step == 0 or all_hidden:
        options["tool_choice"] = ForcedTool(name=earlier.forced_tool) if earlier.forced_tool else earlier.tool_choice
    inherited = {name: options[name] for name in options.keys() - given.model_fields_set}
    if earlier.own_max_cost_usd and not (given.limits and given.limits.max_cost_usd):
        inherited["limits"] = (given.limits or Limits()).model_copy(update={"max_cost_usd": earlier.own_max_cost_usd})
    return given.model_copy(update=inherited), rewind, earlier
