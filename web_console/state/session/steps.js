// Reads a past model call, and the call before it in the same session.

/** @import { Session, protocol } from "../../../sdk/js/index.js" */

/** @typedef {{ attempt: protocol.StepAttempt, request: Record<string, any>, exact: boolean }} SentRequest */

/**
 * Returns every request that a run made to a provider.
 * @param {Session} session
 * @param {string} run_id
 */
export async function attemptsOf(session, run_id) {
  /** @type {protocol.StepAttempt[]} */
  const attempts = [];
  for (;;) {
    const { steps, has_more } = await session.call("run.steps", { run_id, offset: attempts.length });
    attempts.push(...steps);
    if (!has_more) return attempts;
  }
}

/**
 * @param {Session} session
 * @param {string} run_id
 * @param {protocol.StepAttempt} attempt
 * @returns {Promise<SentRequest>}
 */
export async function sentRequest(session, run_id, attempt) {
  const query = { run_id, step: attempt.step, attempt: attempt.attempt, request: true, omit_media: true };
  const { request, exact } = await session.contextPreview(query);
  return { attempt, request: request ?? {}, exact: Boolean(exact) };
}

/**
 * Returns the last answered request before `step`, which may be in an earlier run.
 * @param {Session} session
 * @param {string} runId
 * @param {number} step
 */
export async function requestBefore(session, runId, step) {
  for (const id of step > 1 ? [runId] : await runsBefore(session, runId)) {
    const earlier = (await attemptsOf(session, id)).filter((each) => id !== runId || each.step < step);
    const last = earlier.findLast(({ outcome }) => outcome === "completed");
    if (last) return sentRequest(session, id, last);
  }
  return undefined;
}

/**
 * Returns the ids of the earlier runs in which the model answered, newest first.
 * @param {Session} session
 * @param {string} runId
 */
async function runsBefore(session, runId) {
  const ids = [];
  /** @type {string | undefined} */
  let cursor;
  for (;;) {
    const { runs, next_cursor, has_more } = await session.runList({ cursor, limit: 1000 });
    for (const { run_id, traces } of runs) {
      if (run_id === runId) return ids.reverse();
      if (traces) ids.push(run_id);
    }
    if (!has_more) return ids.reverse();
    cursor = next_cursor;
  }
}
