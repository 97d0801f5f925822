// The controls that lead from one version of a conversation to another.

/** @import { Part } from "../../lib/dom.js" */
/** @import { Watch } from "../../state/session/watch.js" */
import { h } from "../../lib/dom.js";
import { button } from "../../lib/widgets.js";
import { Versions } from "../../state/session/versions.js";

/** @type {WeakSet<Watch>} A second switch must wait until the page shows the result of the first. */
const switching = new WeakSet();

/**
 * @param {Watch} watch
 * @param {number} shown The index of the shown version's first message.
 * @param {number[]} choices The same for each version.
 * @returns {Part}
 */
export function switcherPart(watch, shown, choices) {
  const ids = choices.map((index) => watch.history.messages[index].message_id);
  const [at, isBusy] = [choices.indexOf(shown), Boolean(watch.state?.active_run)];
  const { role } = watch.history.messages[shown];
  /** @type {(label: string, icon: "left" | "right", id: string | undefined) => HTMLElement} */
  const arrow = (label, icon, id) =>
    button(label, () => id && switchTo(watch, id), { icon, iconOnly: true, writes: true, disabled: isBusy || !id });
  const build = () =>
    h(
      "div.pager.versions",
      { role: "group", "aria-label": "Versions", "data-role": role },
      arrow("Previous version", "left", ids[at - 1]),
      `Version ${at + 1} of ${ids.length}`,
      arrow("Next version", "right", ids[at + 1]),
    );
  return { key: `versions ${ids[0]}`, state: [at, ids.length, isBusy], build };
}

/**
 * The way back when no new version has taken the old one's place.
 * @param {Watch} watch
 * @param {number} first The index of the old version's first message.
 * @returns {Part}
 */
export function restorePart(watch, first) {
  const { message_id } = watch.history.messages[first];
  const restore = () => button("Restore the hidden messages", () => switchTo(watch, message_id), { writes: true });
  return { key: `restore ${message_id}`, build: () => h("div", null, restore()) };
}

/**
 * @param {Watch} watch
 * @param {string} messageId
 */
async function switchTo(watch, messageId) {
  if (switching.has(watch)) return;
  switching.add(watch);
  try {
    await watch.history.changeTogether(async (messages) => {
      const first = messages.findIndex(({ message_id }) => message_id === messageId);
      watch.undo.stopAt(await new Versions(messages, watch.log.nonDeltas).switchTo(watch.session, first));
    });
  } finally {
    switching.delete(watch);
  }
}
