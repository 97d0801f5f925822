// Reads and words sums of usage. An unknown price is never shown as zero, and an estimate is marked.

/** @import { Client, protocol } from "../../../sdk/js/index.js" */
import { dollars } from "../../lib/format.js";
import { allPages } from "../page.js";

/** @typedef {"cost" | "tokens"} Measure */
/**
 * @typedef {object} Group
 * @property {string} key
 * @property {number} cost Of the requests whose price is known.
 * @property {bigint} tokens
 * @property {number} requests
 * @property {boolean} isUnpriced Whether any request has no price.
 * @property {boolean} isEstimated
 */

// The kernel marks a sum if any one of its requests was estimated.
const ESTIMATED = " (includes estimates)";

/**
 * @param {Client} client
 * @param {protocol.UsageSummaryQuery} query
 * @returns {Promise<Group[]>}
 */
export async function summarise(client, query) {
  const pages = await allPages((cursor) => client.usageSummary({ ...query, cursor }));
  return pages
    .flatMap((page) => page.groups)
    .map(({ key, usage, requests, known_cost_usd }) => ({
      key,
      cost: known_cost_usd,
      tokens: BigInt(usage.input_tokens) + BigInt(usage.output_tokens),
      requests,
      isUnpriced: usage.cost_usd === null,
      isEstimated: Boolean(usage.estimated),
    }));
}

/**
 * @param {Group[]} groups
 * @returns {Group}
 */
export function totalOf(groups) {
  return {
    key: "",
    cost: groups.reduce((sum, { cost }) => sum + cost, 0),
    tokens: groups.reduce((sum, { tokens }) => sum + tokens, 0n),
    requests: groups.reduce((sum, { requests }) => sum + requests, 0),
    isUnpriced: groups.some(({ isUnpriced }) => isUnpriced),
    isEstimated: groups.some(({ isEstimated }) => isEstimated),
  };
}

/** @param {Group} group */
export function costText({ cost, isUnpriced, isEstimated }) {
  if (isUnpriced && !cost) return "Unknown";
  return `${isUnpriced ? "At least " : ""}${dollars(cost)}${isEstimated ? ESTIMATED : ""}`;
}

/** @param {Group} group */
export function tokenText({ tokens, isEstimated }) {
  return `${tokens.toLocaleString("en")}${isEstimated ? ESTIMATED : ""}`;
}
