// Generated from the command table by `make generate`. Do not edit.

export const PROTOCOL_VERSION = 1;
export const READS = new Set(["run.get", "run.steps", "run.list", "runtime.sessions", "usage.list", "usage.summary", "budget.get", "agent.get", "agent.list", "tool.list", "tool.get", "tool.call.list", "tool.call.status", "schedule.list", "feed.pull", "approval.list", "session.messages", "session.get", "session.info", "session.state", "session.list", "system_prompt.get", "system.stats", "context.preview", "events.pull", "events.subscribe", "events.unsubscribe", "provider.get", "provider.models"]);
export const KEYED = new Set(["session.send", "session.retry", "session.message.insert", "context.seed.add"]);
export const REPEATABLE = new Set(["run.get", "run.steps", "run.list", "runtime.sessions", "usage.list", "usage.summary", "budget.get", "agent.get", "agent.list", "tool.list", "tool.get", "tool.call.list", "tool.call.status", "schedule.list", "feed.pull", "approval.list", "session.messages", "session.get", "session.info", "session.state", "session.list", "system_prompt.get", "system.stats", "context.preview", "events.pull", "events.subscribe", "events.unsubscribe", "provider.get", "provider.models", "session.send", "session.retry", "session.message.insert", "context.seed.add", "agent.delete", "agent.put", "approval.decide", "budget.delete", "budget.set", "context.compact", "context.configure", "context.exclude", "context.include", "context.reset", "context.revert", "context.seed.set", "context.summarize", "context.trim.set", "hook.register", "hook.result", "hook.unregister", "provider.update", "schedule.delete", "schedule.put", "session.archive", "session.delete", "session.message.redact", "session.purge", "session.store.delete", "session.store.get", "session.store.list", "session.store.set", "session.unarchive", "session.update", "system_prompt.set", "token.issue", "tool.call.ack", "tool.call.detach", "tool.call.progress", "tool.execute.result", "tool.register", "tool.unregister"]);

export class KernelCommands {
  runGet(payload, options) { return this.call("run.get", payload, options); }
  runSteps(payload, options) { return this.call("run.steps", payload, options); }
  runCancel(payload, options) { return this.call("run.cancel", payload, options); }
  runResume(payload, options) { return this.call("run.resume", payload, options); }
  runList(payload, options) { return this.call("run.list", payload, options); }
  runtimeSessions(payload, options) { return this.call("runtime.sessions", payload, options); }
  usageList(payload, options) { return this.call("usage.list", payload, options); }
  usageSummary(payload, options) { return this.call("usage.summary", payload, options); }
  budgetSet(payload, options) { return this.call("budget.set", payload, options); }
  budgetGet(payload, options) { return this.call("budget.get", payload, options); }
  budgetDelete(payload, options) { return this.call("budget.delete", payload, options); }
  tokenIssue(payload, options) { return this.call("token.issue", payload, options); }
  agentPut(payload, options) { return this.call("agent.put", payload, options); }
  agentGet(payload, options) { return this.call("agent.get", payload, options); }
  agentList(payload, options) { return this.call("agent.list", payload, options); }
  agentDelete(payload, options) { return this.call("agent.delete", payload, options); }
  toolList(payload, options) { return this.call("tool.list", payload, options); }
  toolGet(payload, options) { return this.call("tool.get", payload, options); }
  toolExecuteResult(payload, options) { return this.call("tool.execute.result", payload, options); }
  toolCallAck(payload, options) { return this.call("tool.call.ack", payload, options); }
  toolCallProgress(payload, options) { return this.call("tool.call.progress", payload, options); }
  toolCallDetach(payload, options) { return this.call("tool.call.detach", payload, options); }
  toolCallList(payload, options) { return this.call("tool.call.list", payload, options); }
  toolCallStatus(payload, options) { return this.call("tool.call.status", payload, options); }
  hookUnregister(payload, options) { return this.call("hook.unregister", payload, options); }
  hookResult(payload, options) { return this.call("hook.result", payload, options); }
  schedulePut(payload, options) { return this.call("schedule.put", payload, options); }
  scheduleList(payload, options) { return this.call("schedule.list", payload, options); }
  scheduleDelete(payload, options) { return this.call("schedule.delete", payload, options); }
  feedPull(payload, options) { return this.call("feed.pull", payload, options); }
  approvalList(payload, options) { return this.call("approval.list", payload, options); }
  approvalDecide(payload, options) { return this.call("approval.decide", payload, options); }
  sessionList(payload, options) { return this.call("session.list", payload, options); }
  sessionFork(payload, options) { return this.call("session.fork", payload, options); }
  sessionPurge(payload, options) { return this.call("session.purge", payload, options); }
  systemPromptGet(payload, options) { return this.call("system_prompt.get", payload, options); }
  systemPromptSet(payload, options) { return this.call("system_prompt.set", payload, options); }
  systemStats(payload, options) { return this.call("system.stats", payload, options); }
  providerGet(payload, options) { return this.call("provider.get", payload, options); }
  providerModels(payload, options) { return this.call("provider.models", payload, options); }
}

