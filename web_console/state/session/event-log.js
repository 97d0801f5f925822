// A session's events. The newest are loaded at once, and earlier events when a panel asks for them.

/** @import { KernelEvent, Session } from "../../../sdk/js/index.js" */
import { store } from "../store.js";

/** @typedef {{ [Name in KernelEvent["type"]]: Pick<KernelEvent & { type: Name }, Kept> }[KernelEvent["type"]]} LoggedEvent */
/** @typedef {"type" | "payload" | "seq" | "run_id" | "timestamp"} Kept */

const CHUNK = 2000;
const MAX_EVENTS = 200_000;

/** @param {{ type: string }} event */
export function isDelta({ type }) {
  return type === "model.delta" || type === "tool.input.delta";
}

export class EventLog {
  /** @type {LoggedEvent[]} */
  events = [];
  /** @type {LoggedEvent[]} `events` without the deltas. */
  nonDeltas = [];
  /** Events up to this sequence number are not loaded. */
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
    return this.floor > 0 && this.events.length < MAX_EVENTS;
  }

  /** @param {KernelEvent} event */
  add({ type, payload, seq, run_id, timestamp }) {
    const event = /** @type {LoggedEvent} */ ({ seq, type, run_id, timestamp, payload });
    this.events.push(event);
    if (!isDelta(event)) this.nonDeltas.push(event);
    if (this.events.length > MAX_EVENTS + 10 * CHUNK) {
      this.floor = this.events[10 * CHUNK].seq - 1;
      this.events = this.events.slice(10 * CHUNK);
      this.nonDeltas = this.nonDeltas.filter((each) => each.seq > this.floor);
    }
    store.changed("events");
  }

  /**
   * Replaces all loaded events with the newest ones.
   * @param {number} seq The last event to load.
   */
  async load(seq) {
    while (this.#loading) await this.#loading;
    [this.events, this.nonDeltas, this.floor] = [[], [], seq];
    await this.loadEarlier();
  }

  /** @param {() => boolean} isEnough */
  async loadEarlierUntil(isEnough) {
    while (this.canLoadMore && !isEnough()) await this.loadEarlier();
  }

  loadEarlier() {
    return (this.#loading ??= this.#pullChunk().finally(() => (this.#loading = undefined)));
  }

  async #pullChunk() {
    const [top, bottom] = [this.floor, Math.max(this.floor - CHUNK, 0)];
    /** @type {LoggedEvent[]} */
    const earlier = [];
    for (let since_seq = bottom; since_seq < top;) {
      const page = await this.#session.eventsPull({ since_seq, limit: top - since_seq }, { signal: this.#signal });
      for (const { event_seq: seq, event_type: type, run_id, timestamp, payload } of page.events) {
        if (seq <= top) earlier.push(/** @type {LoggedEvent} */ ({ seq, type, run_id, timestamp, payload }));
        since_seq = seq;
      }
      if (!page.has_more) break;
    }
    this.floor = bottom;
    this.events = earlier.concat(this.events);
    this.nonDeltas = earlier.filter((event) => !isDelta(event)).concat(this.nonDeltas);
    store.changed("events");
  }
}
