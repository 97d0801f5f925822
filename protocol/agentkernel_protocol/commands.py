"""The command table. Dispatch, cluster routing, `schema.json`, the reference and the SDKs' types all come from it."""

from dataclasses import dataclass
from typing import Literal

from agentkernel_protocol.base import Params, Result, Role
from agentkernel_protocol.frames import NoParams
from agentkernel_protocol.payloads import (
    agents,
    approvals,
    context,
    feed,
    hooks,
    providers,
    runs,
    schedules,
    sessions,
    store,
    streams,
    tokens,
    tools,
    usage,
)

Scope = Literal["session", "optional", "run", "call", "approval", "tenant"]
"""What a command applies to.

- `session`: the frame's session.
- `optional`: the frame's session, or the tenant if the frame has none.
- `run`, `call`, `approval`: the session of the run, tool call or approval that the payload names.
- `tenant`: the tenant, or sessions that the payload names.
"""

Repeat = Literal["safe", "keyed", "receipt", "never"]
"""What happens if a command is sent twice: by an SDK that lost the response, or by a cluster that lost a node.

- `safe`: running it again is harmless. SDKs resend it.
- `keyed`: it has an `idempotency_key`, which its handler looks up. SDKs resend it under the same key.
- `receipt`: running it again leaves the same state, so SDKs resend it. But that would repeat events or change the
  response, so a cluster stores the response with the change (a receipt), and answers its own retry from that.
- `never`: running it again could do harm, so SDKs never resend it. A cluster stores a receipt, as above.
"""

Placement = Literal["owner", "local", "broadcast"]
"""Which node of a cluster runs a command.

- `owner`: the node that owns the session. With no session, the client's node.
- `local`: always the client's node, because the command needs only the database.
- `broadcast`: like `owner`, but with no session the other nodes are told of the change before the response.
"""


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    role: Role
    """The lowest role that may send the command. An `observer` command changes nothing."""
    scope: Scope
    repeat: Repeat
    cluster: Placement
    params: type[Params]
    result: type[Result]
    summary: str


