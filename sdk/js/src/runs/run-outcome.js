// Builds a run's result from its events, for when the session was deleted and `run.get` no longer finds the run.

/** @import * as api from "../../index.js" */
import { parseJson, stringifyJson } from "../json.js";
import { TOKEN_COUNTS, addUsage } from "./usage.js";

/** @typedef {Pick<api.protocol.RunDetails, "metadata" | "retried" | "account">} RunOrigin The fields that no event carries. */

const FENCED = /^```\w*\s(.*)```$/s;

export class RunOutcome {
  /** @type {api.protocol.RunDetails | undefined} Set by the last event of a completed or cancelled run. */
  details;
  /** @type {RunOrigin} */
  #origin = { metadata: {}, account: "" };
  #hasOutput;
  /** @type {Map<string, api.protocol.Usage>} */
  #usageByModel = new Map();
  #createdAt = "";
  #sinceSeq = 0;
  /** @type {Pick<api.protocol.RunDetails, "agent" | "agent_version">} */
  #agent = { agent: null, agent_version: null };
  /** @type {api.protocol.ModelCompleted} */
  #answer = { content: "" };
  /** @type {string[]} */
  #warnings = [];
  /** @type {Set<string>} */
  #callIds = new Set();
  /** @type {api.protocol.ModelStep | undefined} */
  #lastStep;

  /** @param {boolean} hasOutput */
  constructor(hasOutput) {
    this.#hasOutput = hasOutput;
  }

  /** @param {Partial<RunOrigin>} origin */
  setOrigin({ metadata, retried, account }) {
    this.#origin = {
      metadata: parseJson(stringifyJson(metadata ?? {})),
      account: account ?? "",
      ...(retried && { retried }),
    };
  }

  /** No event has the agent's version after a hand-off, or the tokens of a summary or an unfinished model call. */
  get isIncomplete() {
    if (this.#agent.agent && !this.#agent.agent_version) return true;
    const steps = [...this.#usageByModel.values()].reduce(addUsage, undefined);
    return TOKEN_COUNTS.some((name) => (this.details?.usage?.[name] ?? 0) !== (steps?.[name] ?? 0));
  }

  /** @param {api.KernelEvent} event */
  record(event) {
    if (!this.#createdAt) [this.#createdAt, this.#sinceSeq] = [event.timestamp, event.seq - 1];
    if (event.type === "run.started") {
      this.#agent = { agent: event.payload.agent ?? null, agent_version: event.payload.agent_version ?? null };
      this.#origin.account = event.payload.account ?? "";
    } else if (event.type === "session.updated") {
      // Only a hand-off emits this event for a run.
      this.#agent = { agent: event.payload.session.agent ?? null, agent_version: null };
    } else if (event.type === "model.step") {
      const { model, usage } = (this.#lastStep = event.payload);
      // An end user is not told of usage.
      if (usage) this.#usageByModel.set(model, addUsage(this.#usageByModel.get(model), usage));
    } else if (event.type === "tool.call.result") this.#callIds.add(event.payload.call_id);
    else if (event.type === "model.completed") this.#answer = event.payload;
    else if (event.type === "run.warning") this.#warnings.push(event.payload.message);
    else if (event.type === "run.completed") {
      const output = this.#hasOutput && { output: parseAnswer(this.#answer.content) };
      this.details = { ...this.#detailsAt(event), ...output, tool_calls_made: event.payload.tool_calls_made };
    } else if (event.type === "run.cancelled") {
      const { partial_content: content, preserved: partial_preserved } = event.payload;
      this.details = { ...this.#detailsAt(event), status: "cancelled", content, partial_preserved };
    }
  }

  /**
   * @param {api.KernelEvent & { type: "run.completed" | "run.cancelled" }} ending
   * @returns {api.protocol.RunDetails}
   */
  #detailsAt({ session_id, run_id, timestamp, payload: { usage, children_usage, duration_ms } }) {
    return {
      session_id,
      run_id,
      status: "completed",
      content: this.#answer.content,
      partial_preserved: false,
      usage,
      ...(children_usage && { children_usage }),
      traces: this.#lastStep?.step ?? 0,
      tool_calls_made: this.#callIds.size,
      stop_reason: this.#lastStep?.stop_reason ?? null,
      ...(this.#answer.citations && { citations: this.#answer.citations }),
      ...(this.#lastStep?.refusal && { refusal: this.#lastStep.refusal }),
      ...(this.#warnings.length > 0 && { warnings: this.#warnings }),
      phase: null,
      ...this.#agent,
      since_seq: this.#sinceSeq,
      created_at: this.#createdAt,
      finished_at: timestamp,
      duration_ms,
      usage_by_model: Object.fromEntries(this.#usageByModel),
      ...this.#origin,
    };
  }
}

/**
 * Parses the answer as the kernel does, allowing a code fence.
 * @param {string} answer
 */
function parseAnswer(answer) {
  try {
    return parseJson(FENCED.exec(answer.trim())?.[1] ?? answer);
  } catch {
    return undefined;
  }
}
