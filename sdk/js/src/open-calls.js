// Lists and answers open tool calls, whichever client registered their tools.

/** @import * as api from "../index.js" */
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
 * @param {api.Client} client
 * @param {string} call_id
 * @param {unknown} result
 * @param {api.Abortable} [options]
 */
export async function answer(client, call_id, result, options) {
  return (await client.toolExecuteResult({ call_id, ...resultOf(result) }, options)).accepted;
}
