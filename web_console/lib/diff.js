// Shows how two texts differ, line by line.

import { h } from "./dom.js";
import { count } from "./format.js";
import { clipped } from "./views.js";

/** @typedef {{ kind: "same" | "del" | "ins", lines: string[] }} Stretch */

const CONTEXT_LINES = 2;
const MAX_TABLE_CELLS = 4_000_000;

/**
 * @param {string} before
 * @param {string} after
 */
export function diffView(before, after) {
  const [earlier, later] = [before, after].map((text) => (text ? text.split("\n") : []));
  return h("div.diff", null, stretches(earlier, later).flatMap(stretchView));
}

/** @param {Stretch} stretch */
function stretchView({ kind, lines }) {
  /** @type {(shown: string[]) => HTMLElement} */
  const block = (shown) => h(kind === "same" ? "div" : kind, null, clipped(`${shown.join("\n")}\n`));
  const folded = lines.slice(CONTEXT_LINES, -CONTEXT_LINES);
  if (kind !== "same" || folded.length < 2) return [block(lines)];
  const onclick = () => unfold.replaceWith(block(folded));
  /** @type {HTMLElement} */
  const unfold = h("button.link", { type: "button", onclick }, `Show ${count(folded.length, "unchanged line")}`);
  return [block(lines.slice(0, CONTEXT_LINES)), unfold, block(lines.slice(-CONTEXT_LINES))];
}

/**
 * @param {string[]} before
 * @param {string[]} after
 */
function stretches(before, after) {
  const shorter = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shorter && before[head] === after[head]) head++;
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  /** @type {Stretch[]} */
  const found = [];
  /** @type {(kind: Stretch["kind"], line: string) => void} */
  const add = (kind, line) => {
    if (found.at(-1)?.kind !== kind) found.push({ kind, lines: [] });
    found.at(-1)?.lines.push(line);
  };
  for (const line of before.slice(0, head)) add("same", line);
  align(before.slice(head, before.length - tail), after.slice(head, after.length - tail), add);
  for (const line of before.slice(before.length - tail)) add("same", line);
  return found;
}

/**
 * Keeps a longest common subsequence. Texts that are too long for its table count as wholly replaced.
 * @param {string[]} before
 * @param {string[]} after
 * @param {(kind: Stretch["kind"], line: string) => void} add
 */
function align(before, after, add) {
  let [i, j] = [0, 0];
  if (before.length * after.length <= MAX_TABLE_CELLS) {
    const common = Array.from({ length: before.length + 1 }, () => new Uint16Array(after.length + 1));
    for (let row = before.length - 1; row >= 0; row--) {
      const [here, below] = [common[row], common[row + 1]];
      for (let at = after.length - 1; at >= 0; at--) {
        here[at] = before[row] === after[at] ? below[at + 1] + 1 : Math.max(below[at], here[at + 1]);
      }
    }
    while (i < before.length && j < after.length) {
      if (before[i] === after[j]) {
        add("same", before[i++]);
        j++;
      } else if (common[i + 1][j] >= common[i][j + 1]) add("del", before[i++]);
      else add("ins", after[j++]);
    }
  }
  for (const line of before.slice(i)) add("del", line);
  for (const line of after.slice(j)) add("ins", line);
}
