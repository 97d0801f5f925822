# Generated from the command table by `make generate`. Do not edit.
# ruff: noqa: E501, RUF100
# fmt: off
"""A method for each command. Dots become underscores, and session methods drop the prefix `session_`."""

from collections.abc import Mapping
from typing import Any, Unpack, cast

from agentkernel_client import types

PROTOCOL_VERSION = 1
KEYED = frozenset(["session.send", "session.retry", "session.message.insert", "context.seed.add"])
REPEATABLE = frozenset(["run.get", "run.steps", "run.list", "runtime.sessions", "usage.list", "usage.summary", "budget.get", "agent.get", "agent.list", "tool.list", "tool.get", "tool.call.list", "tool.call.status", "schedule.list", "feed.pull", "approval.list", "session.messages", "session.get", "session.info", "session.state", "session.list", "system_prompt.get", "system.stats", "context.preview", "events.pull", "events.subscribe", "events.unsubscribe", "provider.get", "provider.models", "session.send", "session.retry", "session.message.insert", "context.seed.add", "agent.delete", "agent.put", "approval.decide", "budget.delete", "budget.set", "context.compact", "context.configure", "context.exclude", "context.include", "context.reset", "context.revert", "context.seed.set", "context.summarize", "context.trim.set", "hook.register", "hook.result", "hook.unregister", "provider.update", "schedule.delete", "schedule.put", "session.archive", "session.delete", "session.message.redact", "session.purge", "session.store.delete", "session.store.get", "session.store.list", "session.store.set", "session.unarchive", "session.update", "system_prompt.set", "token.issue", "tool.call.ack", "tool.call.detach", "tool.call.progress", "tool.execute.result", "tool.register", "tool.unregister"])