export class SessionCommands {
  runGet(payload, options) { return this.call("run.get", payload, options); }
  runSteps(payload, options) { return this.call("run.steps", payload, options); }
  runCancel(payload, options) { return this.call("run.cancel", payload, options); }
  runResume(payload, options) { return this.call("run.resume", payload, options); }
  runList(payload, options) { return this.call("run.list", payload, options); }
  toolList(payload, options) { return this.call("tool.list", payload, options); }
  toolGet(payload, options) { return this.call("tool.get", payload, options); }
  toolCallList(payload, options) { return this.call("tool.call.list", payload, options); }
  approvalList(payload, options) { return this.call("approval.list", payload, options); }
  messageInsert(payload, options) { return this.call("session.message.insert", payload, options); }
  messageRedact(payload, options) { return this.call("session.message.redact", payload, options); }
  messages(payload, options) { return this.call("session.messages", payload, options); }
  get(payload, options) { return this.call("session.get", payload, options); }
  info(payload, options) { return this.call("session.info", payload, options); }
  state(payload, options) { return this.call("session.state", payload, options); }
  update(payload, options) { return this.call("session.update", payload, options); }
  close(payload, options) { return this.call("session.close", payload, options); }
  archive(payload, options) { return this.call("session.archive", payload, options); }
  unarchive(payload, options) { return this.call("session.unarchive", payload, options); }
  delete(payload, options) { return this.call("session.delete", payload, options); }
  storeSet(payload, options) { return this.call("session.store.set", payload, options); }
  storeGet(payload, options) { return this.call("session.store.get", payload, options); }
  storeList(payload, options) { return this.call("session.store.list", payload, options); }
  storeDelete(payload, options) { return this.call("session.store.delete", payload, options); }
  systemPromptGet(payload, options) { return this.call("system_prompt.get", payload, options); }
  systemPromptSet(payload, options) { return this.call("system_prompt.set", payload, options); }
  contextPreview(payload, options) { return this.call("context.preview", payload, options); }
  contextTrimSet(payload, options) { return this.call("context.trim.set", payload, options); }
  contextExclude(payload, options) { return this.call("context.exclude", payload, options); }
  contextInclude(payload, options) { return this.call("context.include", payload, options); }
  contextCompact(payload, options) { return this.call("context.compact", payload, options); }
  contextSummarize(payload, options) { return this.call("context.summarize", payload, options); }
  contextReset(payload, options) { return this.call("context.reset", payload, options); }
  contextRevert(payload, options) { return this.call("context.revert", payload, options); }
  contextConfigure(payload, options) { return this.call("context.configure", payload, options); }
  contextSeedAdd(payload, options) { return this.call("context.seed.add", payload, options); }
  contextSeedSet(payload, options) { return this.call("context.seed.set", payload, options); }
  contextSeedDelete(payload, options) { return this.call("context.seed.delete", payload, options); }
  contextSeedClear(payload, options) { return this.call("context.seed.clear", payload, options); }
  eventsPull(payload, options) { return this.call("events.pull", payload, options); }
  providerGet(payload, options) { return this.call("provider.get", payload, options); }
  providerUpdate(payload, options) { return this.call("provider.update", payload, options); }
  providerModels(payload, options) { return this.call("provider.models", payload, options); }
}
