// Subscriptions start and end in batches, since the kernel orders each such command with all others.

/** @import { EventFrame } from "../generated/protocol.js" */
/** @import { Link } from "./link.js" */
import { RUN_ENDINGS, RUN_OPENINGS } from "./events.js";
import { hasCode } from "./errors.js";
import { Deferred, ignore } from "./waiting.js";

/**
 * @typedef {{ push(frame: EventFrame): void, interrupt(): void }} Reader
 *
 * @typedef {object} Subscription
 * @property {Deferred} ready
 * @property {boolean} stands
 * @property {number} seq
 * @property {Set<Reader>} readers
 * @property {Set<string>} runs
 * @property {number} holds
 * @property {boolean} recentlyUsed
 */

const LINGER_MS = 5000;
// An observer is never made to stand in for a tool's absent executor.
const OBSERVE = /** @type {const} */ ({ mode: "add", observe: true });

export class Subscriptions {
  /** @type {Map<string, Subscription>} */
  #sessions = new Map();
  /** @type {Map<string, Subscription>} */
  #wanted = new Map();
  #isWorking = false;
  #link;
  #sweeper;

  /** @param {Link} link */
  constructor(link) {
    this.#link = link;
    this.#sweeper = setInterval(() => this.#sweep(), LINGER_MS);
  }

  /**
   * Follows a session until `release`. `ready` gives the number of its newest event once the subscription stands.
   * @param {string} sessionId
   * @param {Reader} [reader]
   */
  hold(sessionId, reader) {
    const subscription = this.#sessions.get(sessionId) ?? this.#want(sessionId);
    subscription.holds++;
    if (reader) subscription.readers.add(reader);
    return {
      ready: subscription.ready.promise.then(() => subscription.seq),
      release() {
        subscription.holds--;
        subscription.recentlyUsed = true;
        if (reader) subscription.readers.delete(reader);
      },
    };
  }

  /**
   * @template T
   * @param {string} sessionId
   * @param {(seq: number) => Promise<T>} work
   */
  async during(sessionId, work) {
    const { ready, release } = this.hold(sessionId);
    try {
      return await work(await ready);
    } finally {
      release();
    }
  }

  /** @param {string} sessionId */
  #want(sessionId) {
    /** @type {Subscription} */
    const subscription = {
      ready: new Deferred(),
      stands: false,
      seq: 0,
      readers: new Set(),
      runs: new Set(),
      holds: 0,
      recentlyUsed: true,
    };
    this.#sessions.set(sessionId, subscription);
    this.#wanted.set(sessionId, subscription);
    queueMicrotask(() => this.#work(() => this.#subscribe()));
    return subscription;
  }

  /**
   * One command at a time, so that a refused unsubscribe cannot be sent again behind a newer subscribe.
   * @param {() => Promise<unknown>} step
   */
  async #work(step) {
    if (this.#isWorking) return;
    this.#isWorking = true;
    await step();
    while (this.#wanted.size) await this.#subscribe();
    this.#isWorking = false;
  }

  async #subscribe() {
    const batch = this.#wanted;
    if (!batch.size) return;
    this.#wanted = new Map();
    try {
      const answer = await this.#link.request("events.subscribe", { ...OBSERVE, session_ids: [...batch.keys()] });
      for (const [sessionId, subscription] of batch) {
        subscription.seq = Math.max(subscription.seq, answer.current_seq_by_session[sessionId]);
        subscription.stands = true;
        subscription.ready.resolve();
      }
    } catch (error) {
      for (const [sessionId, subscription] of batch) {
        this.#sessions.delete(sessionId);
        subscription.ready.reject(error);
      }
    }
  }

  #sweep() {
    void this.#work(async () => {
      const idle = [];
      for (const [sessionId, each] of this.#sessions) {
        // While a run that this connection started goes on, only the subscription keeps it an observer.
        if (each.stands && !(each.recentlyUsed || each.holds || each.runs.size)) idle.push(sessionId);
        each.recentlyUsed = false;
      }
      for (const sessionId of idle) this.#sessions.delete(sessionId);
      if (idle.length) await this.#link.request("events.unsubscribe", { session_ids: idle }).catch(ignore);
    });
  }

  connected() {
    const standing = [...this.#sessions].filter(([, each]) => each.stands);
    if (!standing.length) return;
    const payload = { ...OBSERVE, session_ids: standing.map(([sessionId]) => sessionId) };
    this.#link.request("events.subscribe", payload, { persistence: "never" }).then(
      (answer) => standing.forEach(([sessionId, each]) => (each.seq = answer.current_seq_by_session[sessionId])),
      (error) => hasCode(error, "connection_lost") || this.#link.drop(),
    );
  }

  disconnected() {
    if (this.#link.failure) clearInterval(this.#sweeper);
    for (const subscription of this.#sessions.values()) {
      subscription.runs.clear();
      for (const reader of subscription.readers) reader.interrupt();
    }
  }

  /** @param {EventFrame} event */
  received(event) {
    const subscription = this.#sessions.get(event.session_id);
    if (!subscription) return;
    subscription.seq = Math.max(subscription.seq, event.event_seq);
    if (RUN_OPENINGS.includes(event.event_type)) subscription.runs.add(event.run_id);
    else if (RUN_ENDINGS.includes(event.event_type)) subscription.runs.delete(event.run_id);
    for (const reader of subscription.readers) reader.push(event);
  }
}
