// Edit, Regenerate and the version arrows work by excluding messages, so a revert can bring back the wrong ones.

/** @import { Watch } from "./watch.js" */
import { History } from "./history.js";
import { Versions } from "./versions.js";

/**
 * Whether going back to this version of the context would show the model two versions of the conversation, or none.
 * @param {Watch} watch
 * @param {number} version
 */
export async function breaksVersions({ session, log, signal }, version) {
  const { active_context, counts } = await session.contextPreview({ omit_media: true });
  const editThen = () =>
    log.nonDeltas
      .flatMap((event) => (event.type === "context.updated" ? event.payload.context : []))
      .findLast((context) => context.version <= version);
  await log.loadEarlierUntil(() => Boolean(editThen()));
  const [then, now] = [editThen()?.rules.exclude_ranges ?? [], active_context.rules.exclude_ranges];
  const changed = [...rangesOnlyIn(then, now), ...rangesOnlyIn(now, then)];
  if (!changed.length) return false;

  // Chat's own history may not reach back far enough.
  const history = new History(session, signal);
  await history.catchUp(counts.all_messages);
  const isLoaded = (/** @type {string[]} */ [start]) => history.messages.some(({ message_id }) => message_id === start);
  while (history.earlier && !changed.every(isLoaded)) await history.loadEarlier();
  const oldest = Date.parse(history.messages[0].created_at);
  await log.loadEarlierUntil(() => Date.parse(log.events[0].timestamp) < oldest);
  const { active_run } = await session.state({ omit_media: true });
  return new Versions(history.messages, log.nonDeltas).isBrokenBy(then, Boolean(active_run));
}

/**
 * @param {string[][]} ranges
 * @param {string[][]} others
 */
function rangesOnlyIn(ranges, others) {
  const known = new Set(others.map(String));
  return ranges.filter((range) => !known.has(String(range)));
}
