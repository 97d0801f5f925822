// Renders the subset of Markdown that models usually write. HTML stays text, and no resource is ever loaded.

/** @import { Leaf } from "./dom.js" */
import { h, patch } from "./dom.js";
import { icon } from "./icons.js";
import { copyText } from "./views.js";

/** @typedef {{ kind: "code" | "heading" | "list" | "quote" | "table" | "rule" | "prose", lines: string[] }} Block */

const COPIED_MS = 2500;
const FENCE = /^\s{0,8}(`{3,}|~{3,})([^`]*)$/;
const ITEM = /^( {0,12})(?:[-*+]|(\d{1,9})[.)]) +(.*)/s;
// Every repetition is bounded, so that no input can make matching slow.
const INLINE =
  /`([^`\n]{1,500})`|\*\*(\S.{0,500}?)\*\*|(?<![\w*])\*([^\s*][^*\n]{0,200})(?<!\s)\*(?![\w*])|\[([^[\]\n]{1,200})\]\((https?:\/\/[^\s)]{1,2000})\)/g;

/**
 * Rebuilds only the blocks that have changed, so it is cheap enough to call for each delta.
 * @param {HTMLElement} parent
 * @param {string} text
 */
export function drawMarkdown(parent, text) {
  patch(
    parent,
    blocksOf(text).map((block, index) => ({ key: `${index}`, state: block, build: () => build(block) })),
  );
  return parent;
}

/** @param {string} text */
function blocksOf(text) {
  /** @type {Block[]} */
  const blocks = [];
  let fence = "";
  let isOpen = false;
  for (const line of text.split(/\r?\n/)) {
    const last = blocks[blocks.length - 1];
    const marks = FENCE.exec(line);
    if (fence) {
      if (marks?.[1].startsWith(fence) && !marks[2].trim()) fence = "";
      else last.lines.push(line);
    } else if (marks) {
      [fence, isOpen] = [marks[1], false];
      blocks.push({ kind: "code", lines: [marks[2].trim()] });
    } else if (!line.trim()) {
      isOpen = false;
    } else {
      const kind = kindOf(line);
      if (isOpen && last.kind === kind) last.lines.push(line);
      else blocks.push({ kind, lines: [line] });
      isOpen = kind !== "heading" && kind !== "rule";
    }
  }
  return blocks;
}

/** @param {string} line */
function kindOf(line) {
  if (/^#{1,6} /.test(line)) return "heading";
  if (/^(-{3,}|\*{3,})$/.test(line)) return "rule";
  if (ITEM.test(line)) return "list";
  if (line.startsWith(">")) return "quote";
  return line.startsWith("|") ? "table" : "prose";
}

/** @param {Block} block */
function build({ kind, lines }) {
  if (kind === "code") return snippet(lines[0] || "code", lines.slice(1).join("\n"));
  if (kind === "heading") return h("h3", null, inline(lines[0].replace(/^#+ /, "")));
  if (kind === "rule") return h("hr");
  if (kind === "quote") return h("blockquote", null, inline(lines.map((line) => line.replace(/^> ?/, "")).join("\n")));
  if (kind === "list") return h("ul", null, lines.map(item));
  if (kind === "table" && /^[|:\- ]+$/.test(lines[1] ?? "")) {
    const rows = [row(lines[0], "th"), ...lines.slice(2).map((line) => row(line, "td"))];
    return h("div.table", null, h("table", null, rows));
  }
  return h("p", null, inline(lines.join("\n")));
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
  const header = h("header", null, h("span.grow", null, language), outcome, copy);
  return h("figure.snippet", null, header, h("pre", { tabindex: 0 }, h("code", null, code)));
}

/** @param {string} line */
function item(line) {
  const [, indent, value, text] = ITEM.exec(line) ?? [];
  const style = { marginLeft: `${indent.length * 0.6}em`, listStyleType: value ? "decimal" : "disc" };
  return h("li", { value, style }, inline(text));
}

/**
 * @param {string} line
 * @param {"th" | "td"} tag
 */
function row(line, tag) {
  const cells = line
    .trim()
    .replace(/^\||\|$/g, "")
    .split("|");
  return h(
    "tr",
    null,
    cells.map((cell) => h(tag, null, inline(cell.trim()))),
  );
}

/**
 * @param {string} text
 * @returns {Leaf[]}
 */
function inline(text) {
  const pieces = [];
  let at = 0;
  for (const { 0: whole, 1: code, 2: strong, 3: emphasis, 4: label, 5: href, index } of text.matchAll(INLINE)) {
    pieces.push(text.slice(at, index));
    at = index + whole.length;
    if (code) pieces.push(h("code", null, code));
    else if (strong) pieces.push(h("strong", null, inline(strong)));
    else if (emphasis) pieces.push(h("em", null, emphasis));
    else pieces.push(h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label));
  }
  return [...pieces, text.slice(at)];
}
