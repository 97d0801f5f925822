// Code generated from the command table by `make generate`. DO NOT EDIT.

package agentkernel

import (
	"context"

	"agentkernel.internal/agentkernel/protocol"
)

// The kernel's codes.
const (
	CodeParseError Code = "parse_error"

	CodeUnknownCommand Code = "unknown_command"

	CodeInvalidRequest Code = "invalid_request"

	CodeNotFound Code = "not_found"

	CodeConflict Code = "conflict"

	CodeSessionBusy Code = "session_busy"

	CodeForbidden Code = "forbidden"

	CodeLimitExceeded Code = "limit_exceeded"

	CodeOverloaded Code = "overloaded"

	CodeStorageError Code = "storage_error"

	CodeInternal Code = "internal"

	CodeProviderNotConfigured Code = "provider_not_configured"

	CodeProviderAuth Code = "provider_auth"

	CodeProviderQuota Code = "provider_quota"

	CodeProviderError Code = "provider_error"

	CodeContextOverflow Code = "context_overflow"

	CodeToolLoop Code = "tool_loop"

	CodeBudgetExceeded Code = "budget_exceeded"

	CodeOutputInvalid Code = "output_invalid"

	CodeInterrupted Code = "interrupted"

	CodeBlocked Code = "blocked"

	CodeHookUnavailable Code = "hook_unavailable"
)

var keyed = setOf(
	"session.send",
	"session.retry",
	"session.message.insert",
	"context.seed.add",
)

var repeatable = setOf(
	"run.get",
	"run.steps",
	"run.list",
	"runtime.sessions",
	"usage.list",
	"usage.summary",
	"budget.get",
	"agent.get",
	"agent.list",
	"tool.list",
	"tool.get",
	"tool.call.list",
	"tool.call.status",
	"schedule.list",
	"feed.pull",
	"approval.list",
	"session.messages",
	"session.get",
	"session.info",
	"session.state",
	"session.list",
	"system_prompt.get",
	"system.stats",
	"context.preview",
	"events.pull",
	"events.subscribe",
	"events.unsubscribe",
	"provider.get",
	"provider.models",
	"session.send",
	"session.retry",
	"session.message.insert",
	"context.seed.add",
	"agent.delete",
	"agent.put",
	"approval.decide",
	"budget.delete",
	"budget.set",
	"context.compact",
	"context.configure",
	"context.exclude",
	"context.include",
	"context.reset",
	"context.revert",
	"context.seed.set",
	"context.summarize",
	"context.trim.set",
	"hook.register",
	"hook.result",
	"hook.unregister",
	"provider.update",
	"schedule.delete",
	"schedule.put",
	"session.archive",
	"session.delete",
	"session.message.redact",
	"session.purge",
	"session.store.delete",
	"session.store.get",
	"session.store.list",
	"session.store.set",
	"session.unarchive",
	"session.update",
	"system_prompt.set",
	"token.issue",
	"tool.call.ack",
	"tool.call.detach",
	"tool.call.progress",
	"tool.execute.result",
	"tool.register",
	"tool.unregister",
)

// RunGet sends run.get. Reads a run, or waits for its end.
func (c *Client) RunGet(ctx context.Context, payload protocol.RunQuery) (*protocol.RunDetails, error) {
	return typed[protocol.RunDetails](ctx, c, "run.get", payload)
}

// RunSteps sends run.steps. Lists each request that a run made to a provider.
func (c *Client) RunSteps(ctx context.Context, payload protocol.StepQuery) (*protocol.StepList, error) {
	return typed[protocol.StepList](ctx, c, "run.steps", payload)
}

// RunCancel sends run.cancel. Stops a run and keeps its text so far, or withdraws a queued one. With none,
// `cancelled` is false.
func (c *Client) RunCancel(ctx context.Context, payload protocol.RunChoice) (*protocol.RunCancelling, error) {
	return typed[protocol.RunCancelling](ctx, c, "run.cancel", payload)
}

// RunResume sends run.resume. Continues a paused run.
func (c *Client) RunResume(ctx context.Context, payload protocol.RunChoice) (*protocol.RunResuming, error) {
	return typed[protocol.RunResuming](ctx, c, "run.resume", payload)
}

// RunList sends run.list. Lists finished runs in order of finishing.
func (c *Client) RunList(ctx context.Context, payload protocol.RunListQuery) (*protocol.RunList, error) {
	return typed[protocol.RunList](ctx, c, "run.list", payload)
}