class KernelCommands:
    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        raise NotImplementedError

    async def run_get(self, **payload: Unpack[types.RunQuery]) -> types.RunDetails:
        """Reads a run, or waits for its end."""
        return cast("types.RunDetails", await self.call("run.get", payload))

    async def run_steps(self, **payload: Unpack[types.StepQuery]) -> types.StepList:
        """Lists each request that a run made to a provider."""
        return cast("types.StepList", await self.call("run.steps", payload))

    async def run_cancel(self, **payload: Unpack[types.RunChoice]) -> types.RunCancelling:
        """Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false."""
        return cast("types.RunCancelling", await self.call("run.cancel", payload))

    async def run_resume(self, **payload: Unpack[types.RunChoice]) -> types.RunResuming:
        """Continues a paused run."""
        return cast("types.RunResuming", await self.call("run.resume", payload))

    async def run_list(self, **payload: Unpack[types.RunListQuery]) -> types.RunList:
        """Lists finished runs in order of finishing."""
        return cast("types.RunList", await self.call("run.list", payload))

    async def runtime_sessions(self, **payload: Unpack[types.NoParams]) -> types.RunningSessions:
        """Lists the runs in progress."""
        return cast("types.RunningSessions", await self.call("runtime.sessions", payload))

    async def usage_list(self, **payload: Unpack[types.UsageQuery]) -> types.UsageList:
        """Lists one record for each request to a provider, for billing."""
        return cast("types.UsageList", await self.call("usage.list", payload))

    async def usage_summary(self, **payload: Unpack[types.UsageSummaryQuery]) -> types.UsageSummary:
        """Sums usage by account, agent, model or day."""
        return cast("types.UsageSummary", await self.call("usage.summary", payload))

    async def budget_set(self, **payload: Unpack[types.BudgetSet]) -> types.Budget:
        """Caps what an account may spend."""
        return cast("types.Budget", await self.call("budget.set", payload))

    async def budget_get(self, **payload: Unpack[types.BudgetChoice]) -> types.Budget:
        """Reads the budget that applies to an account, and what the account has spent."""
        return cast("types.Budget", await self.call("budget.get", payload))

    async def budget_delete(self, **payload: Unpack[types.BudgetChoice]) -> types.BudgetDeleted:
        """Removes an account's own budget."""
        return cast("types.BudgetDeleted", await self.call("budget.delete", payload))

    async def token_issue(self, **payload: Unpack[types.TokenIssue]) -> types.TokenIssued:
        """Issues a short-lived token with which an end user can chat in their own sessions."""
        return cast("types.TokenIssued", await self.call("token.issue", payload))

    async def agent_put(self, **payload: Unpack[types.AgentPut]) -> types.AgentStored:
        """Stores an agent's whole definition as a new version, unless it is unchanged."""
        return cast("types.AgentStored", await self.call("agent.put", payload))

    async def agent_get(self, **payload: Unpack[types.AgentQuery]) -> types.Agent:
        """Reads one version of an agent."""
        return cast("types.Agent", await self.call("agent.get", payload))

    async def agent_list(self, **payload: Unpack[types.AgentListQuery]) -> types.AgentList:
        """Lists the tenant's agents."""
        return cast("types.AgentList", await self.call("agent.list", payload))

    async def agent_delete(self, **payload: Unpack[types.AgentDelete]) -> types.AgentDeleted:
        """Deletes all versions of an agent. Runs in progress finish."""
        return cast("types.AgentDeleted", await self.call("agent.delete", payload))

    async def tool_list(self, **payload: Unpack[types.NoParams]) -> types.ToolList:
        """Lists the tools that the model is offered."""
        return cast("types.ToolList", await self.call("tool.list", payload))

    async def tool_get(self, **payload: Unpack[types.ToolChoice]) -> types.ToolDetails:
        """Reads one tool."""
        return cast("types.ToolDetails", await self.call("tool.get", payload))

    async def tool_execute_result(self, **payload: Unpack[types.CallResult]) -> types.CallAccepted:
        """Settles a call. The first result wins."""
        return cast("types.CallAccepted", await self.call("tool.execute.result", payload))

    async def tool_call_ack(self, **payload: Unpack[types.CallClaim]) -> types.CallClaimed:
        """Claims a call before running it."""
        return cast("types.CallClaimed", await self.call("tool.call.ack", payload))

    async def tool_call_progress(self, **payload: Unpack[types.CallProgress]) -> types.CallAccepted:
        """Reports progress, which restarts the call's timeout."""
        return cast("types.CallAccepted", await self.call("tool.call.progress", payload))

    async def tool_call_detach(self, **payload: Unpack[types.CallDetach]) -> types.CallDetached:
        """Lets go of a call, which stays open until any client sends its result."""
        return cast("types.CallDetached", await self.call("tool.call.detach", payload))

    async def tool_call_list(self, **payload: Unpack[types.CallQuery]) -> types.CallList:
        """Lists a session's open calls, or the tenant's."""
        return cast("types.CallList", await self.call("tool.call.list", payload))

    async def tool_call_status(self, **payload: Unpack[types.CallChoice]) -> types.CallStatus:
        """Reads a call."""
        return cast("types.CallStatus", await self.call("tool.call.status", payload))

    async def hook_unregister(self, **payload: Unpack[types.HookUnregister]) -> types.HookUnregistered:
        """Withdraws this connection from a hook."""
        return cast("types.HookUnregistered", await self.call("hook.unregister", payload))

    async def hook_result(self, **payload: Unpack[types.HookResult]) -> types.HookAnswered:
        """Answers a `hook.request`, on the connection that got it."""
        return cast("types.HookAnswered", await self.call("hook.result", payload))

    async def schedule_put(self, **payload: Unpack[types.SchedulePut]) -> types.ScheduleStored:
        """Adds or replaces a schedule, which sends a message at set times."""
        return cast("types.ScheduleStored", await self.call("schedule.put", payload))

    async def schedule_list(self, **payload: Unpack[types.ScheduleQuery]) -> types.ScheduleList:
        """Lists the tenant's schedules."""
        return cast("types.ScheduleList", await self.call("schedule.list", payload))

    async def schedule_delete(self, **payload: Unpack[types.ScheduleChoice]) -> types.ScheduleDeleted:
        """Deletes a schedule. Its runs and sessions stay."""
        return cast("types.ScheduleDeleted", await self.call("schedule.delete", payload))

    async def feed_pull(self, **payload: Unpack[types.FeedQuery]) -> types.FeedPage:
        """Reads, or waits for, the tenant's run endings and pauses, approvals and detached calls."""
        return cast("types.FeedPage", await self.call("feed.pull", payload))

    async def approval_list(self, **payload: Unpack[types.ApprovalQuery]) -> types.ApprovalList:
        """Lists a session's approvals, or the tenant's."""
        return cast("types.ApprovalList", await self.call("approval.list", payload))

    async def approval_decide(self, **payload: Unpack[types.Decision]) -> types.Decided:
        """Approves or denies a call. The first decision wins."""
        return cast("types.Decided", await self.call("approval.decide", payload))

    async def session_list(self, **payload: Unpack[types.SessionQuery]) -> types.SessionPage:
        """Pages sessions, most recently changed first."""
        return cast("types.SessionPage", await self.call("session.list", payload))

    async def session_fork(self, **payload: Unpack[types.Fork]) -> types.Forked:
        """Copies a session's messages, view, seeds, tools and settings, as they are now or were at a past step."""
        return cast("types.Forked", await self.call("session.fork", payload))

    async def session_purge(self, **payload: Unpack[types.Purge]) -> types.Purged:
        """Deletes every session and schedule with this account or metadata."""
        return cast("types.Purged", await self.call("session.purge", payload))

    async def system_prompt_get(self, **payload: Unpack[types.NoParams]) -> types.Prompt:
        """Reads the system prompt. With no session: the tenant's default."""
        return cast("types.Prompt", await self.call("system_prompt.get", payload))

    async def system_prompt_set(self, **payload: Unpack[types.PromptSet]) -> types.PromptUpdated:
        """Sets the system prompt. With no session: the tenant's default."""
        return cast("types.PromptUpdated", await self.call("system_prompt.set", payload))

    async def system_stats(self, **payload: Unpack[types.NoParams]) -> types.Stats:
        """Counts the tenant's sessions and tools."""
        return cast("types.Stats", await self.call("system.stats", payload))

    async def provider_get(self, **payload: Unpack[types.NoParams]) -> types.ProviderInfo:
        """Reads the provider, with its key masked."""
        return cast("types.ProviderInfo", await self.call("provider.get", payload))

    async def provider_models(self, **payload: Unpack[types.ProviderModels]) -> types.ModelList:
        """Lists a provider's models, and the profiles."""
        return cast("types.ModelList", await self.call("provider.models", payload))


