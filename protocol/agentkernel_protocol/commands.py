"""The one command table. Dispatch, roles, `schema.json`, the reference and the SDKs' types all come from it."""

from dataclasses import dataclass
from typing import Literal

from agentkernel_protocol import approvals, context, providers, runs, sessions, streams, tools
from agentkernel_protocol.base import Params, Result, Role
from agentkernel_protocol.frames import NoParams

Scope = Literal["session", "optional", "run", "call", "approval", "tenant"]
"""Where a command applies: the frame's session; that or the tenant; the session of what it names; the tenant."""


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    role: Role
    """The least role that may send it. `observer` marks the commands that change nothing."""
    scope: Scope
    params: type[Params]
    result: type[Result]
    summary: str


# fmt: off
_TABLE = (
    Command("session.send", "client", "session", runs.Send, runs.RunReport,
            "Adds user input and runs the model loop."),
    Command("session.retry", "client", "session", runs.Retry, runs.RunReport,
            "Runs again from unfinished history, or regenerates with `from_message_id`."),
    Command("run.get", "observer", "run", runs.RunQuery, runs.RunDetails,
            "Reads a run, or waits for its end."),
    Command("run.cancel", "client", "run", runs.RunChoice, runs.RunCancelling,
            "Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false."),
    Command("run.resume", "client", "run", runs.RunChoice, runs.RunResuming,
            "Continues a paused run."),
    Command("run.list", "observer", "optional", runs.RunListQuery, runs.RunList,
            "Lists finished runs in order of finishing, for billing."),
    Command("runtime.sessions", "observer", "tenant", NoParams, runs.RunningSessions,
            "Lists the runs in progress."),

    Command("tool.register", "client", "optional", tools.ToolRegister, tools.ToolRegistered,
            "Adds or replaces a tool, and makes this connection its executor. With no session it is shared."),
    Command("tool.unregister", "client", "optional", tools.ToolChoice, tools.ToolUnregistered,
            "Removes a session's tool, or withdraws this connection from a shared one."),
    Command("tool.list", "observer", "optional", NoParams, tools.ToolList,
            "Lists the tools that the model is offered."),
    Command("tool.get", "observer", "optional", tools.ToolChoice, tools.ToolDetails,
            "Reads one tool."),
    Command("tool.execute.result", "client", "call", tools.CallResult, tools.CallAccepted,
            "Settles a call. The first result wins."),
    Command("tool.call.ack", "client", "call", tools.CallClaim, tools.CallClaimed,
            "Claims a call before running it."),
    Command("tool.call.progress", "client", "call", tools.CallProgress, tools.CallAccepted,
            "Reports progress, which restarts the call's timeout."),
    Command("tool.call.status", "observer", "call", tools.CallChoice, tools.CallStatus,
            "Reads a call."),

    Command("approval.list", "observer", "optional", approvals.ApprovalQuery, approvals.ApprovalList,
            "Lists a session's approvals, or the tenant's."),
    Command("approval.decide", "client", "approval", approvals.Decision, approvals.Decided,
            "Approves or denies a call. The first decision wins."),

    Command("session.message.insert", "client", "session", sessions.Insert, sessions.Inserted,
            "Adds a message and starts no run."),
    Command("session.messages", "observer", "session", sessions.MessageQuery, sessions.MessagePage,
            "Pages and searches history."),
    Command("session.get", "observer", "session", NoParams, sessions.SessionSize,
            "Says how full the context is."),
    Command("session.info", "observer", "session", NoParams, sessions.SessionInfo,
            "Reads a session's settings and totals."),
    Command("session.state", "observer", "session", sessions.MediaOption, sessions.SessionState,
            "Gives what a client needs to draw a session and follow it from there."),
    Command("session.list", "observer", "tenant", sessions.SessionQuery, sessions.SessionPage,
            "Pages sessions, most recently changed first."),
    Command("session.update", "client", "session", sessions.Update, sessions.SessionResult,
            "Sets a session's title, metadata, toolsets, shared tools and limits."),
    Command("session.fork", "client", "tenant", sessions.Fork, sessions.Forked,
            "Copies a session's messages, view, seeds, tools and settings."),
    Command("session.close", "client", "session", NoParams, sessions.Closed,
            "Cancels a session's runs and keeps its history. A later send reopens it."),
    Command("session.archive", "client", "session", NoParams, sessions.Archived,
            "Takes a session out of the usual listing."),
    Command("session.unarchive", "client", "session", NoParams, sessions.Unarchived,
            "Undoes `session.archive`."),
    Command("session.delete", "client", "session", sessions.Delete, sessions.Deleted,
            "Cancels a session's runs and erases it, with its child agents."),
    Command("system_prompt.get", "observer", "optional", NoParams, sessions.Prompt,
            "Reads the system prompt. With no session: the tenant's default."),
    Command("system_prompt.set", "client", "optional", sessions.PromptSet, sessions.PromptUpdated,
            "Sets the system prompt. With no session: the tenant's default."),
    Command("system.stats", "observer", "tenant", NoParams, sessions.Stats,
            "Counts the tenant's sessions and tools."),

    Command("context.preview", "observer", "session", context.PreviewQuery, context.Preview,
            "Shows what the model would see now."),
    Command("context.trim.set", "client", "session", context.TrimSet, context.ContextEdited,
            "Sets how much of the start of history is hidden."),
    Command("context.exclude", "client", "session", context.RangeEdit, context.ContextEdited,
            "Hides a range of messages, or only their tool output and media."),
    Command("context.include", "client", "session", context.RangeEdit, context.ContextEdited,
            "Undoes `context.exclude` for a range."),
    Command("context.compact", "client", "session", context.Compact, context.ContextEdited,
            "Sets the summary seed and hides history through a message, in one commit."),
    Command("context.reset", "client", "session", context.ContextEdit, context.ContextEdited,
            "Drops the trim, the exclusions and the summary."),
    Command("context.configure", "client", "session", context.Configure, context.Configured,
            "Sets thresholds and pausing."),
    Command("context.seed.add", "client", "session", context.SeedAdd, context.SeedStored,
            "Adds a standing piece of context."),
    Command("context.seed.set", "client", "session", context.SeedSet, context.SeedStored,
            "Replaces all seeds of a kind."),
    Command("context.seed.delete", "client", "session", context.SeedDelete, context.SeedDeleted,
            "Deletes a seed."),
    Command("context.seed.clear", "client", "session", context.SeedClear, context.SeedsCleared,
            "Deletes all seeds, or those of a kind."),

    Command("events.pull", "observer", "session", streams.Pull, streams.Pulled,
            "Reads stored events."),
    Command("events.subscribe", "observer", "tenant", streams.Subscribe, streams.Subscribed,
            "Replays missed events, answers, and then sends live ones."),
    Command("events.unsubscribe", "observer", "tenant", streams.Unsubscribe, streams.Unsubscribed,
            "Ends subscriptions."),

    Command("provider.get", "observer", "optional", NoParams, providers.ProviderInfo,
            "Reads the provider, with its key masked."),
    Command("provider.update", "client", "session", providers.ProviderUpdate, providers.ProviderUpdated,
            "Changes a session's provider from its next model call."),
    Command("provider.models", "observer", "optional", providers.ProviderModels, providers.ModelList,
            "Lists a provider's models, and the profiles."),
)
# fmt: on

COMMANDS: dict[str, Command] = {command.name: command for command in _TABLE}