// RuntimeSessions sends runtime.sessions. Lists the runs in progress.
func (c *Client) RuntimeSessions(ctx context.Context) (*protocol.RunningSessions, error) {
	return typed[protocol.RunningSessions](ctx, c, "runtime.sessions", nil)
}

// UsageList sends usage.list. Lists one record for each request to a provider, for billing.
func (c *Client) UsageList(ctx context.Context, payload protocol.UsageQuery) (*protocol.UsageList, error) {
	return typed[protocol.UsageList](ctx, c, "usage.list", payload)
}

// UsageSummary sends usage.summary. Sums usage by account, agent, model or day.
func (c *Client) UsageSummary(ctx context.Context, payload protocol.UsageSummaryQuery) (*protocol.UsageSummary, error) {
	return typed[protocol.UsageSummary](ctx, c, "usage.summary", payload)
}

// BudgetSet sends budget.set. Caps what an account may spend.
func (c *Client) BudgetSet(ctx context.Context, payload protocol.BudgetSet) (*protocol.Budget, error) {
	return typed[protocol.Budget](ctx, c, "budget.set", payload)
}

// BudgetGet sends budget.get. Reads the budget that applies to an account, and what the account has spent.
func (c *Client) BudgetGet(ctx context.Context, payload protocol.BudgetChoice) (*protocol.Budget, error) {
	return typed[protocol.Budget](ctx, c, "budget.get", payload)
}

// BudgetDelete sends budget.delete. Removes an account's own budget.
func (c *Client) BudgetDelete(ctx context.Context, payload protocol.BudgetChoice) (*protocol.BudgetDeleted, error) {
	return typed[protocol.BudgetDeleted](ctx, c, "budget.delete", payload)
}

// TokenIssue sends token.issue. Issues a short-lived token with which an end user can chat in their own
// sessions.
func (c *Client) TokenIssue(ctx context.Context, payload protocol.TokenIssue) (*protocol.TokenIssued, error) {
	return typed[protocol.TokenIssued](ctx, c, "token.issue", payload)
}

// AgentPut sends agent.put. Stores an agent's whole definition as a new version, unless it is unchanged.
func (c *Client) AgentPut(ctx context.Context, payload protocol.AgentPut) (*protocol.AgentStored, error) {
	return typed[protocol.AgentStored](ctx, c, "agent.put", payload)
}

// AgentGet sends agent.get. Reads one version of an agent.
func (c *Client) AgentGet(ctx context.Context, payload protocol.AgentQuery) (*protocol.Agent, error) {
	return typed[protocol.Agent](ctx, c, "agent.get", payload)
}

// AgentList sends agent.list. Lists the tenant's agents.
func (c *Client) AgentList(ctx context.Context, payload protocol.AgentListQuery) (*protocol.AgentList, error) {
	return typed[protocol.AgentList](ctx, c, "agent.list", payload)
}

// AgentDelete sends agent.delete. Deletes all versions of an agent. Runs in progress finish.
func (c *Client) AgentDelete(ctx context.Context, payload protocol.AgentDelete) (*protocol.AgentDeleted, error) {
	return typed[protocol.AgentDeleted](ctx, c, "agent.delete", payload)
}

// ToolList sends tool.list. Lists the tools that the model is offered.
func (c *Client) ToolList(ctx context.Context) (*protocol.ToolList, error) {
	return typed[protocol.ToolList](ctx, c, "tool.list", nil)
}

// ToolGet sends tool.get. Reads one tool.
func (c *Client) ToolGet(ctx context.Context, payload protocol.ToolChoice) (*protocol.ToolDetails, error) {
	return typed[protocol.ToolDetails](ctx, c, "tool.get", payload)
}

// ToolExecuteResult sends tool.execute.result. Settles a call. The first result wins.
func (c *Client) ToolExecuteResult(ctx context.Context, payload protocol.CallResult) (*protocol.CallAccepted, error) {
	return typed[protocol.CallAccepted](ctx, c, "tool.execute.result", payload)
}

// ToolCallAck sends tool.call.ack. Claims a call before running it.
func (c *Client) ToolCallAck(ctx context.Context, payload protocol.CallClaim) (*protocol.CallClaimed, error) {
	return typed[protocol.CallClaimed](ctx, c, "tool.call.ack", payload)
}

// ToolCallProgress sends tool.call.progress. Reports progress, which restarts the call's timeout.
func (c *Client) ToolCallProgress(ctx context.Context, payload protocol.CallProgress) (*protocol.CallAccepted, error) {
	return typed[protocol.CallAccepted](ctx, c, "tool.call.progress", payload)
}

