// What a session's events tell that its history does not, or not yet.

/** @import { protocol } from "../../sdk/js/index.js" */
/** @import { Logged } from "./event-log.js" */

/** @typedef {{ text: string, thinking: string, inputs: Map<string, { name: string, text: string }> }} Draft */

/** @returns {Draft} */
const blank = () => ({ text: "", thinking: "", inputs: new Map() });

export class Live {
  /** The model call under way. */
  draft = blank();
  /** @type {(Draft & { seq: number, messageId?: string })[]} Finished ones, shown until history has them. */
  settling = [];
  /** @type {Map<string, { outcome?: protocol.ToolCallResult, progress?: unknown }>} The newest run's, by call id. */
  calls = new Map();
  /** @type {Logged | undefined} The retry, pause or failure that the reader should know of. */
  trouble;
  /** @type {string[]} Sent from here, and not yet read by the run. */
  steers = [];

  /** @param {Logged} event */
  apply(event) {
    switch (event.type) {
      case "model.delta":
        this.draft[event.payload.event_type] += event.payload.delta;
        this.trouble = undefined;
        break;
      case "tool.input.delta": {
        const { call_id, tool_name, delta } = event.payload;
        this.draft.inputs.set(call_id, { name: tool_name, text: (this.draft.inputs.get(call_id)?.text ?? "") + delta });
        break;
      }
      case "model.step":
        if (event.payload.rejected) this.draft = blank();
        else this.#settle(event.seq, event.payload.message_id);
        break;
      case "run.cancelled":
        // A queued run can be cancelled while another one streams.
        if (event.payload.preserved) this.#settle(event.seq);
        break;
      case "run.retrying":
      case "run.paused":
      case "run.failed":
        [this.draft, this.trouble] = [blank(), event];
        break;
      case "run.started":
        this.calls.clear();
        [this.draft, this.trouble] = [blank(), undefined];
        break;
      case "run.resumed":
        [this.draft, this.trouble] = [blank(), undefined];
        break;
      case "message.added":
        this.steers = this.steers.filter((text) => text !== event.payload.content);
        break;
      case "tool.call.progress":
        this.calls.set(event.payload.call_id, { progress: event.payload.progress });
        break;
      case "tool.call.result":
        this.calls.set(event.payload.call_id, { outcome: event.payload });
    }
  }

  /**
   * @param {number} seq
   * @param {string} [messageId]
   */
  #settle(seq, messageId) {
    this.settling.push({ ...this.draft, seq, messageId });
    [this.draft, this.trouble] = [blank(), undefined];
  }
}
