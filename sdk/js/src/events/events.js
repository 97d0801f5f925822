// Turns frames into events, and tracks which text a retry, a restart or a rejected answer discards.

/** @import * as api from "../../index.js" */

export const RUN_START_EVENTS = ["run.queued", "run.started"];
export const RUN_END_EVENTS = ["run.completed", "run.cancelled", "run.failed"];
const VOIDING_EVENTS = ["run.retrying", "run.resumed"];

export class EventDecoder {
  #text = "";
  #thinking = "";

  /** @param {api.protocol.EventFrame} frame */
  read({ event_type, payload, event_seq, session_id, run_id, timestamp }) {
    const type = event_type === "tool.call.observed" ? "tool.call.request" : event_type;
    const delta = type === "model.delta" ? payload.event_type : "";
    const voids = VOIDING_EVENTS.includes(type) || (type === "model.step" && payload.rejected === true);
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