// ToolCallDetach sends tool.call.detach. Lets go of a call, which stays open until any client sends its result.
func (c *Client) ToolCallDetach(ctx context.Context, payload protocol.CallDetach) (*protocol.CallDetached, error) {
	return typed[protocol.CallDetached](ctx, c, "tool.call.detach", payload)
}

// ToolCallList sends tool.call.list. Lists a session's open calls, or the tenant's.
func (c *Client) ToolCallList(ctx context.Context, payload protocol.CallQuery) (*protocol.CallList, error) {
	return typed[protocol.CallList](ctx, c, "tool.call.list", payload)
}

// ToolCallStatus sends tool.call.status. Reads a call.
func (c *Client) ToolCallStatus(ctx context.Context, payload protocol.CallChoice) (*protocol.CallStatus, error) {
	return typed[protocol.CallStatus](ctx, c, "tool.call.status", payload)
}

// HookUnregister sends hook.unregister. Withdraws this connection from a hook.
func (c *Client) HookUnregister(ctx context.Context, payload protocol.HookUnregister) (*protocol.HookUnregistered, error) {
	return typed[protocol.HookUnregistered](ctx, c, "hook.unregister", payload)
}

// HookResult sends hook.result. Answers a `hook.request`, on the connection that got it.
func (c *Client) HookResult(ctx context.Context, payload protocol.HookResult) (*protocol.HookAnswered, error) {
	return typed[protocol.HookAnswered](ctx, c, "hook.result", payload)
}

// SchedulePut sends schedule.put. Adds or replaces a schedule, which sends a message at set times.
func (c *Client) SchedulePut(ctx context.Context, payload protocol.SchedulePut) (*protocol.ScheduleStored, error) {
	return typed[protocol.ScheduleStored](ctx, c, "schedule.put", payload)
}

// ScheduleList sends schedule.list. Lists the tenant's schedules.
func (c *Client) ScheduleList(ctx context.Context, payload protocol.ScheduleQuery) (*protocol.ScheduleList, error) {
	return typed[protocol.ScheduleList](ctx, c, "schedule.list", payload)
}

// ScheduleDelete sends schedule.delete. Deletes a schedule. Its runs and sessions stay.
func (c *Client) ScheduleDelete(ctx context.Context, payload protocol.ScheduleChoice) (*protocol.ScheduleDeleted, error) {
	return typed[protocol.ScheduleDeleted](ctx, c, "schedule.delete", payload)
}

// FeedPull sends feed.pull. Reads, or waits for, the tenant's run endings and pauses, approvals and detached
// calls.
func (c *Client) FeedPull(ctx context.Context, payload protocol.FeedQuery) (*protocol.FeedPage, error) {
	return typed[protocol.FeedPage](ctx, c, "feed.pull", payload)
}

// ApprovalList sends approval.list. Lists a session's approvals, or the tenant's.
func (c *Client) ApprovalList(ctx context.Context, payload protocol.ApprovalQuery) (*protocol.ApprovalList, error) {
	return typed[protocol.ApprovalList](ctx, c, "approval.list", payload)
}

// ApprovalDecide sends approval.decide. Approves or denies a call. The first decision wins.
func (c *Client) ApprovalDecide(ctx context.Context, payload protocol.Decision) (*protocol.Decided, error) {
	return typed[protocol.Decided](ctx, c, "approval.decide", payload)
}

// SessionList sends session.list. Pages sessions, most recently changed first.
func (c *Client) SessionList(ctx context.Context, payload protocol.SessionQuery) (*protocol.SessionPage, error) {
	return typed[protocol.SessionPage](ctx, c, "session.list", payload)
}

// SessionFork sends session.fork. Copies a session's messages, view, seeds, tools and settings, as they are now
// or were at a past step.
func (c *Client) SessionFork(ctx context.Context, payload protocol.Fork) (*protocol.Forked, error) {
	return typed[protocol.Forked](ctx, c, "session.fork", payload)
}

// SessionPurge sends session.purge. Deletes every session and schedule with this account or metadata.
func (c *Client) SessionPurge(ctx context.Context, payload protocol.Purge) (*protocol.Purged, error) {
	return typed[protocol.Purged](ctx, c, "session.purge", payload)
}

