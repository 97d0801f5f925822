// Delivers a tool call's result.

/** @import * as api from "../../index.js" */
/** @import { Connection, RetryPolicy } from "../transport/connection.js" */
import { hasCode } from "../errors.js";
import { abortable, backoffMs, waitWithTimeout } from "../util.js";

/**
 * Sends the result again while no hook can screen it. Returns false if the call was settled without this result.
 * @param {Connection} connection
 * @param {api.protocol.CallResult} result
 * @param {{ retryPolicy?: RetryPolicy, signal?: AbortSignal }} options
 */
export async function sendResult(connection, result, options) {
  const { call_id } = result;
  for (let failures = 0; ; failures++) {
    try {
      return (await connection.request("tool.execute.result", result, options)).accepted;
    } catch (error) {
      if (!hasCode(error, "hook_unavailable")) throw error;
      if (!failures) connection.warn(`The result of call ${call_id} waits for a hook.`, error);
    }
    await abortable(waitWithTimeout(backoffMs(failures), connection.ended.promise), options.signal);
    // A late result is screened too, so the kernel would go on refusing it.
    if ((await connection.request("tool.call.status", { call_id }, options)).state === "settled") return false;
  }
}
