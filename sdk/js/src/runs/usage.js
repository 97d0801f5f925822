// Adds up the usage of model calls as the kernel does.

/** @import { Usage } from "../../generated/protocol.js" */

const NANOS_PER_DOLLAR = 1e9;

export const TOKEN_COUNTS = /** @type {const} */ ([
  "input_tokens",
  "output_tokens",
  "cache_read_tokens",
  "cache_creation_tokens",
  "reasoning_tokens",
]);

/**
 * @param {Usage | undefined} total
 * @param {Usage} usage
 * @returns {Usage}
 */
export function addUsage(total, usage) {
  if (!total) return { ...usage };
  const sum = { ...usage, estimated: Boolean(total.estimated || usage.estimated) };
  for (const name of TOKEN_COUNTS) sum[name] = (total[name] ?? 0) + (usage[name] ?? 0);
  const [before, added] = [total.cost_usd ?? null, usage.cost_usd ?? null];
  if (before === null || added === null) return { ...sum, cost_usd: null };
  return { ...sum, cost_usd: Math.round((before + added) * NANOS_PER_DOLLAR) / NANOS_PER_DOLLAR };
}