class SessionCommands:
    async def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        raise NotImplementedError

    async def run_get(self, **payload: Unpack[types.RunQuery]) -> types.RunDetails:
        """Reads a run, or waits for its end."""
        return cast("types.RunDetails", await self.call("run.get", payload))

    async def run_steps(self, **payload: Unpack[types.StepQuery]) -> types.StepList:
        """Lists each request that a run made to a provider."""
        return cast("types.StepList", await self.call("run.steps", payload))

    async def run_cancel(self, **payload: Unpack[types.RunChoice]) -> types.RunCancelling:
        """Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false."""
        return cast("types.RunCancelling", await self.call("run.cancel", payload))

    async def run_resume(self, **payload: Unpack[types.RunChoice]) -> types.RunResuming:
        """Continues a paused run."""
        return cast("types.RunResuming", await self.call("run.resume", payload))

    async def run_list(self, **payload: Unpack[types.RunListQuery]) -> types.RunList:
        """Lists finished runs in order of finishing."""
        return cast("types.RunList", await self.call("run.list", payload))

    async def tool_list(self, **payload: Unpack[types.NoParams]) -> types.ToolList:
        """Lists the tools that the model is offered."""
        return cast("types.ToolList", await self.call("tool.list", payload))

    async def tool_get(self, **payload: Unpack[types.ToolChoice]) -> types.ToolDetails:
        """Reads one tool."""
        return cast("types.ToolDetails", await self.call("tool.get", payload))

    async def tool_call_list(self, **payload: Unpack[types.CallQuery]) -> types.CallList:
        """Lists a session's open calls, or the tenant's."""
        return cast("types.CallList", await self.call("tool.call.list", payload))

    async def approval_list(self, **payload: Unpack[types.ApprovalQuery]) -> types.ApprovalList:
        """Lists a session's approvals, or the tenant's."""
        return cast("types.ApprovalList", await self.call("approval.list", payload))

    async def approval_decide(self, **payload: Unpack[types.Decision]) -> types.Decided:
        """Approves or denies a call. The first decision wins."""
        return cast("types.Decided", await self.call("approval.decide", payload))

    async def message_insert(self, **payload: Unpack[types.Insert]) -> types.Inserted:
        """Adds a message and starts no run."""
        return cast("types.Inserted", await self.call("session.message.insert", payload))

    async def message_redact(self, **payload: Unpack[types.Redact]) -> types.Redacted:
        """Replaces a message's content with a note, wherever the session has stored it."""
        return cast("types.Redacted", await self.call("session.message.redact", payload))

    async def messages(self, **payload: Unpack[types.MessageQuery]) -> types.MessagePage:
        """Pages and searches history."""
        return cast("types.MessagePage", await self.call("session.messages", payload))

    async def get(self, **payload: Unpack[types.NoParams]) -> types.SessionSize:
        """Reads how full the context is."""
        return cast("types.SessionSize", await self.call("session.get", payload))

    async def info(self, **payload: Unpack[types.NoParams]) -> types.SessionInfo:
        """Reads a session's settings and totals."""
        return cast("types.SessionInfo", await self.call("session.info", payload))

    async def state(self, **payload: Unpack[types.MediaOption]) -> types.SessionState:
        """Returns what a client needs to show a session, and the cursor to follow it from."""
        return cast("types.SessionState", await self.call("session.state", payload))

    async def update(self, **payload: Unpack[types.Update]) -> types.SessionResult:
        """Sets a session's title, metadata, account, agent and other settings, or drops its own settings."""
        return cast("types.SessionResult", await self.call("session.update", payload))

    async def close(self, **payload: Unpack[types.NoParams]) -> types.Closed:
        """Cancels a session's runs and keeps its history. A later send reopens it."""
        return cast("types.Closed", await self.call("session.close", payload))

    async def archive(self, **payload: Unpack[types.NoParams]) -> types.Archived:
        """Takes a session out of the usual listing."""
        return cast("types.Archived", await self.call("session.archive", payload))

    async def unarchive(self, **payload: Unpack[types.NoParams]) -> types.Unarchived:
        """Undoes `session.archive`."""
        return cast("types.Unarchived", await self.call("session.unarchive", payload))

    async def delete(self, **payload: Unpack[types.Delete]) -> types.Deleted:
        """Cancels a session's runs and erases it, with its child agents."""
        return cast("types.Deleted", await self.call("session.delete", payload))

    async def store_set(self, **payload: Unpack[types.StoreSet]) -> types.StoreWritten:
        """Stores a value that no model, observer or session file is given."""
        return cast("types.StoreWritten", await self.call("session.store.set", payload))

    async def store_get(self, **payload: Unpack[types.StoreKey]) -> types.StoreValue:
        """Reads a value of the session's private store."""
        return cast("types.StoreValue", await self.call("session.store.get", payload))

    async def store_list(self, **payload: Unpack[types.StoreQuery]) -> types.StoreList:
        """Lists the keys and values of the session's private store."""
        return cast("types.StoreList", await self.call("session.store.list", payload))

    async def store_delete(self, **payload: Unpack[types.StoreDelete]) -> types.StoreDeleted:
        """Removes a key from the session's private store."""
        return cast("types.StoreDeleted", await self.call("session.store.delete", payload))

    async def system_prompt_get(self, **payload: Unpack[types.NoParams]) -> types.Prompt:
        """Reads the system prompt. With no session: the tenant's default."""
        return cast("types.Prompt", await self.call("system_prompt.get", payload))

    async def system_prompt_set(self, **payload: Unpack[types.PromptSet]) -> types.PromptUpdated:
        """Sets the system prompt. With no session: the tenant's default."""
        return cast("types.PromptUpdated", await self.call("system_prompt.set", payload))

    async def context_preview(self, **payload: Unpack[types.PreviewQuery]) -> types.Preview:
        """Shows what the model would see now, or what it was sent in a past step."""
        return cast("types.Preview", await self.call("context.preview", payload))

    async def context_trim_set(self, **payload: Unpack[types.TrimSet]) -> types.ContextEdited:
        """Sets how much of the start of history is hidden."""
        return cast("types.ContextEdited", await self.call("context.trim.set", payload))

    async def context_exclude(self, **payload: Unpack[types.RangeEdit]) -> types.ContextEdited:
        """Hides a range of messages, or only their tool output and media."""
        return cast("types.ContextEdited", await self.call("context.exclude", payload))

    async def context_include(self, **payload: Unpack[types.RangeEdit]) -> types.ContextEdited:
        """Undoes `context.exclude` for a range."""
        return cast("types.ContextEdited", await self.call("context.include", payload))

    async def context_compact(self, **payload: Unpack[types.Compact]) -> types.ContextEdited:
        """Sets the summary seed and hides history through a message, in one commit."""
        return cast("types.ContextEdited", await self.call("context.compact", payload))

    async def context_summarize(self, **payload: Unpack[types.Summarize]) -> types.Summary:
        """Has the session's model summarise the view. It changes nothing, but the requests are billed."""
        return cast("types.Summary", await self.call("context.summarize", payload))

    async def context_reset(self, **payload: Unpack[types.ContextEdit]) -> types.ContextEdited:
        """Drops the trim, the exclusions and the summary."""
        return cast("types.ContextEdited", await self.call("context.reset", payload))

    async def context_revert(self, **payload: Unpack[types.Revert]) -> types.ContextEdited:
        """Brings back the rules and seeds of an earlier version, as a new version."""
        return cast("types.ContextEdited", await self.call("context.revert", payload))

    async def context_configure(self, **payload: Unpack[types.Configure]) -> types.Configured:
        """Sets thresholds, pausing, and whether the kernel summarises when a run pauses."""
        return cast("types.Configured", await self.call("context.configure", payload))

    async def context_seed_add(self, **payload: Unpack[types.SeedAdd]) -> types.SeedStored:
        """Adds a seed: text that stays in the context whatever is hidden."""
        return cast("types.SeedStored", await self.call("context.seed.add", payload))

    async def context_seed_set(self, **payload: Unpack[types.SeedSet]) -> types.SeedStored:
        """Replaces all seeds of a kind."""
        return cast("types.SeedStored", await self.call("context.seed.set", payload))

    async def context_seed_delete(self, **payload: Unpack[types.SeedDelete]) -> types.SeedDeleted:
        """Deletes a seed."""
        return cast("types.SeedDeleted", await self.call("context.seed.delete", payload))

    async def context_seed_clear(self, **payload: Unpack[types.SeedClear]) -> types.SeedsCleared:
        """Deletes all seeds, or those of a kind."""
        return cast("types.SeedsCleared", await self.call("context.seed.clear", payload))

    async def events_pull(self, **payload: Unpack[types.Pull]) -> types.Pulled:
        """Reads stored events."""
        return cast("types.Pulled", await self.call("events.pull", payload))

    async def provider_get(self, **payload: Unpack[types.NoParams]) -> types.ProviderInfo:
        """Reads the provider, with its key masked."""
        return cast("types.ProviderInfo", await self.call("provider.get", payload))

    async def provider_update(self, **payload: Unpack[types.ProviderUpdate]) -> types.ProviderUpdated:
        """Changes a session's provider from its next model call."""
        return cast("types.ProviderUpdated", await self.call("provider.update", payload))

    async def provider_models(self, **payload: Unpack[types.ProviderModels]) -> types.ModelList:
        """Lists a provider's models, and the profiles."""
        return cast("types.ModelList", await self.call("provider.models", payload))


