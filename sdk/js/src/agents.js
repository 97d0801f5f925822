// Gives a session the agent that its handle names, without undoing a hand-off.

/** @import * as api from "../index.js" */
/** @import { Connection } from "./transport/connection.js" */

// A key that `provider.update` sets is bound to the origin in use, which may be the agent's.
const NEED_AGENT = ["session.send", "session.retry", "provider.update"];

/**
 * Call this before a command for which `needsAgent` is true. Returns the payload to send.
 * @param {Connection} connection
 * @param {Pick<api.Session, "id" | "agent" | "agent_version">} session
 * @param {string} command
 * @param {any} payload
 * @param {AbortSignal} [signal]
 */
export async function withAgent(connection, { id: sessionId, agent, agent_version }, command, payload, signal) {
  // Not cached, because another process may change or delete the session at any time.
  const info = await connection.request("session.info", {}, { sessionId, signal });
  if (isChosen(info, agent, agent_version) || (command === "session.retry" && !info.session)) return payload;
  // A send that is repeated under the caller's key must have the same fields, and would then name no agent.
  if (command === "session.send" && !payload?.idempotency_key) return { ...payload, agent, agent_version };
  await connection.request("session.update", { agent, agent_version }, { sessionId, signal });
  return payload;
}

/**
 * @param {Pick<api.Session, "agent">} session
 * @param {string} command
 * @param {any} payload
 */
export function needsAgent(session, command, payload) {
  const namesAgent = (payload?.agent ?? payload?.agent_version ?? null) !== null;
  return Boolean(session.agent) && NEED_AGENT.includes(command) && !namesAgent;
}

/**
 * @param {api.protocol.SessionInfo} info
 * @param {string | undefined} agent
 * @param {number | undefined} version
 */
function isChosen(info, agent, version) {
  if (info.handed_off_from) return info.handed_off_from === agent;
  return info.agent === agent && (info.agent_pinned ? info.agent_version === version : version === undefined);
}
