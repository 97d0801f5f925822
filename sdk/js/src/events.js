// Turns frames into events, and knows which text a retry, a restart or a rejected answer voids.

/** @import * as api from "../index.js" */

export const RUN_OPENINGS = ["run.queued", "run.started"];
export const RUN_ENDINGS = ["run.completed", "run.cancelled", "run.failed"];
const VOIDING = ["run.retrying", "run.resumed"];

export class Transcript {
  #text = "";
  #thinking = "";

  /** @param {api.protocol.EventFrame} frame */
  read({ event_type, payload, event_seq, session_id, run_id, timestamp }) {
    const type = event_type === "tool.call.observed" ? "tool.call.request" : event_type;
    const delta = type === "model.delta" ? payload.event_type : "";
    const voids = VOIDING.includes(type) || (type === "model.step" && payload.rejected === true);
    const event = {
      type,
      payload,
      seq: event_seq,
      session_id,
      run_id,
      timestamp,
      text: delta === "text" ? payload.delta : "",
      thinking: delta === "thinking" ? payload.delta : "",
      voided: voids ? this.#text : "",
      voided_thinking: voids ? this.#thinking : "",
    };
    if (voids || type === "model.step" || type === "run.started") this.#text = this.#thinking = "";
    this.#text += event.text;
    this.#thinking += event.thinking;
    return /** @type {api.KernelEvent} */ (event);
  }
}
