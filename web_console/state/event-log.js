// A session's events: the newest at once, and earlier ones when a panel asks for them.

/** @import { KernelEvent, Session } from "../../sdk/js/index.js" */
import { store } from "./store.js";

/** @typedef {{ [Name in KernelEvent["type"]]: Pick<KernelEvent & { type: Name }, Kept> }[KernelEvent["type"]]} Logged */
/** @typedef {"type" | "payload" | "seq" | "run_id" | "timestamp"} Kept */

const CHUNK = 2000;
const MOST_EVENTS = 200_000;

/** @param {{ type: string }} event */
export function isDelta({ type }) {
  return type === "model.delta" || type === "tool.input.delta";
}

export class EventLog {
  /** @type {Logged[]} */
  events = [];
  /** @type {Logged[]} The same without deltas. */
  milestones = [];
  /** Events up to this number are not loaded. */
  floor = 0;
  #session;
  #signal;
  /** @type {Promise<void> | undefined} */
  #loading;

  /**
   * @param {Session} session
   * @param {AbortSignal} signal
   */
  constructor(session, signal) {
    this.#session = session;
    this.#signal = signal;
  }

  get canLoadMore() {
    return this.floor > 0 && this.events.length < MOST_EVENTS;
  }

  /** @param {KernelEvent} event */
  add({ type, payload, seq, run_id, timestamp }) {
    const event = /** @type {Logged} */ ({ seq, type, run_id, timestamp, payload });
    this.events.push(event);
    if (!isDelta(event)) this.milestones.push(event);
    if (this.events.length > MOST_EVENTS + 10 * CHUNK) {
      this.floor = this.events[10 * CHUNK].seq - 1;
      this.events = this.events.slice(10 * CHUNK);
      this.milestones = this.milestones.filter((each) => each.seq > this.floor);
    }
    store.changed("events");
  }

  loadEarlier() {
    return (this.#loading ??= this.#pullChunk().finally(() => (this.#loading = undefined)));
  }

  async #pullChunk() {
    const [top, bottom] = [this.floor, Math.max(this.floor - CHUNK, 0)];
    /** @type {Logged[]} */
    const earlier = [];
    for (let since_seq = bottom; since_seq < top;) {
      const page = await this.#session.eventsPull({ since_seq, limit: top - since_seq }, { signal: this.#signal });
      for (const { event_seq: seq, event_type: type, run_id, timestamp, payload } of page.events) {
        if (seq <= top) earlier.push(/** @type {Logged} */ ({ seq, type, run_id, timestamp, payload }));
        since_seq = seq;
      }
      if (!page.has_more) break;
    }
    this.floor = bottom;
    this.events = earlier.concat(this.events);
    this.milestones = earlier.filter((event) => !isDelta(event)).concat(this.milestones);
    store.changed("events");
  }
}