// SystemPromptGet sends system_prompt.get. Reads the system prompt. With no session: the tenant's default.
func (c *Client) SystemPromptGet(ctx context.Context) (*protocol.Prompt, error) {
	return typed[protocol.Prompt](ctx, c, "system_prompt.get", nil)
}

// SystemPromptSet sends system_prompt.set. Sets the system prompt. With no session: the tenant's default.
func (c *Client) SystemPromptSet(ctx context.Context, payload protocol.PromptSet) (*protocol.PromptUpdated, error) {
	return typed[protocol.PromptUpdated](ctx, c, "system_prompt.set", payload)
}

// SystemStats sends system.stats. Counts the tenant's sessions and tools.
func (c *Client) SystemStats(ctx context.Context) (*protocol.Stats, error) {
	return typed[protocol.Stats](ctx, c, "system.stats", nil)
}

// ProviderGet sends provider.get. Reads the provider, with its key masked.
func (c *Client) ProviderGet(ctx context.Context) (*protocol.ProviderInfo, error) {
	return typed[protocol.ProviderInfo](ctx, c, "provider.get", nil)
}

// ProviderModels sends provider.models. Lists a provider's models, and the profiles.
func (c *Client) ProviderModels(ctx context.Context, payload protocol.ProviderModels) (*protocol.ModelList, error) {
	return typed[protocol.ModelList](ctx, c, "provider.models", payload)
}

// RunGet sends run.get. Reads a run, or waits for its end.
func (s *Session) RunGet(ctx context.Context, payload protocol.RunQuery) (*protocol.RunDetails, error) {
	return typed[protocol.RunDetails](ctx, s, "run.get", payload)
}

// RunSteps sends run.steps. Lists each request that a run made to a provider.
func (s *Session) RunSteps(ctx context.Context, payload protocol.StepQuery) (*protocol.StepList, error) {
	return typed[protocol.StepList](ctx, s, "run.steps", payload)
}

// RunCancel sends run.cancel. Stops a run and keeps its text so far, or withdraws a queued one. With none,
// `cancelled` is false.
func (s *Session) RunCancel(ctx context.Context, payload protocol.RunChoice) (*protocol.RunCancelling, error) {
	return typed[protocol.RunCancelling](ctx, s, "run.cancel", payload)
}

// RunResume sends run.resume. Continues a paused run.
func (s *Session) RunResume(ctx context.Context, payload protocol.RunChoice) (*protocol.RunResuming, error) {
	return typed[protocol.RunResuming](ctx, s, "run.resume", payload)
}

// RunList sends run.list. Lists finished runs in order of finishing.
func (s *Session) RunList(ctx context.Context, payload protocol.RunListQuery) (*protocol.RunList, error) {
	return typed[protocol.RunList](ctx, s, "run.list", payload)
}

// ToolList sends tool.list. Lists the tools that the model is offered.
func (s *Session) ToolList(ctx context.Context) (*protocol.ToolList, error) {
	return typed[protocol.ToolList](ctx, s, "tool.list", nil)
}

// ToolGet sends tool.get. Reads one tool.
func (s *Session) ToolGet(ctx context.Context, payload protocol.ToolChoice) (*protocol.ToolDetails, error) {
	return typed[protocol.ToolDetails](ctx, s, "tool.get", payload)
}

// ToolCallList sends tool.call.list. Lists a session's open calls, or the tenant's.
func (s *Session) ToolCallList(ctx context.Context, payload protocol.CallQuery) (*protocol.CallList, error) {
	return typed[protocol.CallList](ctx, s, "tool.call.list", payload)
}

// ApprovalList sends approval.list. Lists a session's approvals, or the tenant's.
func (s *Session) ApprovalList(ctx context.Context, payload protocol.ApprovalQuery) (*protocol.ApprovalList, error) {
	return typed[protocol.ApprovalList](ctx, s, "approval.list", payload)
}

// MessageInsert sends session.message.insert. Adds a message and starts no run.
func (s *Session) MessageInsert(ctx context.Context, payload protocol.Insert) (*protocol.Inserted, error) {
	return typed[protocol.Inserted](ctx, s, "session.message.insert", payload)
}

// MessageRedact sends session.message.redact. Replaces a message's content with a note, wherever the session has
// stored it.
func (s *Session) MessageRedact(ctx context.Context, payload protocol.Redact) (*protocol.Redacted, error) {
	return typed[protocol.Redacted](ctx, s, "session.message.redact", payload)
}

// Messages sends session.messages. Pages and searches history.
func (s *Session) Messages(ctx context.Context, payload protocol.MessageQuery) (*protocol.MessagePage, error) {
	return typed[protocol.MessagePage](ctx, s, "session.messages", payload)
}

