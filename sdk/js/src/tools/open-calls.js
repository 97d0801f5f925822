// Lists and answers open tool calls, whichever client registered their tools.

/** @import * as api from "../../index.js" */
/** @import { Connection } from "../transport/connection.js" */
import { sendResult } from "./results.js";
import { resultOf } from "./tools.js";

/**
 * @param {api.Client | api.Session} owner
 * @param {api.OpenCallsOptions} options
 */
export async function* openCalls(owner, { signal, ...query } = {}) {
  for (;;) {
    const page = await owner.toolCallList(query, { signal });
    yield* page.calls;
    if (!page.has_more) return;
    query = { ...query, cursor: page.next_cursor };
  }
}

/**
 * @param {Connection} connection
 * @param {string} call_id
 * @param {unknown} result
 * @param {api.Abortable} [options]
 */
export async function answer(connection, call_id, result, options) {
  return sendResult(connection, { call_id, ...resultOf(result) }, { signal: options?.signal });
}
