// Automatic compaction. The kernel does the work, unless the application has its own `summarise` function. The kernel
// cannot call that function, so the client then compacts and resumes each paused run.

/** @import * as api from "../../index.js" */
/** @import { ClientContext } from "../client.js" */
import { hasCode } from "../errors.js";
import { EventReader } from "../events/event-reader.js";

export class Compactor {
  /** @type {Map<string, AbortController & { inKernel: boolean }>} The sessions for which this client called `autoCompact`. */
  #started = new Map();

  /**
   * @param {ClientContext} context
   * @param {api.Session} session
   * @param {api.CompactOptions & { pause_at?: number }} options
   */
  async start(context, session, { pause_at = 75, keep = pause_at / 3, instructions = "", summarise, signal }) {
    if (!(keep >= 0 && keep < pause_at && pause_at <= 100)) {
      throw new RangeError(`keep is ${keep} and pause_at is ${pause_at}; give percents, with keep the smaller.`);
    }
    // The defaults are sent too, so that a second call replaces all of the first call's options.
    const on_pause = summarise ? "wait" : "summarize";
    await session.contextConfigure({ on_pause, pause_at, keep: Math.floor(keep), instructions }, { signal });
    this.forget(session.id);
    const own = Object.assign(new AbortController(), { inKernel: !summarise });
    this.#started.set(session.id, own);
    const stop = () =>
      this.stop(session).catch((error) => {
        if (!hasCode(error, "closed")) context.connection.warn(`The session ${session.id} is still compacted.`, error);
      });
    signal?.addEventListener("abort", stop, { signal: own.signal });
    if (summarise) void keepWatching(context, session, { keep, summarise, signal: own.signal });
  }

  /**
   * Leaves the settings alone unless this client called `autoCompact` for the session.
   * @param {api.Session} session
   */
  async stop(session) {
    const own = this.#started.get(session.id);
    if (!own) return;
    own.abort();
    const isLatest = () => this.#started.get(session.id) === own;
    // Configuring a session that another client has deleted would create the session again.
    if (own.inKernel && (await session.info()).session && isLatest()) {
      await session.contextConfigure({ on_pause: "wait", pause_at: 0 });
    }
    if (isLatest()) this.forget(session.id);
  }

  /** @param {string} sessionId */
  forget(sessionId) {
    this.#started.get(sessionId)?.abort();
    this.#started.delete(sessionId);
  }
}

/**
 * An outage longer than `retryForMs` ends the event reader, so this starts another.
 * @param {ClientContext} context
 * @param {api.Session} session
 * @param {api.CompactOptions & { signal: AbortSignal }} options
 */
async function keepWatching(context, session, options) {
  while (!options.signal.aborted && !context.connection.failure) {
    try {
      return await watchSession(context, session, options);
    } catch (error) {
      if (options.signal.aborted || hasCode(error, "closed", "unreachable", "overloaded", "storage_error")) continue;
      return context.connection.warn(`The session ${session.id} is no longer compacted.`, error);
    }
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