// Get sends session.get. Reads how full the context is.
func (s *Session) Get(ctx context.Context) (*protocol.SessionSize, error) {
	return typed[protocol.SessionSize](ctx, s, "session.get", nil)
}

// Info sends session.info. Reads a session's settings and totals.
func (s *Session) Info(ctx context.Context) (*protocol.SessionInfo, error) {
	return typed[protocol.SessionInfo](ctx, s, "session.info", nil)
}

// State sends session.state. Returns what a client needs to show a session, and the cursor to follow it from.
func (s *Session) State(ctx context.Context, payload protocol.MediaOption) (*protocol.SessionState, error) {
	return typed[protocol.SessionState](ctx, s, "session.state", payload)
}

// Update sends session.update. Sets a session's title, metadata, account, agent and other settings, or drops its
// own settings.
func (s *Session) Update(ctx context.Context, payload protocol.Update) (*protocol.SessionResult, error) {
	return typed[protocol.SessionResult](ctx, s, "session.update", payload)
}

// Close sends session.close. Cancels a session's runs and keeps its history. A later send reopens it.
func (s *Session) Close(ctx context.Context) (*protocol.Closed, error) {
	return typed[protocol.Closed](ctx, s, "session.close", nil)
}

// Archive sends session.archive. Takes a session out of the usual listing.
func (s *Session) Archive(ctx context.Context) (*protocol.Archived, error) {
	return typed[protocol.Archived](ctx, s, "session.archive", nil)
}

// Unarchive sends session.unarchive. Undoes `session.archive`.
func (s *Session) Unarchive(ctx context.Context) (*protocol.Unarchived, error) {
	return typed[protocol.Unarchived](ctx, s, "session.unarchive", nil)
}

// Delete sends session.delete. Cancels a session's runs and erases it, with its child agents.
func (s *Session) Delete(ctx context.Context, payload protocol.Delete) (*protocol.Deleted, error) {
	return typed[protocol.Deleted](ctx, s, "session.delete", payload)
}

// StoreSet sends session.store.set. Stores a value that no model, observer or session file is given.
func (s *Session) StoreSet(ctx context.Context, payload protocol.StoreSet) (*protocol.StoreWritten, error) {
	return typed[protocol.StoreWritten](ctx, s, "session.store.set", payload)
}

// StoreGet sends session.store.get. Reads a value of the session's private store.
func (s *Session) StoreGet(ctx context.Context, payload protocol.StoreKey) (*protocol.StoreValue, error) {
	return typed[protocol.StoreValue](ctx, s, "session.store.get", payload)
}

// StoreList sends session.store.list. Lists the keys and values of the session's private store.
func (s *Session) StoreList(ctx context.Context, payload protocol.StoreQuery) (*protocol.StoreList, error) {
	return typed[protocol.StoreList](ctx, s, "session.store.list", payload)
}

// StoreDelete sends session.store.delete. Removes a key from the session's private store.
func (s *Session) StoreDelete(ctx context.Context, payload protocol.StoreDelete) (*protocol.StoreDeleted, error) {
	return typed[protocol.StoreDeleted](ctx, s, "session.store.delete", payload)
}

// SystemPromptGet sends system_prompt.get. Reads the system prompt. With no session: the tenant's default.
func (s *Session) SystemPromptGet(ctx context.Context) (*protocol.Prompt, error) {
	return typed[protocol.Prompt](ctx, s, "system_prompt.get", nil)
}

// SystemPromptSet sends system_prompt.set. Sets the system prompt. With no session: the tenant's default.
func (s *Session) SystemPromptSet(ctx context.Context, payload protocol.PromptSet) (*protocol.PromptUpdated, error) {
	return typed[protocol.PromptUpdated](ctx, s, "system_prompt.set", payload)
}

// ContextPreview sends context.preview. Shows what the model would see now, or what it was sent in a past step.
func (s *Session) ContextPreview(ctx context.Context, payload protocol.PreviewQuery) (*protocol.Preview, error) {
	return typed[protocol.Preview](ctx, s, "context.preview", payload)
}

// ContextTrimSet sends context.trim.set. Sets how much of the start of history is hidden.
func (s *Session) ContextTrimSet(ctx context.Context, payload protocol.TrimSet) (*protocol.ContextEdited, error) {
	return typed[protocol.ContextEdited](ctx, s, "context.trim.set", payload)
}

