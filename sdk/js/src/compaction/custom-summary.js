// Has the application's own `summarise` function summarise the older messages, in pieces if needed.

/** @import * as api from "../../index.js" */
import { KernelError, hasCode } from "../errors.js";
import { stringifyJson } from "../json.js";

/** @typedef {api.protocol.Message} Message */

/** A fraction of the context window. */
const PIECE_FRACTION = 0.4;
const MIN_PIECE_SIZE = 200;

/**
 * Returns the same fields as `context.summarize`.
 * @param {api.protocol.Preview} view
 * @param {number} keep The percentage of the context window to leave out of the summary.
 * @param {NonNullable<api.CompactOptions["summarise"]>} summarise
 */
export async function customSummary({ messages, seeds, stats: { window_tokens: window } }, keep, summarise) {
  const older = olderPart(messages, (window * keep) / 100, window);
  if (!older.length) return { summary: "", through_message_id: null };
  const transcript = older.map(asText).join("\n");
  const charactersPerToken = Math.min(transcript.length / tokensOf(older), 4);
  const length = Math.ceil(window * PIECE_FRACTION * charactersPerToken);
  const previous = seeds.find((seed) => seed.kind === "compaction_summary" && seed.enabled)?.content ?? "";
  const summary = await summariseInPieces(transcript, length, previous, summarise);
  return { summary, through_message_id: older[older.length - 1].message_id };
}

/**
 * Returns the messages to summarise. The newest turn is kept, unless it is tool output that fills half the window.
 * @param {Message[]} messages
 * @param {number} budget
 * @param {number} window
 */
function olderPart(messages, budget, window) {
  let cut = messages.length;
  let kept = 0;
  for (let at = messages.length - 1; at >= 0; at--) {
    kept += messages[at].token_estimate;
    if (messages[at].kind === "tool_result") continue;
    const mustKeep = cut === messages.length && (at === messages.length - 1 || kept < window / 2);
    if (kept > budget && !mustKeep) break;
    cut = at;
  }
  return messages.slice(0, cut);
}

/** @param {Message[]} messages */
export function tokensOf(messages) {
  return messages.reduce((sum, message) => sum + message.token_estimate, 0);
}

/** @param {Message} message */
function asText({ role, content }) {
  const lines = content.map((block) => {
    if (block.type === "text") return `${role}: ${block.text}`;
    if (block.type === "tool_use") return `${role} calls ${block.name}: ${stringifyJson(block.input)}`;
    if (block.type === "tool_result") return `tool ${block.is_error ? "error" : "result"}: ${block.content}`;
    return block.type === "thinking" ? "" : `${role}: (${block.type})`;
  });
  return lines.filter(Boolean).join("\n");
}

/**
 * @param {string} rest
 * @param {number} length
 * @param {string} summary
 * @param {NonNullable<api.CompactOptions["summarise"]>} summarise
 */
async function summariseInPieces(rest, length, summary, summarise) {
  while (rest) {
    const piece = rest.slice(0, Math.max(length, MIN_PIECE_SIZE));
    try {
      summary = (await summarise(piece, summary)).trim();
      rest = rest.slice(piece.length);
    } catch (error) {
      if (!hasCode(error, "context_overflow") || piece.length <= MIN_PIECE_SIZE) throw error;
      length = Math.ceil(piece.length / 2);
      continue;
    }
    if (!summary) throw new KernelError("output_invalid", "The summary came back empty, so nothing was hidden.");
  }
  return summary;
}
