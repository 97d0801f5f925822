// State from a session's events that is not in its history, or not yet.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { LoggedEvent } from "./event-log.js" */
import { isFailedAttempt } from "./chat-events.js";

/** @typedef {{ text: string, thinking: string, inputs: Map<string, { name: string, text: string }> }} Draft */

// No event marks the start of a model call, but one of these comes just before it.
const BEFORE_A_CALL = ["run.started", "run.resumed", "model.step", "tool.call.result"];

/** @returns {Draft} */
const blank = () => ({ text: "", thinking: "", inputs: new Map() });

export class Live {
  /** The output of the model call in progress. */
  draft = blank();
  /** @type {(Draft & { seq: number, messageId?: string })[]} Finished drafts, shown until the history has them. */
  finishedDrafts = [];
  /** @type {Map<string, { outcome?: protocol.ToolCallResult, progress?: unknown }>} The newest run's calls, by id. */
  calls = new Map();
  /** @type {LoggedEvent | undefined} The latest retry, pause or failure to show to the user. */
  problemEvent;
  /** @type {{ model: string, startedAt: number, lastOutputAt?: number, retry?: protocol.RunRetrying }} */
  call = { model: "", startedAt: Date.now() };
  /** Each step starts with this model, even after a fallback has answered. */
  #runModel = "";

  /** @param {LoggedEvent} event */
  apply(event) {
    this.#timeCall(event);
    switch (event.type) {
      case "model.delta":
        this.draft[event.payload.event_type] += event.payload.delta;
        this.problemEvent = undefined;
        break;
      case "tool.input.delta": {
        const { call_id, tool_name, delta } = event.payload;
        this.draft.inputs.set(call_id, { name: tool_name, text: (this.draft.inputs.get(call_id)?.text ?? "") + delta });
        break;
      }
      case "model.step":
        if (event.payload.rejected) this.draft = blank();
        else this.#finishDraft(event.seq, event.payload.message_id);
        break;
      case "run.cancelled":
        // A queued run can be cancelled while another run streams.
        if (event.payload.preserved) this.#finishDraft(event.seq);
        break;
      case "run.retrying":
        // The stage `thinking` is no failure: the same reply follows at once, corrected.
        [this.draft, this.problemEvent] = [blank(), event.payload.stage === "thinking" ? undefined : event];
        break;
      case "run.paused":
      case "run.failed":
        [this.draft, this.problemEvent] = [blank(), event];
        break;
      case "run.started":
        this.calls.clear();
        [this.draft, this.problemEvent] = [blank(), undefined];
        break;
      case "run.resumed":
        [this.draft, this.problemEvent] = [blank(), undefined];
        break;
      case "tool.call.progress":
        this.calls.set(event.payload.call_id, { progress: event.payload.progress });
        break;
      case "tool.call.result":
        this.calls.set(event.payload.call_id, { outcome: event.payload });
    }
  }

  /** @param {LoggedEvent} event */
  #timeCall({ type, payload, timestamp }) {
    const time = Date.parse(timestamp);
    if (type === "run.started") this.#runModel = payload.model;
    if (type === "model.delta" || type === "tool.input.delta") this.call.lastOutputAt = time;
    else if (BEFORE_A_CALL.includes(type)) this.call = { model: this.#runModel, startedAt: time };
    else if (type === "run.retrying" && isFailedAttempt(payload)) {
      this.call = { model: payload.model, startedAt: time + payload.delay_ms, retry: payload };
    }
  }

  /**
   * @param {number} seq
   * @param {string} [messageId]
   */
  #finishDraft(seq, messageId) {
    this.finishedDrafts.push({ ...this.draft, seq, messageId });
    [this.draft, this.problemEvent] = [blank(), undefined];
  }
}
