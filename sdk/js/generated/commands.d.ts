// Generated from the command table by `make generate`. Do not edit.

import type * as protocol from "./protocol.js";

export const PROTOCOL_VERSION: number;
export const READS: ReadonlySet<string>;
export const KEYED: ReadonlySet<string>;
export const REPEATABLE: ReadonlySet<string>;

export class KernelCommands {
  /** Reads a run, or waits for its end. */
  runGet(payload: protocol.RunQuery, options?: { signal?: AbortSignal }): Promise<protocol.RunDetails>;
  /** Lists each request that a run made to a provider. */
  runSteps(payload: protocol.StepQuery, options?: { signal?: AbortSignal }): Promise<protocol.StepList>;
  /** Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false. */
  runCancel(payload?: protocol.RunChoice, options?: { signal?: AbortSignal }): Promise<protocol.RunCancelling>;
  /** Continues a paused run. */
  runResume(payload?: protocol.RunChoice, options?: { signal?: AbortSignal }): Promise<protocol.RunResuming>;
  /** Lists finished runs in order of finishing. */
  runList(payload?: protocol.RunListQuery, options?: { signal?: AbortSignal }): Promise<protocol.RunList>;
  /** Lists the runs in progress. */
  runtimeSessions(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.RunningSessions>;
  /** Lists one record for each request to a provider, for billing. */
  usageList(payload?: protocol.UsageQuery, options?: { signal?: AbortSignal }): Promise<protocol.UsageList>;
  /** Sums usage by account, agent, model or day. */
  usageSummary(payload: protocol.UsageSummaryQuery, options?: { signal?: AbortSignal }): Promise<protocol.UsageSummary>;
  /** Caps what an account may spend. */
  budgetSet(payload: protocol.BudgetSet, options?: { signal?: AbortSignal }): Promise<protocol.Budget>;
  /** Reads the budget that applies to an account, and what the account has spent. */
  budgetGet(payload: protocol.BudgetChoice, options?: { signal?: AbortSignal }): Promise<protocol.Budget>;
  /** Removes an account's own budget. */
  budgetDelete(payload: protocol.BudgetChoice, options?: { signal?: AbortSignal }): Promise<protocol.BudgetDeleted>;
  /** Issues a short-lived token with which an end user can chat in their own sessions. */
  tokenIssue(payload: protocol.TokenIssue, options?: { signal?: AbortSignal }): Promise<protocol.TokenIssued>;
  /** Stores an agent's whole definition as a new version, unless it is unchanged. */
  agentPut(payload: protocol.AgentPut, options?: { signal?: AbortSignal }): Promise<protocol.AgentStored>;
  /** Reads one version of an agent. */
  agentGet(payload: protocol.AgentQuery, options?: { signal?: AbortSignal }): Promise<protocol.Agent>;
  /** Lists the tenant's agents. */
  agentList(payload?: protocol.AgentListQuery, options?: { signal?: AbortSignal }): Promise<protocol.AgentList>;
  /** Deletes all versions of an agent. Runs in progress finish. */
  agentDelete(payload: protocol.AgentDelete, options?: { signal?: AbortSignal }): Promise<protocol.AgentDeleted>;
  /** Lists the tools that the model is offered. */
  toolList(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.ToolList>;
  /** Reads one tool. */
  toolGet(payload: protocol.ToolChoice, options?: { signal?: AbortSignal }): Promise<protocol.ToolDetails>;
  /** Settles a call. The first result wins. */
  toolExecuteResult(payload: protocol.CallResult, options?: { signal?: AbortSignal }): Promise<protocol.CallAccepted>;
  /** Claims a call before running it. */
  toolCallAck(payload: protocol.CallClaim, options?: { signal?: AbortSignal }): Promise<protocol.CallClaimed>;
  /** Reports progress, which restarts the call's timeout. */
  toolCallProgress(payload: protocol.CallProgress, options?: { signal?: AbortSignal }): Promise<protocol.CallAccepted>;
  /** Lets go of a call, which stays open until any client sends its result. */
  toolCallDetach(payload: protocol.CallDetach, options?: { signal?: AbortSignal }): Promise<protocol.CallDetached>;
  /** Lists a session's open calls, or the tenant's. */
  toolCallList(payload?: protocol.CallQuery, options?: { signal?: AbortSignal }): Promise<protocol.CallList>;
  /** Reads a call. */
  toolCallStatus(payload: protocol.CallChoice, options?: { signal?: AbortSignal }): Promise<protocol.CallStatus>;
  /** Withdraws this connection from a hook. */
  hookUnregister(payload: protocol.HookUnregister, options?: { signal?: AbortSignal }): Promise<protocol.HookUnregistered>;
  /** Answers a `hook.request`, on the connection that got it. */
  hookResult(payload: protocol.HookResult, options?: { signal?: AbortSignal }): Promise<protocol.HookAnswered>;
  /** Adds or replaces a schedule, which sends a message at set times. */
  schedulePut(payload: protocol.SchedulePut, options?: { signal?: AbortSignal }): Promise<protocol.ScheduleStored>;
  /** Lists the tenant's schedules. */
  scheduleList(payload?: protocol.ScheduleQuery, options?: { signal?: AbortSignal }): Promise<protocol.ScheduleList>;
  /** Deletes a schedule. Its runs and sessions stay. */
  scheduleDelete(payload: protocol.ScheduleChoice, options?: { signal?: AbortSignal }): Promise<protocol.ScheduleDeleted>;
  /** Reads, or waits for, the tenant's run endings and pauses, approvals and detached calls. */
  feedPull(payload?: protocol.FeedQuery, options?: { signal?: AbortSignal }): Promise<protocol.FeedPage>;
  /** Lists a session's approvals, or the tenant's. */
  approvalList(payload?: protocol.ApprovalQuery, options?: { signal?: AbortSignal }): Promise<protocol.ApprovalList>;
  /** Approves or denies a call. The first decision wins. */
  approvalDecide(payload: protocol.Decision, options?: { signal?: AbortSignal }): Promise<protocol.Decided>;
  /** Pages sessions, most recently changed first. */
  sessionList(payload?: protocol.SessionQuery, options?: { signal?: AbortSignal }): Promise<protocol.SessionPage>;
  /** Copies a session's messages, view, seeds, tools and settings, as they are now or were at a past step. */
  sessionFork(payload: protocol.Fork, options?: { signal?: AbortSignal }): Promise<protocol.Forked>;
  /** Deletes every session and schedule with this account or metadata. */
  sessionPurge(payload?: protocol.Purge, options?: { signal?: AbortSignal }): Promise<protocol.Purged>;
  /** Reads the system prompt. With no session: the tenant's default. */
  systemPromptGet(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.Prompt>;
  /** Sets the system prompt. With no session: the tenant's default. */
  systemPromptSet(payload: protocol.PromptSet, options?: { signal?: AbortSignal }): Promise<protocol.PromptUpdated>;
  /** Counts the tenant's sessions and tools. */
  systemStats(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.Stats>;
  /** Reads the provider, with its key masked. */
  providerGet(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.ProviderInfo>;
  /** Lists a provider's models, and the profiles. */
  providerModels(payload?: protocol.ProviderModels, options?: { signal?: AbortSignal }): Promise<protocol.ModelList>;
}

export class SessionCommands {
  /** Reads a run, or waits for its end. */
  runGet(payload: protocol.RunQuery, options?: { signal?: AbortSignal }): Promise<protocol.RunDetails>;
  /** Lists each request that a run made to a provider. */
  runSteps(payload: protocol.StepQuery, options?: { signal?: AbortSignal }): Promise<protocol.StepList>;
  /** Stops a run and keeps its text so far, or withdraws a queued one. With none, `cancelled` is false. */
  runCancel(payload?: protocol.RunChoice, options?: { signal?: AbortSignal }): Promise<protocol.RunCancelling>;
  /** Continues a paused run. */
  runResume(payload?: protocol.RunChoice, options?: { signal?: AbortSignal }): Promise<protocol.RunResuming>;
  /** Lists finished runs in order of finishing. */
  runList(payload?: protocol.RunListQuery, options?: { signal?: AbortSignal }): Promise<protocol.RunList>;
  /** Lists the tools that the model is offered. */
  toolList(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.ToolList>;
  /** Reads one tool. */
  toolGet(payload: protocol.ToolChoice, options?: { signal?: AbortSignal }): Promise<protocol.ToolDetails>;
  /** Lists a session's open calls, or the tenant's. */
  toolCallList(payload?: protocol.CallQuery, options?: { signal?: AbortSignal }): Promise<protocol.CallList>;
  /** Lists a session's approvals, or the tenant's. */
  approvalList(payload?: protocol.ApprovalQuery, options?: { signal?: AbortSignal }): Promise<protocol.ApprovalList>;
  /** Adds a message and starts no run. */
  messageInsert(payload: protocol.Insert, options?: { signal?: AbortSignal }): Promise<protocol.Inserted>;
  /** Replaces a message's content with a note, wherever the session has stored it. */
  messageRedact(payload: protocol.Redact, options?: { signal?: AbortSignal }): Promise<protocol.Redacted>;
  /** Pages and searches history. */
  messages(payload?: protocol.MessageQuery, options?: { signal?: AbortSignal }): Promise<protocol.MessagePage>;
  /** Reads how full the context is. */
  get(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.SessionSize>;
  /** Reads a session's settings and totals. */
  info(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.SessionInfo>;
  /** Returns what a client needs to show a session, and the cursor to follow it from. */
  state(payload?: protocol.MediaOption, options?: { signal?: AbortSignal }): Promise<protocol.SessionState>;
  /** Sets a session's title, metadata, account, agent and other settings, or drops its own settings. */
  update(payload?: protocol.Update, options?: { signal?: AbortSignal }): Promise<protocol.SessionResult>;
  /** Cancels a session's runs and keeps its history. A later send reopens it. */
  close(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.Closed>;
  /** Takes a session out of the usual listing. */
  archive(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.Archived>;
  /** Undoes `session.archive`. */
  unarchive(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.Unarchived>;
  /** Cancels a session's runs and erases it, with its child agents. */
  delete(payload?: protocol.Delete, options?: { signal?: AbortSignal }): Promise<protocol.Deleted>;
  /** Stores a value that no model, observer or session file is given. */
  storeSet(payload: protocol.StoreSet, options?: { signal?: AbortSignal }): Promise<protocol.StoreWritten>;
  /** Reads a value of the session's private store. */
  storeGet(payload: protocol.StoreKey, options?: { signal?: AbortSignal }): Promise<protocol.StoreValue>;
  /** Lists the keys and values of the session's private store. */
  storeList(payload?: protocol.StoreQuery, options?: { signal?: AbortSignal }): Promise<protocol.StoreList>;
  /** Removes a key from the session's private store. */
  storeDelete(payload: protocol.StoreDelete, options?: { signal?: AbortSignal }): Promise<protocol.StoreDeleted>;
  /** Reads the system prompt. With no session: the tenant's default. */
  systemPromptGet(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.Prompt>;
  /** Sets the system prompt. With no session: the tenant's default. */
  systemPromptSet(payload: protocol.PromptSet, options?: { signal?: AbortSignal }): Promise<protocol.PromptUpdated>;
  /** Shows what the model would see now, or what it was sent in a past step. */
  contextPreview(payload?: protocol.PreviewQuery, options?: { signal?: AbortSignal }): Promise<protocol.Preview>;
  /** Sets how much of the start of history is hidden. */
  contextTrimSet(payload: protocol.TrimSet, options?: { signal?: AbortSignal }): Promise<protocol.ContextEdited>;
  /** Hides a range of messages, or only their tool output and media. */
  contextExclude(payload: protocol.RangeEdit, options?: { signal?: AbortSignal }): Promise<protocol.ContextEdited>;
  /** Undoes `context.exclude` for a range. */
  contextInclude(payload: protocol.RangeEdit, options?: { signal?: AbortSignal }): Promise<protocol.ContextEdited>;
  /** Sets the summary seed and hides history through a message, in one commit. */
  contextCompact(payload: protocol.Compact, options?: { signal?: AbortSignal }): Promise<protocol.ContextEdited>;
  /** Has the session's model summarise the view. It changes nothing, but the requests are billed. */
  contextSummarize(payload?: protocol.Summarize, options?: { signal?: AbortSignal }): Promise<protocol.Summary>;
  /** Drops the trim, the exclusions and the summary. */
  contextReset(payload?: protocol.ContextEdit, options?: { signal?: AbortSignal }): Promise<protocol.ContextEdited>;
  /** Brings back the rules and seeds of an earlier version, as a new version. */
  contextRevert(payload: protocol.Revert, options?: { signal?: AbortSignal }): Promise<protocol.ContextEdited>;
  /** Sets thresholds, pausing, and whether the kernel summarises when a run pauses. */
  contextConfigure(payload?: protocol.Configure, options?: { signal?: AbortSignal }): Promise<protocol.Configured>;
  /** Adds a seed: text that stays in the context whatever is hidden. */
  contextSeedAdd(payload: protocol.SeedAdd, options?: { signal?: AbortSignal }): Promise<protocol.SeedStored>;
  /** Replaces all seeds of a kind. */
  contextSeedSet(payload: protocol.SeedSet, options?: { signal?: AbortSignal }): Promise<protocol.SeedStored>;
  /** Deletes a seed. */
  contextSeedDelete(payload: protocol.SeedDelete, options?: { signal?: AbortSignal }): Promise<protocol.SeedDeleted>;
  /** Deletes all seeds, or those of a kind. */
  contextSeedClear(payload?: protocol.SeedClear, options?: { signal?: AbortSignal }): Promise<protocol.SeedsCleared>;
  /** Reads stored events. */
  eventsPull(payload?: protocol.Pull, options?: { signal?: AbortSignal }): Promise<protocol.Pulled>;
  /** Reads the provider, with its key masked. */
  providerGet(payload?: protocol.NoParams, options?: { signal?: AbortSignal }): Promise<protocol.ProviderInfo>;
  /** Changes a session's provider from its next model call. */
  providerUpdate(payload?: protocol.ProviderUpdate, options?: { signal?: AbortSignal }): Promise<protocol.ProviderUpdated>;
  /** Lists a provider's models, and the profiles. */
  providerModels(payload?: protocol.ProviderModels, options?: { signal?: AbortSignal }): Promise<protocol.ModelList>;
}