class BlockingKernelCommands:
    def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        raise NotImplementedError

    def run_get(self, **payload: Unpack[types.RunQuery]) -> types.RunDetails:
        """Reads a run, or waits for its end."""
        return cast("types.RunDetails", self.call("run.get", payload))

    def run_steps(self, **payload: Unpack[types.StepQuery]) -> types.StepList:
        """Lists each request that a run made to a provider."""
        return cast("types.StepList", self.call("run.steps", payload))

    def run_cancel(self, **payload: Unpack[types.RunChoice]) -> types.RunCancelling:
        """Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false."""
        return cast("types.RunCancelling", self.call("run.cancel", payload))

    def run_resume(self, **payload: Unpack[types.RunChoice]) -> types.RunResuming:
        """Continues a paused run."""
        return cast("types.RunResuming", self.call("run.resume", payload))

    def run_list(self, **payload: Unpack[types.RunListQuery]) -> types.RunList:
        """Lists finished runs in order of finishing."""
        return cast("types.RunList", self.call("run.list", payload))

    def runtime_sessions(self, **payload: Unpack[types.NoParams]) -> types.RunningSessions:
        """Lists the runs in progress."""
        return cast("types.RunningSessions", self.call("runtime.sessions", payload))

    def usage_list(self, **payload: Unpack[types.UsageQuery]) -> types.UsageList:
        """Lists one record for each request to a provider, for billing."""
        return cast("types.UsageList", self.call("usage.list", payload))

    def usage_summary(self, **payload: Unpack[types.UsageSummaryQuery]) -> types.UsageSummary:
        """Sums usage by account, agent, model or day."""
        return cast("types.UsageSummary", self.call("usage.summary", payload))

    def budget_set(self, **payload: Unpack[types.BudgetSet]) -> types.Budget:
        """Caps what an account may spend."""
        return cast("types.Budget", self.call("budget.set", payload))

    def budget_get(self, **payload: Unpack[types.BudgetChoice]) -> types.Budget:
        """Reads the budget that applies to an account, and what the account has spent."""
        return cast("types.Budget", self.call("budget.get", payload))

    def budget_delete(self, **payload: Unpack[types.BudgetChoice]) -> types.BudgetDeleted:
        """Removes an account's own budget."""
        return cast("types.BudgetDeleted", self.call("budget.delete", payload))

    def token_issue(self, **payload: Unpack[types.TokenIssue]) -> types.TokenIssued:
        """Issues a short-lived token with which an end user can chat in their own sessions."""
        return cast("types.TokenIssued", self.call("token.issue", payload))

    def agent_put(self, **payload: Unpack[types.AgentPut]) -> types.AgentStored:
        """Stores an agent's whole definition as a new version, unless it is unchanged."""
        return cast("types.AgentStored", self.call("agent.put", payload))

    def agent_get(self, **payload: Unpack[types.AgentQuery]) -> types.Agent:
        """Reads one version of an agent."""
        return cast("types.Agent", self.call("agent.get", payload))

    def agent_list(self, **payload: Unpack[types.AgentListQuery]) -> types.AgentList:
        """Lists the tenant's agents."""
        return cast("types.AgentList", self.call("agent.list", payload))

    def agent_delete(self, **payload: Unpack[types.AgentDelete]) -> types.AgentDeleted:
        """Deletes all versions of an agent. Runs in progress finish."""
        return cast("types.AgentDeleted", self.call("agent.delete", payload))

    def tool_list(self, **payload: Unpack[types.NoParams]) -> types.ToolList:
        """Lists the tools that the model is offered."""
        return cast("types.ToolList", self.call("tool.list", payload))

    def tool_get(self, **payload: Unpack[types.ToolChoice]) -> types.ToolDetails:
        """Reads one tool."""
        return cast("types.ToolDetails", self.call("tool.get", payload))

    def tool_execute_result(self, **payload: Unpack[types.CallResult]) -> types.CallAccepted:
        """Settles a call. The first result wins."""
        return cast("types.CallAccepted", self.call("tool.execute.result", payload))

    def tool_call_ack(self, **payload: Unpack[types.CallClaim]) -> types.CallClaimed:
        """Claims a call before running it."""
        return cast("types.CallClaimed", self.call("tool.call.ack", payload))

    def tool_call_progress(self, **payload: Unpack[types.CallProgress]) -> types.CallAccepted:
        """Reports progress, which restarts the call's timeout."""
        return cast("types.CallAccepted", self.call("tool.call.progress", payload))

    def tool_call_detach(self, **payload: Unpack[types.CallDetach]) -> types.CallDetached:
        """Lets go of a call, which stays open until any client sends its result."""
        return cast("types.CallDetached", self.call("tool.call.detach", payload))

    def tool_call_list(self, **payload: Unpack[types.CallQuery]) -> types.CallList:
        """Lists a session's open calls, or the tenant's."""
        return cast("types.CallList", self.call("tool.call.list", payload))

    def tool_call_status(self, **payload: Unpack[types.CallChoice]) -> types.CallStatus:
        """Reads a call."""
        return cast("types.CallStatus", self.call("tool.call.status", payload))

    def hook_unregister(self, **payload: Unpack[types.HookUnregister]) -> types.HookUnregistered:
        """Withdraws this connection from a hook."""
        return cast("types.HookUnregistered", self.call("hook.unregister", payload))

    def hook_result(self, **payload: Unpack[types.HookResult]) -> types.HookAnswered:
        """Answers a `hook.request`, on the connection that got it."""
        return cast("types.HookAnswered", self.call("hook.result", payload))

    def schedule_put(self, **payload: Unpack[types.SchedulePut]) -> types.ScheduleStored:
        """Adds or replaces a schedule, which sends a message at set times."""
        return cast("types.ScheduleStored", self.call("schedule.put", payload))

    def schedule_list(self, **payload: Unpack[types.ScheduleQuery]) -> types.ScheduleList:
        """Lists the tenant's schedules."""
        return cast("types.ScheduleList", self.call("schedule.list", payload))

    def schedule_delete(self, **payload: Unpack[types.ScheduleChoice]) -> types.ScheduleDeleted:
        """Deletes a schedule. Its runs and sessions stay."""
        return cast("types.ScheduleDeleted", self.call("schedule.delete", payload))

    def feed_pull(self, **payload: Unpack[types.FeedQuery]) -> types.FeedPage:
        """Reads, or waits for, the tenant's run endings and pauses, approvals and detached calls."""
        return cast("types.FeedPage", self.call("feed.pull", payload))

    def approval_list(self, **payload: Unpack[types.ApprovalQuery]) -> types.ApprovalList:
        """Lists a session's approvals, or the tenant's."""
        return cast("types.ApprovalList", self.call("approval.list", payload))

    def approval_decide(self, **payload: Unpack[types.Decision]) -> types.Decided:
        """Approves or denies a call. The first decision wins."""
        return cast("types.Decided", self.call("approval.decide", payload))

    def session_list(self, **payload: Unpack[types.SessionQuery]) -> types.SessionPage:
        """Pages sessions, most recently changed first."""
        return cast("types.SessionPage", self.call("session.list", payload))

    def session_fork(self, **payload: Unpack[types.Fork]) -> types.Forked:
        """Copies a session's messages, view, seeds, tools and settings, as they are now or were at a past step."""
        return cast("types.Forked", self.call("session.fork", payload))

    def session_purge(self, **payload: Unpack[types.Purge]) -> types.Purged:
        """Deletes every session and schedule with this account or metadata."""
        return cast("types.Purged", self.call("session.purge", payload))

    def system_prompt_get(self, **payload: Unpack[types.NoParams]) -> types.Prompt:
        """Reads the system prompt. With no session: the tenant's default."""
        return cast("types.Prompt", self.call("system_prompt.get", payload))

    def system_prompt_set(self, **payload: Unpack[types.PromptSet]) -> types.PromptUpdated:
        """Sets the system prompt. With no session: the tenant's default."""
        return cast("types.PromptUpdated", self.call("system_prompt.set", payload))

    def system_stats(self, **payload: Unpack[types.NoParams]) -> types.Stats:
        """Counts the tenant's sessions and tools."""
        return cast("types.Stats", self.call("system.stats", payload))

    def provider_get(self, **payload: Unpack[types.NoParams]) -> types.ProviderInfo:
        """Reads the provider, with its key masked."""
        return cast("types.ProviderInfo", self.call("provider.get", payload))

    def provider_models(self, **payload: Unpack[types.ProviderModels]) -> types.ModelList:
        """Lists a provider's models, and the profiles."""
        return cast("types.ModelList", self.call("provider.models", payload))


