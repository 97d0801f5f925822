// Builds a run's result from its events, for when the session was deleted and `run.get` no longer finds the run.

/** @import * as api from "../index.js" */

const FENCED = /^```\w*\s(.*)```$/s;

export class RunOutcome {
  /** @type {api.protocol.RunDetails | undefined} Set by the last event of a completed or cancelled run. */
  details;
  #hasOutput;
  #createdAt = "";
  /** @type {api.protocol.ModelCompleted} */
  #answer = { content: "" };
  /** @type {string[]} */
  #warnings = [];
  #calls = 0;
  /** @type {api.protocol.ModelStep | undefined} */
  #lastStep;

  /** @param {boolean} hasOutput */
  constructor(hasOutput) {
    this.#hasOutput = hasOutput;
  }

  /** @param {api.KernelEvent} event */
  record(event) {
    this.#createdAt ||= event.timestamp;
    if (event.type === "model.step") this.#lastStep = event.payload;
    else if (event.type === "tool.call.result") this.#calls++;
    else if (event.type === "model.completed") this.#answer = event.payload;
    else if (event.type === "run.warning") this.#warnings.push(event.payload.message);
    else if (event.type === "run.completed") {
      const output = this.#hasOutput && { output: parseJson(this.#answer.content) };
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
      tool_calls_made: this.#calls,
      stop_reason: this.#lastStep?.stop_reason ?? null,
      ...(this.#answer.citations && { citations: this.#answer.citations }),
      ...(this.#lastStep?.refusal && { refusal: this.#lastStep.refusal }),
      ...(this.#warnings.length > 0 && { warnings: this.#warnings }),
      phase: null,
      created_at: this.#createdAt,
      finished_at: timestamp,
      duration_ms,
      // No event carries these fields.
      metadata: {},
      usage_by_model: {},
    };
  }
}

/**
 * Parses the answer as the kernel does, allowing a code fence.
 * @param {string} answer
 */
function parseJson(answer) {
  try {
    return JSON.parse(FENCED.exec(answer.trim())?.[1] ?? answer);
  } catch {
    return undefined;
  }
}
