// Any command by its name: which may be sent again, and what the client must know of it.

/** @import { Commands } from "../generated/protocol.js" */
/** @import { Wiring } from "./client.js" */
import { KEYED, REPEATABLE } from "../generated/commands.js";
import { KernelError } from "./errors.js";
import { abortable, randomId } from "./waiting.js";

/**
 * @param {Wiring} wiring
 * @param {string} sessionId
 * @param {keyof Commands} command
 * @param {any} payload
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
export async function callCommand({ link, subscriptions, registry, compactors }, sessionId, command, payload, signal) {
  if (command === "events.subscribe" || command === "events.unsubscribe") {
    throw new KernelError("invalid_request", "The SDK keeps the subscriptions itself; use session.events().");
  }
  if (KEYED.has(command) && !payload?.idempotency_key) payload = { ...payload, idempotency_key: randomId() };
  const namesItsRun = command === "run.cancel" && Boolean(payload?.run_id);
  const repeatable = REPEATABLE.has(command) || namesItsRun;
  const send = () =>
    link.request(command, payload, { sessionId, signal, persistence: repeatable ? "repeat" : "unless_lost" });
  if (sessionId && (command === "session.send" || command === "session.retry")) {
    // Whoever starts a run stands in for its absent executors, unless it is subscribed as an observer.
    return abortable(subscriptions.during(sessionId, send), signal);
  }
  const answer = await send();
  if (command === "session.delete") {
    registry.forget(sessionId);
    compactors.stop(sessionId);
  }
  return answer;
}
