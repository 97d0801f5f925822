// Reads a session's events exactly once and in order, across reconnects and at any reading speed.
//
// A reader has a cursor and a bounded queue of live events. If the socket drops or the queue fills, the queue has a
// gap, and the reader fetches the kernel's event log from its cursor. A slow consumer therefore cannot use unbounded
// memory.

/** @import { EventFrame } from "../../generated/protocol.js" */
/** @import { ClientContext } from "../client.js" */
import { Deferred, abortable } from "../util.js";

export const PAGE_SIZE = 500;
const MAX_QUEUED = 2000;

export class EventReader {
  cursor = 0;
  /** @type {EventFrame[]} */
  #live = [];
  /** @type {EventFrame[]} */
  #page = [];
  /** Whether events are missing after those in the live queue. */
  #hasGap;
  /** @type {"no" | "in_progress" | "done"} */
  #catchingUp = "no";
  /** @type {Deferred | undefined} */
  #wakeup;
  #connection;
  #sessionId;
  #subscription;

  /**
   * @param {ClientContext} context
   * @param {string} sessionId
   */
  constructor({ connection, subscriptions }, sessionId) {
    this.#connection = connection;
    this.#sessionId = sessionId;
    this.#hasGap = !connection.isConnected;
    this.#subscription = subscriptions.acquire(sessionId, this);
  }

  /**
   * @param {number | undefined} cursor If undefined, reads from now on.
   * @param {AbortSignal} [signal]
   */
  async open(cursor, signal) {
    this.cursor = await abortable(this.#subscription.ready, signal);
    if (cursor !== undefined) this.seek(cursor);
  }

  /** @param {number} cursor */
  seek(cursor) {
    if (cursor === this.cursor) return;
    this.cursor = cursor;
    this.#live = [];
    this.markGap();
  }

  close() {
    this.#subscription.release();
  }

  get isDrained() {
    return !this.#live.length && !this.#hasGap;
  }

  /** @param {EventFrame} frame */
  push(frame) {
    if (this.#live.length >= MAX_QUEUED) this.#hasGap = true;
    if (!this.#hasGap) this.#live.push(frame);
    this.#wakeup?.resolve();
  }

  markGap() {
    this.#hasGap = true;
    this.#wakeup?.resolve();
  }

  /**
   * Returns the next event, or `undefined` after catching up from the event log.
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
      } else if (this.#catchingUp === "in_progress") {
        const query = { since_seq: this.cursor, limit: PAGE_SIZE };
        const page = await this.#connection.request("events.pull", query, { sessionId: this.#sessionId, signal });
        this.#page = page.events;
        if (!page.has_more) this.#catchingUp = "done";
      } else if (this.#catchingUp === "done") {
        this.#catchingUp = "no";
        return undefined;
      } else if (this.#hasGap) {
        // Resume queueing live events before fetching the log, so that the two overlap and no event is missed.
        this.#hasGap = false;
        this.#catchingUp = "in_progress";
      } else {
        this.#wakeup = new Deferred();
        await abortable(this.#wakeup.promise, signal);
      }
    }
  }
}
