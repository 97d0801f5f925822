// Draws the messages: text, files, thinking, sources and tool calls.

/** @import { Conversation } from "./conversation.js" */
/** @import { Message, Part } from "./reply.js" */
import { h, patch } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { drawMarkdown } from "../lib/markdown/render.js";
import { badge, clipped, collapsible, highlighted } from "../lib/views.js";
import { fileView } from "./files.js";
import { questionOf } from "./page-tools.js";
import { toolNameOf, waitsForPage } from "./reply.js";

/** @type {Record<string, string>} */
const FINAL_STATUSES = { "output-available": "done", "output-error": "failed", "output-denied": "denied" };

export class MessageList {
  element = h("div.messages");
  /** @type {WeakSet<Message>} The replies that are drawn in their final form. */
  #finished = new WeakSet();
  /** @type {Set<string>} */
  #opened = new Set();

  /** @param {Conversation} conversation */
  draw({ messages, reply }) {
    const articles = messages.map((message, index) => ({
      key: `${index} ${message.id}`,
      state: message.role === "user" && message.parts.map((part) => part.text),
      build: () => (message.role === "user" ? userMessage(message) : h("article.message", { "aria-label": "Agent" })),
    }));
    patch(this.element, articles);
    for (const [index, message] of messages.entries()) {
      const article = this.element.children[index];
      if (message.role === "user" || (this.#finished.has(message) && article.firstChild)) continue;
      this.#drawReply(article, message, message === reply);
      if (message !== reply) this.#finished.add(message);
    }
  }

  /**
   * @param {Element} article
   * @param {Message} message
   * @param {boolean} isUnfinished
   */
  #drawReply(article, message, isUnfinished) {
    const parts = message.parts.filter((part) => part.text || part.toolCallId || part.url);
    const views = parts.map((part, index) => {
      const status = part.toolCallId && statusOf(part, isUnfinished);
      const build = () => (status ? this.#call(part, status) : partView(part));
      // The result that the kernel confirms may be another page's.
      const state = [part.toolCallId, part.state, part.providerExecuted, status, part.url];
      return { key: `${index} ${part.type}`, state, build };
    });
    patch(article, views);
    // Text grows inside its element, so that a selection or a click survives the next delta.
    for (const [index, { type, text = "" }] of parts.entries()) {
      const view = /** @type {HTMLElement} */ (article.children[index]);
      const thought = type === "reasoning" && view.lastElementChild;
      if (type === "text") drawMarkdown(view, text);
      else if (thought && thought.textContent !== text) thought.textContent = text;
    }
  }

  /**
   * @param {Part} call
   * @param {string} status
   */
  #call(call, status) {
    const question = questionOf(call);
    if (question) {
      const answer = textOf(call.output ?? "Answered");
      const outcome = status === "done" && h(call.output ? "div.bubble" : "small", { dir: "auto" }, answer);
      return h("div.question", null, drawMarkdown(h("div.prose", { dir: "auto" }), question.text), outcome);
    }
    const line = [icon("tool"), h("strong.mono.clip.grow", null, toolNameOf(call)), badge(status)];
    const sections = Object.entries({ Input: inputOf(call), Result: call.output, Error: call.errorText });
    const shown = sections.filter(([, value]) => value !== undefined && value !== null);
    if (!shown.length) return h("div.call", null, h("div.row", null, line));
    const body = () => shown.flatMap(([label, value]) => [h("div.label", null, label), valueView(value)]);
    return h("div.call", null, collapsible(line, body, { key: call.toolCallId, opened: this.#opened }));
  }
}

/** @param {Message} message */
function userMessage({ parts }) {
  const files = parts.filter((part) => part.type === "file").map(fileView);
  const bubbles = parts.map(({ text }) => text && h("div.bubble", { dir: "auto" }, clipped(text)));
  return h("article.message.user", { "aria-label": "You" }, h("div.attachments", null, files), bubbles);
}

/** @param {Part} part */
function partView(part) {
  const { type, url = "", title } = part;
  if (type === "reasoning") return h("details.thinking", null, h("summary", null, "Thinking"), h("div.folded.text"));
  if (type === "file") return h("div.attachments", null, fileView(part));
  if (type !== "source-url") return h("div.prose", { dir: "auto" });
  const link = { href: /^https?:\/\//.test(url) && url, title: url, target: "_blank", rel: "noopener noreferrer" };
  return h("small.clip", null, "Source: ", h("a", link, title || url));
}

/**
 * @param {Part} call
 * @param {boolean} isUnfinished Whether the call's reply is.
 */
function statusOf(call, isUnfinished) {
  const final = FINAL_STATUSES[call.state ?? ""];
  if (final || !isUnfinished) return final ?? "stopped";
  if (call.state === "approval-requested") return "needs approval";
  if (call.approval?.approved === false) return "denied";
  return waitsForPage(call) ? "waiting" : "running";
}

/**
 * Returns nothing if the input is empty, as it is when the token may not see it.
 * @param {Part} call
 */
export function inputOf({ input }) {
  return Object.keys(input ?? {}).length ? input : undefined;
}

/** @param {unknown} value */
export function valueView(value) {
  return typeof value === "string" ? h("div.code", null, clipped(value)) : highlighted(textOf(value));
}

/** @param {unknown} value */
function textOf(value) {
  return typeof value === "string" ? value : JSON.stringify(value, null, 2);
}
