// What a session's events say about its messages, beyond what history stores.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { LoggedEvent } from "./event-log.js" */

/**
 * `attemptMs` is the time of the request that answered. `duration_ms` also counts the `retries` and their waits.
 * @typedef {protocol.ModelStep & { runId: string, warnings: string[], retries: number, attemptMs: number }} Step
 * @typedef {LoggedEvent & { type: "run.failed" | "run.cancelled" }} Ending
 */

/**
 * Whether a request to the provider has failed. The other retries repair or correct an answer.
 * @param {protocol.RunRetrying} retry
 */
export function isFailedAttempt({ stage }) {
  return stage !== "output_schema" && stage !== "thinking";
}

export class ChatEvents {
  /** @type {Map<string, Step>} By the reply's id. */
  steps = new Map();
  /** @type {Ending[]} Of the runs that started and did not complete. */
  endings = [];
  /** @type {Map<string, protocol.Approval>} By approval id, and by the id of the call that asked for the approval. */
  #approvals = new Map();
  /** @type {Set<string>} The calls of `approval_redeem` that did not lead to the approved tool. */
  #refusedRedemptions = new Set();

  /** @param {LoggedEvent[]} events */
  constructor(events) {
    const queued = new Set();
    /** @type {string[]} */
    let warnings = [];
    /** @type {number[]} When each retry of the step began. */
    let retries = [];
    for (const event of events) {
      const { type, payload, run_id, timestamp } = event;
      if (type === "run.queued") queued.add(run_id);
      else if (type === "run.started") {
        queued.delete(run_id);
        [warnings, retries] = [[], []];
      } else if (type === "run.resumed") retries = [];
      else if (type === "run.warning") warnings.push(payload.message);
      else if (type === "run.retrying" && isFailedAttempt(payload)) {
        retries.push(Date.parse(timestamp) + payload.delay_ms);
      } else if (type === "model.step") {
        const attemptMs = Math.min(payload.duration_ms, Date.parse(timestamp) - (retries.at(-1) ?? 0));
        this.steps.set(payload.message_id, { ...payload, runId: run_id, warnings, retries: retries.length, attemptMs });
        [warnings, retries] = [[], []];
      } else if (type === "run.failed" || type === "run.cancelled") {
        if (!queued.has(run_id)) this.endings.push(event);
      } else if (type === "approval.updated") {
        this.#approvals.set(payload.approval_id, payload).set(payload.call_id, payload);
      } else if (type === "tool.call.result" && payload.tool_name === "approval_redeem") {
        this.#refusedRedemptions.add(payload.call_id);
      }
    }
  }

  /**
   * Returns the approval whose tool and input ran in place of what the model wrote, if there is one.
   * @param {protocol.ToolUseBlock} call
   */
  approvedInPlaceOf({ id, name, input }) {
    if (name === "approval_redeem") {
      const approval = this.#approvals.get(input.id);
      return approval?.status === "redeemed" && !this.#refusedRedemptions.has(id) ? approval : undefined;
    }
    const approval = this.#approvals.get(id);
    return approval?.mode === "blocking" && approval.requested_input ? approval : undefined;
  }
}
