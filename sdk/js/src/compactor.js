// Automatic compaction: when a run pauses, compact the context and resume the run.

/** @import * as api from "../index.js" */
/** @import { ClientContext } from "./client.js" */
import { hasCode } from "./errors.js";
import { EventReader } from "./event-reader.js";

export class Compactor {
  /** @type {Map<string, AbortController>} */
  #running = new Map();

  /**
   * @param {ClientContext} context
   * @param {api.Session} session
   * @param {api.CompactOptions & { pause_at?: number }} options
   */
  async start(context, session, { pause_at = 75, keep = pause_at / 3, signal: outer, ...options }) {
    if (!(keep >= 0 && keep < pause_at && pause_at <= 100)) {
      throw new RangeError(`keep is ${keep} and pause_at is ${pause_at}; give percents, with keep the smaller.`);
    }
    await session.contextConfigure({ pause_at }, { signal: outer });
    this.stop(session.id);
    const own = new AbortController();
    this.#running.set(session.id, own);
    const signal = outer ? AbortSignal.any([own.signal, outer]) : own.signal;
    const keepWatching = async () => {
      // An outage longer than `retryForMs` ends the event reader, so start another.
      while (!signal.aborted && !context.connection.failure) {
        try {
          return await watchSession(context, session, { ...options, keep, signal });
        } catch (error) {
          if (signal.aborted || hasCode(error, "closed", "unreachable", "overloaded", "storage_error")) continue;
          return context.connection.warn(`The session ${session.id} is no longer compacted.`, error);
        }
      }
    };
    void keepWatching().finally(() => this.#running.get(session.id) === own && this.#running.delete(session.id));
  }

  /** @param {string} sessionId */
  stop(sessionId) {
    this.#running.get(sessionId)?.abort();
  }
}

/**
 * @param {ClientContext} context
 * @param {api.Session} session
 * @param {api.CompactOptions} options
 */
async function watchSession(context, session, options) {
  const reader = new EventReader(context, session.id);
  try {
    await reader.open(undefined, options.signal);
    await compactAndResume(context, session, options);
    for (;;) {
      const frame = await reader.next(options.signal);
      if (frame?.event_type === "session.deleted") return;
      if (frame?.event_type === "run.paused") await compactAndResume(context, session, options);
    }
  } finally {
    reader.close();
  }
}

/**
 * @param {ClientContext} context
 * @param {api.Session} session
 * @param {api.CompactOptions} options
 */
async function compactAndResume({ connection }, session, options) {
  const { active_run: run } = await session.state({ omit_media: true }, options);
  if (run?.phase !== "paused") return;
  try {
    await session.compact(options);
  } catch (error) {
    if (options.signal?.aborted || hasCode(error, "closed", "unreachable")) throw error;
    // These two codes mean that another replica has compacted. After other errors, resume the run anyway.
    if (!hasCode(error, "conflict", "not_found"))
      connection.warn(`The session ${session.id} could not be compacted.`, error);
  }
  await connection.request("run.resume", { run_id: run.run_id }, { sessionId: session.id }).catch((error) => {
    if (!hasCode(error, "conflict", "not_found")) throw error;
  });
}
