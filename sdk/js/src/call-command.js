// Sends any command by name, with the right retry policy, and updates the client's state to match.

/** @import { Commands } from "../generated/protocol.js" */
/** @import { ClientContext } from "./client.js" */
import { KEYED, REPEATABLE } from "../generated/commands.js";
import { KernelError } from "./errors.js";
import { abortable, randomId } from "./util.js";

/**
 * @param {ClientContext} context
 * @param {string} sessionId
 * @param {keyof Commands} command
 * @param {any} payload
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function callCommand(
  { connection, subscriptions, registry, compactor },
  sessionId,
  command,
  payload,
  signal,
) {
  if (command === "events.subscribe" || command === "events.unsubscribe") {
    throw new KernelError("invalid_request", "The SDK keeps the subscriptions itself; use session.events().");
  }
  if (command === "hook.register" || command === "hook.unregister") {
    throw new KernelError("invalid_request", `The SDK sends ${command} itself; use hook() and unregisterHook().`);
  }
  if (command === "tool.register" && payload?.tool_name) registry.addWithoutHandler(sessionId, payload);
  if (KEYED.has(command) && !payload?.idempotency_key) payload = { ...payload, idempotency_key: randomId() };
  const hasRunId = command === "run.cancel" && Boolean(payload?.run_id);
  const repeatable = REPEATABLE.has(command) || hasRunId;
  const send = (/** @type {number | undefined} */ sentAtSeq = undefined) =>
    connection.request(command, payload, {
      sessionId,
      signal,
      sentAtSeq,
      retryPolicy: repeatable ? "until_timeout" : "if_no_effect",
    });
  if (sessionId && (command === "session.send" || command === "session.retry")) {
    // The client that starts a run is its fallback executor, unless that client is subscribed as an observer.
    return abortable(subscriptions.whileSubscribed(sessionId, send), signal);
  }
  const response = await send();
  if (command === "session.delete") {
    registry.forget(sessionId);
    compactor.forget(sessionId);
  }
  return response;
}
