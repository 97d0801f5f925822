// A session's events, each once and in order, whatever happens to the connection and however slowly they are read.
//
// A feed holds a cursor and a short queue of live events. When that queue has a hole, because the socket dropped or
// the reader fell behind, the feed reads the kernel's log from its cursor. So no reader can make the client grow.

/** @import { EventFrame } from "../generated/protocol.js" */
/** @import { Wiring } from "./client.js" */
import { Deferred, abortable } from "./waiting.js";

export const PAGE = 500;
const MOST_QUEUED = 2000;

export class Feed {
  cursor = 0;
  /** @type {EventFrame[]} */
  #live = [];
  /** @type {EventFrame[]} */
  #page = [];
  /** Whether events are missing after those in the live queue. */
  #hasHole;
  /** @type {"no" | "under_way" | "done"} */
  #catchingUp = "no";
  /** @type {Deferred | undefined} */
  #news;
  #link;
  #sessionId;
  #hold;

  /**
   * @param {Wiring} wiring
   * @param {string} sessionId
   */
  constructor({ link, subscriptions }, sessionId) {
    this.#link = link;
    this.#sessionId = sessionId;
    this.#hasHole = !link.isConnected;
    this.#hold = subscriptions.hold(sessionId, this);
  }

  /**
   * @param {number | undefined} cursor Left out: from now on.
   * @param {AbortSignal} [signal]
   */
  async open(cursor, signal) {
    this.cursor = await abortable(this.#hold.ready, signal);
    if (cursor !== undefined) this.moveTo(cursor);
  }

  /** @param {number} cursor */
  moveTo(cursor) {
    if (cursor === this.cursor) return;
    this.cursor = cursor;
    this.#live = [];
    this.interrupt();
  }

  close() {
    this.#hold.release();
  }

  get isDrained() {
    return !this.#live.length && !this.#hasHole;
  }

  /** @param {EventFrame} frame */
  push(frame) {
    if (this.#live.length >= MOST_QUEUED) this.#hasHole = true;
    if (!this.#hasHole) this.#live.push(frame);
    this.#news?.resolve();
  }

  interrupt() {
    this.#hasHole = true;
    this.#news?.resolve();
  }

  /**
   * Gives nothing each time that it has caught up from the log.
   * @param {AbortSignal} [signal]
   */
  async next(signal) {
    for (;;) {
      signal?.throwIfAborted();
      const frame = this.#page.shift() ?? (this.#catchingUp === "no" ? this.#live.shift() : undefined);
      if (frame) {
        if (frame.event_seq <= this.cursor) continue;
        this.cursor = frame.event_seq;
        return frame;
      } else if (this.#catchingUp === "under_way") {
        const query = { since_seq: this.cursor, limit: PAGE };
        const page = await this.#link.request("events.pull", query, { sessionId: this.#sessionId, signal });
        this.#page = page.events;
        if (!page.has_more) this.#catchingUp = "done";
      } else if (this.#catchingUp === "done") {
        this.#catchingUp = "no";
        return undefined;
      } else if (this.#hasHole) {
        // Live events are kept from before the log is read, so the two overlap and leave no seam.
        this.#hasHole = false;
        this.#catchingUp = "under_way";
      } else {
        this.#news = new Deferred();
        await abortable(this.#news.promise, signal);
      }
    }
  }
}
