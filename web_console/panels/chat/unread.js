// Messages that the kernel has accepted and the model has not read yet: steers, and the queue.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Part } from "../../lib/dom.js" */
/** @import { Watch } from "../../state/session/watch.js" */
import { h } from "../../lib/dom.js";
import { button, clipped } from "../../lib/widgets.js";
import { draftOf } from "../../state/drafts.js";
import { attachmentChip } from "./attachments.js";

/**
 * @param {Watch} watch
 * @param {() => void} moveFocus Moves keyboard focus away from a row that is about to be removed.
 * @returns {Part[]}
 */
export function unreadParts(watch, moveFocus) {
  const { state, history } = watch;
  if (!state) return [];
  const isStored = (/** @type {string} */ id) => history.messages.some(({ message_id }) => message_id === id);
  const unread = (state.unread_messages ?? []).filter(({ message_id }) => !isStored(message_id));
  const steers = unread
    .filter(({ run_id }) => run_id === state.active_run?.run_id)
    .map(({ message_id, content }) => ({ key: message_id, build: () => unreadView(content, "Not read yet") }));
  const queued = state.queued_runs.map(({ run_id }) => ({
    key: run_id,
    build() {
      const onClick = async () => {
        moveFocus();
        await withdraw(watch, run_id);
        // The row stays until the state has been read again.
        action.disabled = true;
      };
      const action = button("Withdraw", onClick, { writes: true });
      return unreadView(contentOf(state, run_id), "Queued", action);
    },
  }));
  return [...steers, ...queued];
}

/**
 * @param {protocol.Message["content"]} content
 * @param {string} status
 * @param {HTMLElement} [action]
 */
function unreadView(content, status, action) {
  const text = textOf(content);
  return h(
    "article.message.user.unread",
    { "aria-label": status },
    h("div.attachments", null, content.map(attachmentChip)),
    text && h("div.bubble", null, clipped(text)),
    h("div.row", null, h("small", null, status), action),
  );
}

/**
 * Cancels a queued run, and puts its message back in the message box.
 * @param {Watch} watch
 * @param {string} run_id
 */
async function withdraw({ session }, run_id) {
  // The state that the chat shows has no media.
  const state = await session.state();
  if (!state.queued_runs.some((run) => run.run_id === run_id)) throw new Error("This message is no longer queued.");
  const [content, draft] = [contentOf(state, run_id), draftOf(session.id)];
  await session.runCancel({ run_id });
  draft.update({
    text: [draft.text, textOf(content)].filter(Boolean).join("\n\n"),
    blocks: [...draft.blocks, ...content.filter((block) => block.type !== "text")],
  });
}

/**
 * @param {protocol.SessionState} state
 * @param {string} runId
 */
function contentOf({ unread_messages }, runId) {
  return (unread_messages ?? []).flatMap(({ run_id, content }) => (run_id === runId ? content : []));
}

/** @param {protocol.Message["content"]} content */
function textOf(content) {
  return content.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n");
}
