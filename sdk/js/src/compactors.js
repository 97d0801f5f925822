// The sessions whose paused runs this client compacts and resumes.

/** @import * as api from "../index.js" */
/** @import { Wiring } from "./client.js" */
import { hasCode } from "./errors.js";
import { Feed } from "./feed.js";

export class Compactors {
  /** @type {Map<string, AbortController>} */
  #running = new Map();

  /**
   * @param {Wiring} wiring
   * @param {api.Session} session
   * @param {api.CompactOptions & { pause_at?: number }} options
   */
  async start(wiring, session, { pause_at = 75, keep = pause_at / 3, signal: outer, ...options }) {
    if (!(keep >= 0 && keep < pause_at && pause_at <= 100)) {
      throw new RangeError(`keep is ${keep} and pause_at is ${pause_at}; give percents, with keep the smaller.`);
    }
    await session.contextConfigure({ pause_at }, { signal: outer });
    this.stop(session.id);
    const own = new AbortController();
    this.#running.set(session.id, own);
    const signal = outer ? AbortSignal.any([own.signal, outer]) : own.signal;
    const tending = async () => {
      // An outage that outlasts `retryForMs` ends a feed, but not the duty.
      while (!signal.aborted && !wiring.link.failure) {
        try {
          return await tend(wiring, session, { ...options, keep, signal });
        } catch (error) {
          if (signal.aborted || hasCode(error, "closed", "unreachable", "overloaded", "storage_error")) continue;
          return wiring.link.warn(`The session ${session.id} is no longer compacted.`, error);
        }
      }
    };
    void tending().finally(() => this.#running.get(session.id) === own && this.#running.delete(session.id));
  }

  /** @param {string} sessionId */
  stop(sessionId) {
    this.#running.get(sessionId)?.abort();
  }
}

/**
 * @param {Wiring} wiring
 * @param {api.Session} session
 * @param {api.CompactOptions} options
 */
async function tend(wiring, session, options) {
  const feed = new Feed(wiring, session.id);
  try {
    await feed.open(undefined, options.signal);
    await relieve(wiring, session, options);
    for (;;) {
      const frame = await feed.next(options.signal);
      if (frame?.event_type === "session.deleted") return;
      if (frame?.event_type === "run.paused") await relieve(wiring, session, options);
    }
  } finally {
    feed.close();
  }
}

/**
 * @param {Wiring} wiring
 * @param {api.Session} session
 * @param {api.CompactOptions} options
 */
async function relieve({ link }, session, options) {
  const { active_run: run } = await session.state({ omit_media: true }, options);
  if (run?.phase !== "paused") return;
  try {
    await session.compact(options);
  } catch (error) {
    if (options.signal?.aborted || hasCode(error, "closed", "unreachable")) throw error;
    // These two mean that another replica has done it. Otherwise the run goes on, or fails and can be retried.
    if (!hasCode(error, "conflict", "not_found")) link.warn(`The session ${session.id} could not be compacted.`, error);
  }
  await link.request("run.resume", { run_id: run.run_id }, { sessionId: session.id }).catch((error) => {
    if (!hasCode(error, "conflict", "not_found")) throw error;
  });
}
