// Requests to the hub's process, and the shapes of its answers.

import { token } from "../state/credentials.js";

/**
 * @typedef {{ id: string, name: string, source: "local" | "added" | "command line" | "discovered", url: string,
 *   description: string, has_token: boolean, is_checked: boolean, problem: string }} Agent
 * @typedef {{ id: string, title: string, updated_at: string, state: string }} Summary
 * @typedef {{ kind: "file", index: number, name: string, type: string, size: number, checksum: number }} FilePart
 * @typedef {{ kind: "text" | "plain" | "title", text: string } | { kind: "data", text: string, may_be_rounded: boolean }
 *   | { kind: "link", name: string, url: string } | FilePart} Part
 * @typedef {object} Entry The user's message, or one agent's answer to it.
 * @property {number} id
 * @property {number} revision
 * @property {string} created_at
 * @property {number | null} answers The id of the user's message. Null in that message itself.
 * @property {string} agent_id
 * @property {string} agent_name
 * @property {string} task_id
 * @property {string} state
 * @property {string} problem
 * @property {Part[]} parts
 * @property {Part[]} status
 * @property {string} approval_id
 * @property {boolean} is_open
 * @property {boolean} is_waiting
 * @property {boolean} can_resend
 * @typedef {object} Snapshot
 * @property {number} revision
 * @property {string} tenant
 * @property {string} role
 * @property {Agent[]} agents
 * @property {string[]} problems
 * @property {Summary[]} conversations
 * @property {boolean} has_more
 * @property {{ title: string, entries: Entry[] } | null} conversation Has only the entries that changed.
 */

export class Refusal extends Error {
  status = 0;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {{ body?: object, query?: Record<string, string>, signal?: AbortSignal, bearer?: string }} [options]
 */
export async function request(method, path, { body, query, signal, bearer = token } = {}) {
  const headers = { "Content-Type": "application/json", ...(bearer && { Authorization: `Bearer ${bearer}` }) };
  const url = `api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
  const response = await fetch(url, { method, headers, signal, body: body && JSON.stringify(body) }).catch((cause) => {
    throw new Error("The hub does not answer. Check that `agentkernel a2a hub` is running.", { cause });
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => undefined);
  const refusal = new Refusal(answer?.error?.message ?? `The hub answered with HTTP ${response.status}.`);
  refusal.status = response.status;
  throw refusal;
}

/** @type {(...args: Parameters<typeof request>) => Promise<any>} */
export const call = async (...args) => (await request(...args)).json();
