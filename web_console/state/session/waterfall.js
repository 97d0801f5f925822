// Turns a session's events into runs, each with its spans of time.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { LoggedEvent } from "./event-log.js" */
import { addUsage } from "../../../sdk/js/index.js";

/**
 * @typedef {object} Span
 * @property {"model" | "tool" | "retry" | "wait" | "failed"} kind
 * @property {string} label
 * @property {number} start
 * @property {number} [end] Missing while the span is in progress.
 * @property {number} [firstTokenMs]
 * @property {protocol.Usage} [usage]
 * @property {string} [note]
 * @property {number} [step] The number of the step that a model call belongs to.
 * @property {string} [cause] Why a model call failed.
 * @property {Record<string, unknown>} details
 */

const RUN_END_EVENTS = ["run.completed", "run.cancelled", "run.failed"];

/**
 * Groups events by run, oldest first. Skips runs whose first event is not in `events`.
 * @param {LoggedEvent[]} events
 */
export function byRun(events) {
  /** @type {Map<string, LoggedEvent[]>} */
  const runs = new Map();
  for (const event of events) {
    if (!runs.has(event.run_id) && (event.type === "run.queued" || event.type === "run.started")) {
      runs.set(event.run_id, []);
    }
    runs.get(event.run_id)?.push(event);
  }
  return [...runs.values()];
}

export class Waterfall {
  /** @type {Span[]} */
  spans = [];
  status = "running";
  input = "";
  /** @type {number | undefined} */
  end;
  /** @type {protocol.Usage} */
  usage = { input_tokens: 0, output_tokens: 0, cache_read_tokens: 0, cache_creation_tokens: 0, cost_usd: 0 };
  error = "";
  /** Includes failed and unfinished calls. */
  modelCalls = 0;
  /** @type {Map<string, Span>} By call id, or by what the run waits for. */
  #open = new Map();
  /** When the current model call started, estimated from the events. */
  #callStart;
  #model = "model";
  #step = 1;
  /** Each model call starts with this model, even after a fallback model has answered. */
  #firstModel = "model";

  /** @param {LoggedEvent[]} events The events of one run. */
  constructor(events) {
    this.id = events[0].run_id;
    this.start = this.#callStart = Date.parse(events[0].timestamp);
    for (const event of events) this.#apply(event, Date.parse(event.timestamp));
    if (this.status === "running" && !this.#open.size) this.#addCall("model", this.#model, this.#callStart, {});
  }

  /**
   * @param {LoggedEvent} event
   * @param {number} time
   */
  #apply(event, time) {
    if (RUN_END_EVENTS.includes(event.type)) return this.#finish(event, time);
    switch (event.type) {
      case "run.queued":
        this.status = "queued";
        return void this.#open.set("run", this.#add("wait", "Queued", time, event.payload));
      case "run.started":
        this.status = "running";
        this.#model = this.#firstModel = event.payload.model;
        return this.#close("run", time);
      case "message.added":
        return void (this.input ||= event.payload.content);
      case "model.step": {
        const { model, duration_ms, first_token_ms, usage, rejected } = event.payload;
        const start = Math.max(time - duration_ms, this.#callStart);
        const firstTokenMs = Math.max(time - duration_ms + first_token_ms - start, 0);
        const note = event.payload.refusal ? "refused" : rejected ? "did not fit output_schema" : undefined;
        this.#step = event.payload.step;
        Object.assign(this.#addCall("model", model, start, event.payload, note), { end: time, firstTokenMs, usage });
        this.#model = this.#firstModel;
        this.#step++;
        this.usage = addUsage(this.usage, usage);
        return void (this.#callStart = time);
      }
      case "run.retrying": {
        const { attempt, error, delay_ms, model, stage } = event.payload;
        // No call failed. The rejected or corrected answer has a model.step of its own.
        if (stage === "output_schema" || stage === "thinking") return;
        Object.assign(this.#addCall("failed", `${this.#model}, attempt ${attempt}`, this.#callStart, event.payload), {
          end: time,
          // The kernel is already following this advice.
          cause: error.replace(/; try again .*/, "."),
        });
        this.#add("retry", "Wait to retry", time, event.payload).end = this.#callStart = time + delay_ms;
        return void (this.#model = model);
      }
      case "run.paused":
        this.status = "paused";
        return void this.#open.set("run", this.#add("wait", "Paused", time, event.payload, event.payload.reason));
      case "run.resumed":
        if (event.payload.reason === "restart")
          this.#add("retry", "Kernel restart", this.#callStart, event.payload).end = time;
        this.status = "running";
        return this.#close("run", time);
      case "approval.updated": {
        const { approval_id, status, mode, tool_name } = event.payload;
        if (status !== "committed") return this.#close(approval_id, time, { status }, status);
        if (mode === "blocking")
          this.#open.set(approval_id, this.#add("wait", `Approve ${tool_name}`, time, event.payload));
        return;
      }
      case "tool.call.request": {
        const { call_id, tool_name, input, attempt } = event.payload;
        const span = this.#open.get(call_id) ?? this.#add("tool", tool_name, time, { call_id, input });
        if (attempt > 1) span.note = `delivered ${attempt} times`;
        return void this.#open.set(call_id, span);
      }
      case "tool.call.result": {
        const { call_id, tool_name, is_error, code, result } = event.payload;
        const span = this.#open.get(call_id) ?? this.#add("tool", tool_name, time, {});
        if (is_error) span.kind = "failed";
        this.#open.set(call_id, span);
        return this.#close(call_id, time, event.payload, code ?? span.note ?? result);
      }
    }
  }

  /**
   * @param {LoggedEvent} event
   * @param {number} time
   */
  #finish(event, time) {
    const ending = /** @type {Partial<protocol.Failure>} */ (event.payload);
    const wasCalling = this.status === "running" && !this.#open.size && time > this.#callStart;
    [this.status, this.end, this.error] = [event.type.slice("run.".length), time, ending.error ?? ""];
    this.usage = ending.usage ?? this.usage;
    if (wasCalling && this.status !== "completed") {
      this.#addCall(this.error ? "failed" : "model", this.#model, this.#callStart, ending, ending.code ?? this.status);
    }
    for (const span of this.spans) span.end = Math.min(span.end ?? time, time);
  }

  /**
   * @param {Span["kind"]} kind
   * @param {string} label
   * @param {number} start
   * @param {object} details
   * @param {string} [note]
   */
  #add(kind, label, start, details, note) {
    /** @type {Span} */
    const span = { kind, label, start, details: { ...details }, note };
    this.spans.push(span);
    return span;
  }

  /** @param {[Span["kind"], string, number, object, string?]} span */
  #addCall(...span) {
    this.modelCalls++;
    return Object.assign(this.#add(...span), { step: this.#step });
  }

  /**
   * @param {string} key
   * @param {number} time
   * @param {object} [details]
   * @param {string} [note]
   */
  #close(key, time, details, note) {
    const span = this.#open.get(key);
    if (span) Object.assign(span, { end: time, details: { ...span.details, ...details }, note: note ?? span.note });
    this.#open.delete(key);
    this.#callStart = time;
  }
}
