// Subscribes and unsubscribes in batches, because the kernel runs each such command in order with all others.

/** @import { EventFrame } from "../../generated/protocol.js" */
/** @import { Connection } from "../transport/connection.js" */
import { RUN_END_EVENTS, RUN_START_EVENTS } from "./events.js";
import { hasCode } from "../errors.js";
import { Deferred, ignore } from "../util.js";

/**
 * @typedef {{ push(frame: EventFrame): void, markGap(): void }} Reader
 *
 * @typedef {object} Subscription
 * @property {Deferred} ready
 * @property {boolean} active
 * @property {number} seq
 * @property {Set<Reader>} readers
 * @property {Set<string>} runs
 * @property {number} refCount
 * @property {boolean} recentlyUsed
 */

const IDLE_MS = 5000;
// The kernel never picks an observer as the fallback executor for a tool.
const OBSERVE = /** @type {const} */ ({ mode: "add", observe: true });

export class Subscriptions {
  /** @type {Map<string, Subscription>} */
  #sessions = new Map();
  /** @type {Map<string, Subscription>} */
  #queued = new Map();
  #isWorking = false;
  #connection;
  #idleTimer;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
    this.#idleTimer = setInterval(() => this.#unsubscribeIdle(), IDLE_MS);
  }

  /**
   * Subscribes to a session until `release` is called. `ready` resolves to the session's newest sequence number.
   * @param {string} sessionId
   * @param {Reader} [reader]
   */
  acquire(sessionId, reader) {
    const subscription = this.#sessions.get(sessionId) ?? this.#enqueue(sessionId);
    subscription.refCount++;
    if (reader) subscription.readers.add(reader);
    return {
      ready: subscription.ready.promise.then(() => subscription.seq),
      release() {
        subscription.refCount--;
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
  async whileSubscribed(sessionId, work) {
    const { ready, release } = this.acquire(sessionId);
    try {
      return await work(await ready);
    } finally {
      release();
    }
  }

  /** @param {string} sessionId */
  #enqueue(sessionId) {
    /** @type {Subscription} */
    const subscription = {
      ready: new Deferred(),
      active: false,
      seq: 0,
      readers: new Set(),
      runs: new Set(),
      refCount: 0,
      recentlyUsed: true,
    };
    this.#sessions.set(sessionId, subscription);
    this.#queued.set(sessionId, subscription);
    queueMicrotask(() => this.#runExclusive(() => this.#subscribe()));
    return subscription;
  }

  /**
   * Sends one command at a time, so that a retried unsubscribe cannot arrive after a newer subscribe.
   * @param {() => Promise<unknown>} step
   */
  async #runExclusive(step) {
    if (this.#isWorking) return;
    this.#isWorking = true;
    await step();
    while (this.#queued.size) await this.#subscribe();
    this.#isWorking = false;
  }

  async #subscribe() {
    const batch = this.#queued;
    if (!batch.size) return;
    this.#queued = new Map();
    try {
      const response = await this.#connection.request("events.subscribe", {
        ...OBSERVE,
        session_ids: [...batch.keys()],
      });
      for (const [sessionId, subscription] of batch) {
        subscription.seq = Math.max(subscription.seq, response.current_seq_by_session[sessionId]);
        subscription.active = true;
        subscription.ready.resolve();
      }
    } catch (error) {
      for (const [sessionId, subscription] of batch) {
        this.#sessions.delete(sessionId);
        subscription.ready.reject(error);
      }
    }
  }

  #unsubscribeIdle() {
    void this.#runExclusive(async () => {
      const idle = [];
      for (const [sessionId, each] of this.#sessions) {
        // Stay subscribed during a run, or this connection could become a fallback executor for that run.
        if (each.active && !(each.recentlyUsed || each.refCount || each.runs.size)) idle.push(sessionId);
        each.recentlyUsed = false;
      }
      for (const sessionId of idle) this.#sessions.delete(sessionId);
      if (idle.length) await this.#connection.request("events.unsubscribe", { session_ids: idle }).catch(ignore);
    });
  }

  connected() {
    const active = [...this.#sessions].filter(([, each]) => each.active);
    if (!active.length) return;
    const payload = { ...OBSERVE, session_ids: active.map(([sessionId]) => sessionId) };
    this.#connection.request("events.subscribe", payload, { retryPolicy: "never" }).then(
      (response) => active.forEach(([sessionId, each]) => (each.seq = response.current_seq_by_session[sessionId])),
      (error) => hasCode(error, "connection_lost") || this.#connection.drop(),
    );
  }

  disconnected() {
    if (this.#connection.failure) clearInterval(this.#idleTimer);
    for (const subscription of this.#sessions.values()) {
      subscription.runs.clear();
      for (const reader of subscription.readers) reader.markGap();
    }
  }

  /** @param {EventFrame} event */
  received(event) {
    const subscription = this.#sessions.get(event.session_id);
    // A hook's request is not one of the session's events, and its text is not screened yet.
    if (!subscription || event.event_type === "hook.request") return;
    subscription.seq = Math.max(subscription.seq, event.event_seq);
    if (RUN_START_EVENTS.includes(event.event_type)) subscription.runs.add(event.run_id);
    else if (RUN_END_EVENTS.includes(event.event_type)) subscription.runs.delete(event.run_id);
    for (const reader of subscription.readers) reader.push(event);
  }
}
