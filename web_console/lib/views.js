// Views that the console and the chat widget share. They must not import the console's state, which the kernel does
// not serve to other origins.

/** @import { Child } from "./dom.js" */
import { fill, h } from "./dom.js";

const MAX_TEXT_LENGTH = 20_000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*"):?|-?\d[\d.e+-]*|true|false|null/g;

/** @type {Record<string, string>} */
const TONES = {
  running: "busy",
  thinking: "busy",
  waiting: "busy",
  paused: "warn",
  cancelling: "warn",
  "needs approval": "warn",
  completed: "good",
  done: "good",
  approved: "good",
  redeemed: "good",
  failed: "bad",
  error: "bad",
  denied: "bad",
};

/** @param {string} text */
export function badge(text) {
  return h("span.badge", { "data-tone": Object.hasOwn(TONES, text) && TONES[text] }, text);
}

/**
 * A collapsible section. The body is built when the section is first opened.
 * @param {Child} summary
 * @param {() => Child} body
 * @param {{ className?: string, key?: string, opened?: Set<string> }} [options] `opened` has the keys of open sections.
 */
export function collapsible(summary, body, { className, key = "", opened } = {}) {
  const content = h("div.folded");
  const update = () => {
    if (details.open && !content.firstChild) fill(content, body());
    opened?.[details.open ? "add" : "delete"](key);
  };
  const attributes = { class: className, open: opened?.has(key), ontoggle: update };
  const details = h("details", attributes, h("summary", null, summary), content);
  update();
  return details;
}

/**
 * Shows text of any length. Long text is truncated until the user asks for the rest.
 * @param {string} text
 * @param {(text: string) => Child} [draw]
 */
export function clipped(text, draw = (shown) => shown) {
  if (text.length <= MAX_TEXT_LENGTH) return h("div.text", null, draw(text));
  const label = `Show all ${text.length.toLocaleString("en")} characters`;
  const all = h("button.link", { type: "button", onclick: () => fill(element, text) }, label);
  const element = h("div.text", null, draw(text.slice(0, MAX_TEXT_LENGTH)), "… ", all);
  return element;
}

/** @param {string} text JSON text. */
export function highlighted(text) {
  return h("div.code", null, clipped(text, coloured));
}

/** @param {string} text */
function coloured(text) {
  const pieces = [];
  let at = 0;
  for (const { 0: token, 1: string, index } of text.matchAll(JSON_TOKEN)) {
    const kind = !string ? "literal" : token.endsWith(":") ? "key" : "string";
    pieces.push(text.slice(at, index), h("span", { class: `json-${kind}` }, token));
    at = index + token.length;
  }
  return [...pieces, text.slice(at)];
}

/** @param {string} text */
export async function copyText(text) {
  if (!navigator.clipboard) throw new Error("This browser copies only on HTTPS or localhost; select the text.");
  await navigator.clipboard.writeText(text);
}