class BlockingSessionCommands:
    def call(self, command: str, payload: Mapping[str, Any] | None = None) -> dict[str, Any]:
        raise NotImplementedError

    def run_get(self, **payload: Unpack[types.RunQuery]) -> types.RunDetails:
        """Reads a run, or waits for its end."""
        return cast("types.RunDetails", self.call("run.get", payload))

    def run_steps(self, **payload: Unpack[types.StepQuery]) -> types.StepList:
        """Lists each request that a run made to a provider."""
        return cast("types.StepList", self.call("run.steps", payload))

    def run_cancel(self, **payload: Unpack[types.RunChoice]) -> types.RunCancelling:
        """Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false."""
        return cast("types.RunCancelling", self.call("run.cancel", payload))

    def run_resume(self, **payload: Unpack[types.RunChoice]) -> types.RunResuming:
        """Continues a paused run."""
        return cast("types.RunResuming", self.call("run.resume", payload))

    def run_list(self, **payload: Unpack[types.RunListQuery]) -> types.RunList:
        """Lists finished runs in order of finishing."""
        return cast("types.RunList", self.call("run.list", payload))

    def tool_list(self, **payload: Unpack[types.NoParams]) -> types.ToolList:
        """Lists the tools that the model is offered."""
        return cast("types.ToolList", self.call("tool.list", payload))

    def tool_get(self, **payload: Unpack[types.ToolChoice]) -> types.ToolDetails:
        """Reads one tool."""
        return cast("types.ToolDetails", self.call("tool.get", payload))

    def tool_call_list(self, **payload: Unpack[types.CallQuery]) -> types.CallList:
        """Lists a session's open calls, or the tenant's."""
        return cast("types.CallList", self.call("tool.call.list", payload))

    def approval_list(self, **payload: Unpack[types.ApprovalQuery]) -> types.ApprovalList:
        """Lists a session's approvals, or the tenant's."""
        return cast("types.ApprovalList", self.call("approval.list", payload))

    def approval_decide(self, **payload: Unpack[types.Decision]) -> types.Decided:
        """Approves or denies a call. The first decision wins."""
        return cast("types.Decided", self.call("approval.decide", payload))

    def message_insert(self, **payload: Unpack[types.Insert]) -> types.Inserted:
        """Adds a message and starts no run."""
        return cast("types.Inserted", self.call("session.message.insert", payload))

    def message_redact(self, **payload: Unpack[types.Redact]) -> types.Redacted:
        """Replaces a message's content with a note, wherever the session has stored it."""
        return cast("types.Redacted", self.call("session.message.redact", payload))

    def messages(self, **payload: Unpack[types.MessageQuery]) -> types.MessagePage:
        """Pages and searches history."""
        return cast("types.MessagePage", self.call("session.messages", payload))

    def get(self, **payload: Unpack[types.NoParams]) -> types.SessionSize:
        """Reads how full the context is."""
        return cast("types.SessionSize", self.call("session.get", payload))

    def info(self, **payload: Unpack[types.NoParams]) -> types.SessionInfo:
        """Reads a session's settings and totals."""
        return cast("types.SessionInfo", self.call("session.info", payload))

    def state(self, **payload: Unpack[types.MediaOption]) -> types.SessionState:
        """Returns what a client needs to show a session, and the cursor to follow it from."""
        return cast("types.SessionState", self.call("session.state", payload))

    def update(self, **payload: Unpack[types.Update]) -> types.SessionResult:
        """Sets a session's title, metadata, account, agent and other settings, or drops its own settings."""
        return cast("types.SessionResult", self.call("session.update", payload))

    def close(self, **payload: Unpack[types.NoParams]) -> types.Closed:
        """Cancels a session's runs and keeps its history. A later send reopens it."""
        return cast("types.Closed", self.call("session.close", payload))

    def archive(self, **payload: Unpack[types.NoParams]) -> types.Archived:
        """Takes a session out of the usual listing."""
        return cast("types.Archived", self.call("session.archive", payload))

    def unarchive(self, **payload: Unpack[types.NoParams]) -> types.Unarchived:
        """Undoes `session.archive`."""
        return cast("types.Unarchived", self.call("session.unarchive", payload))

    def delete(self, **payload: Unpack[types.Delete]) -> types.Deleted:
        """Cancels a session's runs and erases it, with its child agents."""
        return cast("types.Deleted", self.call("session.delete", payload))

    def store_set(self, **payload: Unpack[types.StoreSet]) -> types.StoreWritten:
        """Stores a value that no model, observer or session file is given."""
        return cast("types.StoreWritten", self.call("session.store.set", payload))

    def store_get(self, **payload: Unpack[types.StoreKey]) -> types.StoreValue:
        """Reads a value of the session's private store."""
        return cast("types.StoreValue", self.call("session.store.get", payload))

    def store_list(self, **payload: Unpack[types.StoreQuery]) -> types.StoreList:
        """Lists the keys and values of the session's private store."""
        return cast("types.StoreList", self.call("session.store.list", payload))

    def store_delete(self, **payload: Unpack[types.StoreDelete]) -> types.StoreDeleted:
        """Removes a key from the session's private store."""
        return cast("types.StoreDeleted", self.call("session.store.delete", payload))

    def system_prompt_get(self, **payload: Unpack[types.NoParams]) -> types.Prompt:
        """Reads the system prompt. With no session: the tenant's default."""
        return cast("types.Prompt", self.call("system_prompt.get", payload))

    def system_prompt_set(self, **payload: Unpack[types.PromptSet]) -> types.PromptUpdated:
        """Sets the system prompt. With no session: the tenant's default."""
        return cast("types.PromptUpdated", self.call("system_prompt.set", payload))

    def context_preview(self, **payload: Unpack[types.PreviewQuery]) -> types.Preview:
        """Shows what the model would see now, or what it was sent in a past step."""
        return cast("types.Preview", self.call("context.preview", payload))

    def context_trim_set(self, **payload: Unpack[types.TrimSet]) -> types.ContextEdited:
        """Sets how much of the start of history is hidden."""
        return cast("types.ContextEdited", self.call("context.trim.set", payload))

    def context_exclude(self, **payload: Unpack[types.RangeEdit]) -> types.ContextEdited:
        """Hides a range of messages, or only their tool output and media."""
        return cast("types.ContextEdited", self.call("context.exclude", payload))

    def context_include(self, **payload: Unpack[types.RangeEdit]) -> types.ContextEdited:
        """Undoes `context.exclude` for a range."""
        return cast("types.ContextEdited", self.call("context.include", payload))

    def context_compact(self, **payload: Unpack[types.Compact]) -> types.ContextEdited:
        """Sets the summary seed and hides history through a message, in one commit."""
        return cast("types.ContextEdited", self.call("context.compact", payload))

    def context_summarize(self, **payload: Unpack[types.Summarize]) -> types.Summary:
        """Has the session's model summarise the view. It changes nothing, but the requests are billed."""
        return cast("types.Summary", self.call("context.summarize", payload))

    def context_reset(self, **payload: Unpack[types.ContextEdit]) -> types.ContextEdited:
        """Drops the trim, the exclusions and the summary."""
        return cast("types.ContextEdited", self.call("context.reset", payload))

    def context_revert(self, **payload: Unpack[types.Revert]) -> types.ContextEdited:
        """Brings back the rules and seeds of an earlier version, as a new version."""
        return cast("types.ContextEdited", self.call("context.revert", payload))

    def context_configure(self, **payload: Unpack[types.Configure]) -> types.Configured:
        """Sets thresholds, pausing, and whether the kernel summarises when a run pauses."""
        return cast("types.Configured", self.call("context.configure", payload))

    def context_seed_add(self, **payload: Unpack[types.SeedAdd]) -> types.SeedStored:
        """Adds a seed: text that stays in the context whatever is hidden."""
        return cast("types.SeedStored", self.call("context.seed.add", payload))

    def context_seed_set(self, **payload: Unpack[types.SeedSet]) -> types.SeedStored:
        """Replaces all seeds of a kind."""
        return cast("types.SeedStored", self.call("context.seed.set", payload))

    def context_seed_delete(self, **payload: Unpack[types.SeedDelete]) -> types.SeedDeleted:
        """Deletes a seed."""
        return cast("types.SeedDeleted", self.call("context.seed.delete", payload))

    def context_seed_clear(self, **payload: Unpack[types.SeedClear]) -> types.SeedsCleared:
        """Deletes all seeds, or those of a kind."""
        return cast("types.SeedsCleared", self.call("context.seed.clear", payload))

    def events_pull(self, **payload: Unpack[types.Pull]) -> types.Pulled:
        """Reads stored events."""
        return cast("types.Pulled", self.call("events.pull", payload))

    def provider_get(self, **payload: Unpack[types.NoParams]) -> types.ProviderInfo:
        """Reads the provider, with its key masked."""
        return cast("types.ProviderInfo", self.call("provider.get", payload))

    def provider_update(self, **payload: Unpack[types.ProviderUpdate]) -> types.ProviderUpdated:
        """Changes a session's provider from its next model call."""
        return cast("types.ProviderUpdated", self.call("provider.update", payload))

    def provider_models(self, **payload: Unpack[types.ProviderModels]) -> types.ModelList:
        """Lists a provider's models, and the profiles."""
        return cast("types.ModelList", self.call("provider.models", payload))
