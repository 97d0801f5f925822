// Draws Markdown. HTML stays text, only http and https addresses become links, and no resource is ever loaded.

/** @import { Leaf } from "../dom.js" */
/** @import { Block, Item, Table } from "./blocks.js" */
/** @import { Inline } from "./inline.js" */
import { colouredCode } from "./code-colours.js";
import { h, patch } from "../dom.js";
import { icon } from "../icons.js";
import { parseBlocks } from "./blocks.js";
import { parseInline } from "./inline.js";
import { copyText } from "../views.js";

const COPIED_MS = 2500;
const TASK = /^\[([ xX])\][ \t]+(?=\S)/;

/**
 * Rebuilds only the blocks that have changed, so it is cheap enough to call for each delta.
 * @param {HTMLElement} parent
 * @param {string} text
 */
export function drawMarkdown(parent, text) {
  patch(
    parent,
    parseBlocks(text).map((block, index) => ({ key: `${index}`, state: block, build: () => build(block) })),
  );
  return parent;
}

/**
 * @param {Block} block
 * @returns {HTMLElement}
 */
function build(block) {
  switch (block.type) {
    case "paragraph":
      return h("p", null, inline(block.lines.join("\n")));
    case "heading":
      // The page itself uses the first two levels.
      return h(`h${Math.min(block.level + 2, 6)}`, null, inline(block.text));
    case "code": {
      const code = block.lines.join("\n");
      return snippet(block.language, block.fence ? code : code.trimEnd());
    }
    case "quote":
      return h("blockquote", null, block.children.map(build));
    case "list": {
      const items = block.items.map(listItem);
      return h(block.start === undefined ? "ul" : "ol", { start: block.start }, items);
    }
    case "table":
      return table(block);
    case "rule":
      return h("hr");
  }
}

/** @param {Item} item */
function listItem({ children }) {
  const [first, ...rest] = children;
  const text = first?.type === "paragraph" ? first.lines.join("\n") : "";
  const task = TASK.exec(text);
  if (!task) return h("li", null, children.map(build));
  const box = h("input", { type: "checkbox", disabled: true, checked: task[1] !== " ", "aria-label": "Done" });
  return h("li.task", null, h("p", null, box, inline(text.slice(task[0].length))), rest.map(build));
}

/**
 * @param {string} language
 * @param {string} code
 */
function snippet(language, code) {
  const outcome = h("span", { role: "status" });
  async function onclick() {
    try {
      await copyText(code);
      outcome.textContent = "Copied.";
      setTimeout(() => (outcome.textContent = ""), COPIED_MS);
    } catch (error) {
      outcome.textContent = /** @type {Error} */ (error).message;
    }
  }
  const copy = h("button.icon", { type: "button", "aria-label": "Copy", title: "Copy", onclick }, icon("copy"));
  const header = h("header", null, h("span.grow", null, language || "code"), outcome, copy);
  return h("figure.snippet", null, header, h("pre", { tabindex: 0 }, h("code", null, colouredCode(code, language))));
}

/** @param {Table} table */
function table({ alignments, rows }) {
  const drawn = rows.map((cells, row) => {
    const drawnCells = alignments.map((textAlign, column) => {
      return h(row ? "td" : "th", { style: { textAlign } }, inline(cells[column] ?? "", true));
    });
    return h("tr", null, drawnCells);
  });
  return h("div.table", null, h("table", null, drawn));
}

/**
 * @param {string} text
 * @param {boolean} [isCell]
 */
function inline(text, isCell) {
  const lines = text.split("\n").map((line) => line.trim());
  return parseInline(lines.join("\n"), isCell).map(buildInline);
}

/**
 * @param {Inline} piece
 * @returns {Leaf}
 */
function buildInline(piece) {
  if (typeof piece === "string") return piece;
  const { tag, href, children } = piece;
  const link = href ? { href, title: href, target: "_blank", rel: "noopener noreferrer" } : null;
  return h(tag, link, children.map(buildInline));
}
