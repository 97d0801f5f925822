// Reads agents and their versions.

/** @import { Client, protocol } from "../../../sdk/js/index.js" */
import { KernelError } from "../../../sdk/js/index.js";
import { allPages } from "../page.js";

/** @typedef {Record<string, any>} Definition The fields that `agent.put` stores. */

const NOT_STORED = ["name", "version", "created_at", "warnings"];

/** @param {Client} client */
export async function listAgents(client) {
  return (await allPages((cursor) => client.agentList({ cursor }))).flatMap((page) => page.agents);
}

/**
 * @param {Client} client
 * @param {string} name
 * @param {number} [version]
 */
export async function findAgent(client, name, version) {
  try {
    return await client.agentGet({ name, version });
  } catch (error) {
    if (error instanceof KernelError && error.code === "not_found") return undefined;
    throw error;
  }
}

/**
 * A name that was deleted and defined again continues its numbers, so the oldest version need not be 1.
 * @param {Client} client
 * @param {protocol.Agent} newest
 */
export async function oldestVersion(client, { name, version }) {
  let [low, high] = [1, version];
  for (let probe = 1; low < high; probe = Math.floor((low + high) / 2)) {
    if (await findAgent(client, name, probe)) high = probe;
    else low = probe + 1;
  }
  return low;
}

/**
 * @param {protocol.Agent} agent
 * @returns {Definition}
 */
export function definitionOf(agent) {
  return Object.fromEntries(Object.entries(agent).filter(([name]) => !NOT_STORED.includes(name)));
}

/** @param {unknown} error */
export function isConflict(error) {
  return error instanceof KernelError && error.code === "conflict";
}