# fmt: off
_TABLE = (
    Command("session.send", "client", "session", "keyed", "owner", runs.Send, runs.RunReport,
            "Adds user input and runs the model loop."),
    Command("session.retry", "client", "session", "keyed", "owner", runs.Retry, runs.RunReport,
            "Runs again from unfinished history, or regenerates with `from_message_id`."),
    Command("run.get", "observer", "run", "safe", "owner", runs.RunQuery, runs.RunDetails,
            "Reads a run, or waits for its end."),
    Command("run.steps", "observer", "run", "safe", "owner", runs.StepQuery, runs.StepList,
            "Lists each request that a run made to a provider."),
    Command("run.cancel", "client", "run", "never", "owner", runs.RunChoice, runs.RunCancelling,
            "Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false."),
    Command("run.resume", "client", "run", "never", "owner", runs.RunChoice, runs.RunResuming,
            "Continues a paused run."),
    Command("run.list", "observer", "optional", "safe", "owner", runs.RunListQuery, runs.RunList,
            "Lists finished runs in order of finishing."),
    Command("runtime.sessions", "observer", "tenant", "safe", "local", NoParams, runs.RunningSessions,
            "Lists the runs in progress."),

    Command("usage.list", "observer", "tenant", "safe", "local", usage.UsageQuery, usage.UsageList,
            "Lists one record for each request to a provider, for billing."),
    Command("usage.summary", "observer", "tenant", "safe", "local", usage.UsageSummaryQuery, usage.UsageSummary,
            "Sums usage by account, agent, model or day."),
    Command("budget.set", "client", "tenant", "safe", "local", usage.BudgetSet, usage.Budget,
            "Caps what an account may spend."),
    Command("budget.get", "observer", "tenant", "safe", "local", usage.BudgetChoice, usage.Budget,
            "Reads the budget that applies to an account, and what the account has spent."),
    Command("budget.delete", "client", "tenant", "safe", "local", usage.BudgetChoice, usage.BudgetDeleted,
            "Removes an account's own budget."),

    Command("token.issue", "client", "tenant", "safe", "local", tokens.TokenIssue, tokens.TokenIssued,
            "Issues a short-lived token with which an end user can chat in their own sessions."),

    Command("agent.put", "client", "tenant", "safe", "local", agents.AgentPut, agents.AgentStored,
            "Stores an agent's whole definition as a new version, unless it is unchanged."),
    Command("agent.get", "observer", "tenant", "safe", "local", agents.AgentQuery, agents.Agent,
            "Reads one version of an agent."),
    Command("agent.list", "observer", "tenant", "safe", "local", agents.AgentListQuery, agents.AgentList,
            "Lists the tenant's agents."),
    Command("agent.delete", "client", "tenant", "safe", "local", agents.AgentDelete, agents.AgentDeleted,
            "Deletes all versions of an agent. Runs in progress finish."),

    Command("tool.register", "client", "optional", "safe", "broadcast", tools.ToolRegister, tools.ToolRegistered,
            "Adds or replaces a tool, and makes this connection its executor. With no session it is shared."),
    Command("tool.unregister", "client", "optional", "safe", "broadcast", tools.ToolChoice, tools.ToolUnregistered,
            "Removes a session's tool, or withdraws this connection from a shared one."),
    Command("tool.list", "observer", "optional", "safe", "owner", NoParams, tools.ToolList,
            "Lists the tools that the model is offered."),
    Command("tool.get", "observer", "optional", "safe", "owner", tools.ToolChoice, tools.ToolDetails,
            "Reads one tool."),
    Command("tool.execute.result", "client", "call", "receipt", "owner", tools.CallResult, tools.CallAccepted,
            "Settles a call. The first result wins."),
    Command("tool.call.ack", "client", "call", "safe", "owner", tools.CallClaim, tools.CallClaimed,
            "Claims a call before running it."),
    Command("tool.call.progress", "client", "call", "safe", "owner", tools.CallProgress, tools.CallAccepted,
            "Reports progress, which restarts the call's timeout."),
    Command("tool.call.detach", "client", "call", "safe", "owner", tools.CallDetach, tools.CallDetached,
            "Lets go of a call, which stays open until any client sends its result."),
    Command("tool.call.list", "observer", "optional", "safe", "owner", tools.CallQuery, tools.CallList,
            "Lists a session's open calls, or the tenant's."),
    Command("tool.call.status", "observer", "call", "safe", "owner", tools.CallChoice, tools.CallStatus,
            "Reads a call."),

    Command("hook.register", "client", "tenant", "safe", "broadcast", hooks.HookRegister, hooks.HookRegistered,
            "Makes this connection serve a hook. Several connections form a pool."),
    Command("hook.unregister", "client", "tenant", "safe", "broadcast", hooks.HookUnregister, hooks.HookUnregistered,
            "Withdraws this connection from a hook."),
    Command("hook.result", "client", "tenant", "safe", "local", hooks.HookResult, hooks.HookAnswered,
            "Answers a `hook.request`, on the connection that got it."),

    Command("schedule.put", "client", "tenant", "safe", "local", schedules.SchedulePut, schedules.ScheduleStored,
            "Adds or replaces a schedule, which sends a message at set times."),
    Command("schedule.list", "observer", "tenant", "safe", "local", schedules.ScheduleQuery, schedules.ScheduleList,
            "Lists the tenant's schedules."),
    Command("schedule.delete", "client", "tenant", "safe", "local", schedules.ScheduleChoice, schedules.ScheduleDeleted,
            "Deletes a schedule. Its runs and sessions stay."),
    Command("feed.pull", "observer", "tenant", "safe", "local", feed.FeedQuery, feed.FeedPage,
            "Reads, or waits for, the tenant's run endings and pauses, approvals and detached calls."),

    Command("approval.list", "observer", "optional", "safe", "owner", approvals.ApprovalQuery, approvals.ApprovalList,
            "Lists a session's approvals, or the tenant's."),
    Command("approval.decide", "client", "approval", "receipt", "owner", approvals.Decision, approvals.Decided,
            "Approves or denies a call. The first decision wins."),

    Command("session.message.insert", "client", "session", "keyed", "owner", sessions.Insert, sessions.Inserted,
            "Adds a message and starts no run."),
    Command("session.message.redact", "client", "session", "receipt", "owner", sessions.Redact, sessions.Redacted,
            "Replaces a message's content with a note, wherever the session has stored it."),
    Command("session.messages", "observer", "session", "safe", "owner", sessions.MessageQuery, sessions.MessagePage,
            "Pages and searches history."),
    Command("session.get", "observer", "session", "safe", "owner", NoParams, sessions.SessionSize,
            "Reads how full the context is."),
    Command("session.info", "observer", "session", "safe", "owner", NoParams, sessions.SessionInfo,
            "Reads a session's settings and totals."),
    Command("session.state", "observer", "session", "safe", "owner", sessions.MediaOption, sessions.SessionState,
            "Returns what a client needs to show a session, and the cursor to follow it from."),
    Command("session.list", "observer", "tenant", "safe", "local", sessions.SessionQuery, sessions.SessionPage,
            "Pages sessions, most recently changed first."),
    Command("session.update", "client", "session", "receipt", "owner", sessions.Update, sessions.SessionResult,
            "Sets a session's title, metadata, account, agent and other settings, or drops its own settings."),
    Command("session.fork", "client", "tenant", "never", "owner", sessions.Fork, sessions.Forked,
            "Copies a session's messages, view, seeds, tools and settings, as they are now or were at a past step."),
    Command("session.close", "client", "session", "never", "owner", NoParams, sessions.Closed,
            "Cancels a session's runs and keeps its history. A later send reopens it."),
    Command("session.archive", "client", "session", "receipt", "owner", NoParams, sessions.Archived,
            "Takes a session out of the usual listing."),
    Command("session.unarchive", "client", "session", "receipt", "owner", NoParams, sessions.Unarchived,
            "Undoes `session.archive`."),
    Command("session.delete", "client", "session", "safe", "owner", sessions.Delete, sessions.Deleted,
            "Cancels a session's runs and erases it, with its child agents."),
    Command("session.purge", "client", "tenant", "safe", "local", sessions.Purge, sessions.Purged,
            "Deletes every session and schedule with this account or metadata."),
    Command("session.store.set", "client", "session", "safe", "owner", store.StoreSet, store.StoreWritten,
            "Stores a value that no model, observer or session file is given."),
    Command("session.store.get", "client", "session", "safe", "owner", store.StoreKey, store.StoreValue,
            "Reads a value of the session's private store."),
    Command("session.store.list", "client", "session", "safe", "owner", store.StoreQuery, store.StoreList,
            "Lists the keys and values of the session's private store."),
    Command("session.store.delete", "client", "session", "safe", "owner", store.StoreDelete, store.StoreDeleted,
            "Removes a key from the session's private store."),
    Command("system_prompt.get", "observer", "optional", "safe", "owner", NoParams, sessions.Prompt,
            "Reads the system prompt. With no session: the tenant's default."),
    Command("system_prompt.set", "client", "optional", "safe", "broadcast", sessions.PromptSet, sessions.PromptUpdated,
            "Sets the system prompt. With no session: the tenant's default."),
    Command("system.stats", "observer", "tenant", "safe", "local", NoParams, sessions.Stats,
            "Counts the tenant's sessions and tools."),

    Command("context.preview", "observer", "session", "safe", "owner", context.PreviewQuery, context.Preview,
            "Shows what the model would see now, or what it was sent in a past step."),
    Command("context.trim.set", "client", "session", "receipt", "owner", context.TrimSet, context.ContextEdited,
            "Sets how much of the start of history is hidden."),
    Command("context.exclude", "client", "session", "receipt", "owner", context.RangeEdit, context.ContextEdited,
            "Hides a range of messages, or only their tool output and media."),
    Command("context.include", "client", "session", "receipt", "owner", context.RangeEdit, context.ContextEdited,
            "Undoes `context.exclude` for a range."),
    Command("context.compact", "client", "session", "receipt", "owner", context.Compact, context.ContextEdited,
            "Sets the summary seed and hides history through a message, in one commit."),
    Command("context.summarize", "client", "session", "safe", "owner", context.Summarize, context.Summary,
            "Has the session's model summarise the view. It changes nothing, but the requests are billed."),
    Command("context.reset", "client", "session", "receipt", "owner", context.ContextEdit, context.ContextEdited,
            "Drops the trim, the exclusions and the summary."),
    Command("context.revert", "client", "session", "receipt", "owner", context.Revert, context.ContextEdited,
            "Brings back the rules and seeds of an earlier version, as a new version."),
    Command("context.configure", "client", "session", "safe", "owner", context.Configure, context.Configured,
            "Sets thresholds, pausing, and whether the kernel summarises when a run pauses."),
    Command("context.seed.add", "client", "session", "keyed", "owner", context.SeedAdd, context.SeedStored,
            "Adds a seed: text that stays in the context whatever is hidden."),
    Command("context.seed.set", "client", "session", "receipt", "owner", context.SeedSet, context.SeedStored,
            "Replaces all seeds of a kind."),
    Command("context.seed.delete", "client", "session", "never", "owner", context.SeedDelete, context.SeedDeleted,
            "Deletes a seed."),
    Command("context.seed.clear", "client", "session", "never", "owner", context.SeedClear, context.SeedsCleared,
            "Deletes all seeds, or those of a kind."),

    Command("events.pull", "observer", "session", "safe", "owner", streams.Pull, streams.Pulled,
            "Reads stored events."),
    Command("events.subscribe", "observer", "tenant", "safe", "owner", streams.Subscribe, streams.Subscribed,
            "Replays missed events, answers, and then sends live ones."),
    Command("events.unsubscribe", "observer", "tenant", "safe", "owner", streams.Unsubscribe, streams.Unsubscribed,
            "Ends subscriptions."),

    Command("provider.get", "observer", "optional", "safe", "owner", NoParams, providers.ProviderInfo,
            "Reads the provider, with its key masked."),
    Command("provider.update", "client", "session", "safe", "owner", providers.ProviderUpdate,
            providers.ProviderUpdated,
            "Changes a session's provider from its next model call."),
    Command("provider.models", "observer", "optional", "safe", "owner", providers.ProviderModels, providers.ModelList,
            "Lists a provider's models, and the profiles."),
)
# fmt: on

COMMANDS: dict[str, Command] = {command.name: command for command in _TABLE}

CONNECTION_COMMANDS = frozenset(
    {
        "tool.call.detach",
        "hook.register",
        "hook.unregister",
        "hook.result",
        "events.subscribe",
        "events.unsubscribe",
    }
)
"""The commands that make sense only on a lasting connection, and so are refused over HTTP."""
