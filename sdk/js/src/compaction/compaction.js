// Compacts once: gets a summary of the older messages, and hides them from the model.

/** @import * as api from "../../index.js" */
import { customSummary, tokensOf } from "./custom-summary.js";
import { KernelError } from "../errors.js";
import { stringifyJson } from "../json.js";

/**
 * @param {api.Session} session
 * @param {api.CompactOptions} options
 */
export async function compact(session, { keep = 25, instructions, summarise, signal }) {
  const view = await session.contextPreview({ omit_media: true }, { signal });
  // Keep at most half of the tokens, because a provider may reject a context far below the configured window.
  keep = Math.min(keep, (50 * tokensOf(view.messages)) / view.stats.window_tokens);
  const { summary, through_message_id } = summarise
    ? await customSummary(view, keep, summarise)
    : await session.contextSummarize({ keep: Math.floor(keep), instructions }, { signal });
  if (!through_message_id) return false;

  // Compare the rules, not the version: the version also changes when the application edits a seed.
  const now = (await session.contextPreview({ omit_media: true }, { signal })).active_context;
  if (visibilityRules(now) !== visibilityRules(view.active_context)) {
    throw new KernelError("conflict", "The view was edited while it was summarised; compact it again.");
  }
  await session.contextCompact({ summary, through_message_id, expected_version: now.version }, { signal });
  return true;
}

/** @param {api.protocol.ActiveContext} context */
function visibilityRules({ rules }) {
  return stringifyJson({ ...rules, base_seed_ids: null });
}