// ContextExclude sends context.exclude. Hides a range of messages, or only their tool output and media.
func (s *Session) ContextExclude(ctx context.Context, payload protocol.RangeEdit) (*protocol.ContextEdited, error) {
	return typed[protocol.ContextEdited](ctx, s, "context.exclude", payload)
}

// ContextInclude sends context.include. Undoes `context.exclude` for a range.
func (s *Session) ContextInclude(ctx context.Context, payload protocol.RangeEdit) (*protocol.ContextEdited, error) {
	return typed[protocol.ContextEdited](ctx, s, "context.include", payload)
}

// ContextCompact sends context.compact. Sets the summary seed and hides history through a message, in one
// commit.
func (s *Session) ContextCompact(ctx context.Context, payload protocol.Compact) (*protocol.ContextEdited, error) {
	return typed[protocol.ContextEdited](ctx, s, "context.compact", payload)
}

// ContextSummarize sends context.summarize. Has the session's model summarise the view. It changes nothing, but
// the requests are billed.
func (s *Session) ContextSummarize(ctx context.Context, payload protocol.Summarize) (*protocol.Summary, error) {
	return typed[protocol.Summary](ctx, s, "context.summarize", payload)
}

// ContextReset sends context.reset. Drops the trim, the exclusions and the summary.
func (s *Session) ContextReset(ctx context.Context, payload protocol.ContextEdit) (*protocol.ContextEdited, error) {
	return typed[protocol.ContextEdited](ctx, s, "context.reset", payload)
}

// ContextRevert sends context.revert. Brings back the rules and seeds of an earlier version, as a new version.
func (s *Session) ContextRevert(ctx context.Context, payload protocol.Revert) (*protocol.ContextEdited, error) {
	return typed[protocol.ContextEdited](ctx, s, "context.revert", payload)
}

// ContextConfigure sends context.configure. Sets thresholds, pausing, and whether the kernel summarises when a
// run pauses.
func (s *Session) ContextConfigure(ctx context.Context, payload protocol.Configure) (*protocol.Configured, error) {
	return typed[protocol.Configured](ctx, s, "context.configure", payload)
}

// ContextSeedAdd sends context.seed.add. Adds a seed: text that stays in the context whatever is hidden.
func (s *Session) ContextSeedAdd(ctx context.Context, payload protocol.SeedAdd) (*protocol.SeedStored, error) {
	return typed[protocol.SeedStored](ctx, s, "context.seed.add", payload)
}

// ContextSeedSet sends context.seed.set. Replaces all seeds of a kind.
func (s *Session) ContextSeedSet(ctx context.Context, payload protocol.SeedSet) (*protocol.SeedStored, error) {
	return typed[protocol.SeedStored](ctx, s, "context.seed.set", payload)
}

// ContextSeedDelete sends context.seed.delete. Deletes a seed.
func (s *Session) ContextSeedDelete(ctx context.Context, payload protocol.SeedDelete) (*protocol.SeedDeleted, error) {
	return typed[protocol.SeedDeleted](ctx, s, "context.seed.delete", payload)
}

// ContextSeedClear sends context.seed.clear. Deletes all seeds, or those of a kind.
func (s *Session) ContextSeedClear(ctx context.Context, payload protocol.SeedClear) (*protocol.SeedsCleared, error) {
	return typed[protocol.SeedsCleared](ctx, s, "context.seed.clear", payload)
}

// EventsPull sends events.pull. Reads stored events.
func (s *Session) EventsPull(ctx context.Context, payload protocol.Pull) (*protocol.Pulled, error) {
	return typed[protocol.Pulled](ctx, s, "events.pull", payload)
}

// ProviderGet sends provider.get. Reads the provider, with its key masked.
func (s *Session) ProviderGet(ctx context.Context) (*protocol.ProviderInfo, error) {
	return typed[protocol.ProviderInfo](ctx, s, "provider.get", nil)
}

// ProviderUpdate sends provider.update. Changes a session's provider from its next model call.
func (s *Session) ProviderUpdate(ctx context.Context, payload protocol.ProviderUpdate) (*protocol.ProviderUpdated, error) {
	return typed[protocol.ProviderUpdated](ctx, s, "provider.update", payload)
}

// ProviderModels sends provider.models. Lists a provider's models, and the profiles.
func (s *Session) ProviderModels(ctx context.Context, payload protocol.ProviderModels) (*protocol.ModelList, error) {
	return typed[protocol.ModelList](ctx, s, "provider.models", payload)
}
