// How the chat draws stored messages and tool calls.

/** @import { protocol } from "../../sdk/js/index.js" */
/** @import { Part } from "../lib/dom.js" */
/** @import { Draft } from "../state/live.js" */
/** @import { Watch } from "../state/watch.js" */
import { stringifyJson } from "../../sdk/js/index.js";
import { h } from "../lib/dom.js";
import { count, duration, excerpt, plainText, tokens } from "../lib/format.js";
import { openDialog, field } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { drawMarkdown } from "../lib/markdown.js";
import { badge, button, clipped, copyButton, editButton, collapsible, json, jsonOrText } from "../lib/widgets.js";
import { navigate } from "../state/route.js";
import { store } from "../state/store.js";
import { decisionButtons } from "./approvals.js";
import { attachmentView, payloadOf } from "./attachments.js";
import { openForkDialog } from "./heading.js";
import { sourcesView } from "./sources.js";

const MAX_MARKDOWN_LENGTH = 100_000;

export class MessageViews {
  /** @type {Set<string>} */
  #opened = new Set();
  /** @type {Map<string, protocol.ToolResultBlock>} */
  #results = new Map();
  /** @type {Map<string, protocol.ModelStep>} */
  #steps = new Map();
  /** @type {Map<string, string[]>} The warnings about each reply's request, by the reply's id. */
  #warnings = new Map();
  #stepsRead = "";
  #watch;
  #moveFocus;

  /**
   * @param {Watch} watch
   * @param {() => void} moveFocus Moves keyboard focus away from a message that is about to be removed.
   */
  constructor(watch, moveFocus) {
    this.#watch = watch;
    this.#moveFocus = moveFocus;
  }

  parts() {
    const { history, live, redactions } = this.#watch;
    this.#index();
    /** @type {Part[]} */
    const parts = [];
    /** @type {protocol.Message[]} */
    let hidden = [];
    for (const [index, message] of history.messages.entries()) {
      if (!message.hidden) parts.push(...this.#warningParts(message));
      if (message.hidden) hidden.push(message);
      else if (message.metadata.output_rejected)
        parts.push(this.#folded(message, "An answer that did not fit output_schema"));
      else if (message.metadata.output_repair) parts.push(this.#folded(message, "The request to correct it"));
      // Results are drawn in the cards of their calls.
      else if (message.kind !== "tool_result") parts.push(this.#part(message));
      if (hidden.length && !history.messages[index + 1]?.hidden) {
        parts.push(this.#hidden(hidden));
        hidden = [];
      }
    }
    for (const draft of live.finishedDrafts) {
      if (history.messages.some(({ message_id }) => message_id === draft.messageId)) continue;
      parts.push({ key: `${draft.seq}`, build: () => this.#finishedDraft(draft) });
    }
    return parts.map((part) => ({ ...part, state: [part.state, redactions] }));
  }

  /** @param {{ name: string, text: string }} input */
  writing({ name, text }) {
    return h("div.call", null, h("div.row", null, callLine(name, text.slice(-200)), badge("writing")));
  }

  #index() {
    const { history, log, redactions } = this.#watch;
    this.#results.clear();
    for (const { content } of history.messages) {
      for (const block of content) if (block.type === "tool_result") this.#results.set(block.tool_use_id, block);
    }
    const version = `${redactions} ${log.nonDeltas.length}`;
    if (this.#stepsRead === version) return;
    this.#stepsRead = version;
    this.#steps.clear();
    this.#warnings.clear();
    /** @type {string[]} */
    const pending = [];
    for (const event of log.nonDeltas) {
      if (event.type === "run.warning") pending.push(event.payload.message);
      if (event.type !== "model.step") continue;
      this.#steps.set(event.payload.message_id, event.payload);
      if (pending.length) this.#warnings.set(event.payload.message_id, pending.splice(0));
    }
  }

  /**
   * @param {protocol.Message} message
   * @returns {Part[]}
   */
  #warningParts({ message_id }) {
    return (this.#warnings.get(message_id) ?? []).map((text, index) => ({
      key: `warning ${message_id} ${index}`,
      build: () => h("div.callout.warn", { role: "note" }, text),
    }));
  }

  /** @param {Draft} draft */
  #finishedDraft({ text, thinking, inputs }) {
    const thought = thinking && collapsible("Thinking", () => clipped(thinking), { className: "thinking" });
    const calls = [...inputs.values()].map((input) => this.writing(input));
    return h("article.message.assistant", null, thought, text && prose(text), calls);
  }

  /**
   * @param {protocol.Message[]} messages
   * @returns {Part}
   */
  #hidden(messages) {
    const key = `hidden ${messages[0].message_id}`;
    const line = (/** @type {protocol.Message} */ each) =>
      h("div", null, h("b", null, each.role), clipped(plainText(each)));
    const summary = `${count(messages.length, "message")} that the model no longer sees`;
    const options = { className: "hidden-run", key, opened: this.#opened };
    return { key, state: messages.length, build: () => collapsible(summary, () => messages.map(line), options) };
  }

  /**
   * A message that the model sees, but that is collapsed for the user.
   * @param {protocol.Message} message
   * @param {string} summary
   * @returns {Part}
   */
  #folded({ message_id: key, text }, summary) {
    return {
      key,
      build: () => collapsible(summary, () => clipped(text), { className: "hidden-run", key, opened: this.#opened }),
    };
  }

  /**
   * @param {protocol.Message} message
   * @returns {Part}
   */
  #part(message) {
    const calls = message.content.map((block) => block.type === "tool_use" && this.#stateOf(block.id).shown);
    const build = () => (message.role === "user" ? this.#user(message) : this.#assistant(message));
    return { key: message.message_id, state: [calls, this.#steps.has(message.message_id)], build };
  }

  /** @param {string} callId */
  #stateOf(callId) {
    const [stored, live] = [this.#results.get(callId), this.#watch.live.calls.get(callId)];
    const outcome = stored ? { result: stored.content, is_error: stored.is_error } : live?.outcome;
    const approval = store.inbox.find((each) => each.call_id === callId);
    const status = approval ? "needs approval" : !outcome ? "waiting" : outcome.is_error ? "error" : "done";
    const progress = live?.progress === undefined ? "" : excerpt(stringifyJson(live.progress));
    return { outcome, approval, status, progress, images: stored?.images, shown: [status, progress, Boolean(stored)] };
  }

  /** @param {protocol.Message} message */
  #user(message) {
    const media = message.content.map(attachmentView).filter(Boolean);
    return h(
      "article.message.user",
      { "aria-label": "User" },
      media.length > 0 && h("div.attachments", null, media),
      message.text && h("div.bubble", null, clipped(message.text)),
      h(
        "div.actions",
        null,
        copyButton(() => message.text),
        editButton("Edit", "edit", () => this.#edit(message)),
      ),
    );
  }

  /** @param {protocol.Message} message */
  #assistant(message) {
    const { message_id, content, metadata } = message;
    const step = this.#steps.get(message_id);
    const blocks = content.map((block, index) => {
      // Some providers give the reason for a refusal as the reply's text.
      if (block.type === "text") return block.text.trim() !== step?.refusal && prose(block.text);
      if (block.type === "tool_use") return this.#call(block);
      if (block.type !== "thinking") return attachmentView(block);
      const options = { className: "thinking", key: `${message_id} ${index}`, opened: this.#opened };
      return collapsible("Thinking", () => clipped(block.thinking), options);
    });
    const refusal =
      step?.refusal &&
      h(
        "div.callout.bad",
        { role: "note" },
        h("div.grow", null, h("strong", null, "The model refused"), h("p", null, step.refusal)),
      );
    const again = () => this.#watch.session.call("session.retry", { from_message_id: message_id, wait: false });
    const footer = h(
      "div.row.tight",
      null,
      metadata.interrupted && badge("stopped"),
      step?.stop_reason === "max_tokens" && badge("cut by max_tokens"),
      step && h("small.clip", null, `${step.model} · ${duration(step.duration_ms)} · ${tokens(step.usage)}`),
      h(
        "div.actions",
        null,
        message.text && copyButton(() => message.text),
        editButton("Regenerate", "again", () => (this.#moveFocus(), again())),
        editButton("Fork from here", "fork", () => openForkDialog(this.#watch, message_id)),
      ),
    );
    return h("article.message.assistant", { "aria-label": "Assistant" }, blocks, sourcesView(message), refusal, footer);
  }

  /** @param {protocol.ToolUseBlock} call */
  #call({ id, name, input }) {
    const { outcome, approval, status, progress, images } = this.#stateOf(id);
    const body = () => [
      h("h3.label", null, "Input"),
      json(input),
      outcome && h("h3.label", null, outcome.is_error ? "Error" : "Result"),
      outcome && jsonOrText(outcome.result),
      images && h("div.attachments", null, images.map(attachmentView)),
      status === "waiting" && button("Answer by hand", () => navigate({ tab: "tools" }), { className: "link" }),
    ];
    const brief = Object.keys(input).length ? excerpt(stringifyJson(input)) : "";
    const summary = [...callLine(name, brief), badge(status)];
    const preview = progress || (outcome && excerpt(outcome.result));
    const decision = approval && [
      h("span.grow", null, "This call waits for a decision."),
      ...decisionButtons(approval),
    ];
    return h(
      "div.call",
      null,
      collapsible(summary, body, { key: id, opened: this.#opened }),
      // Show the whole input, so that the user does not approve a call from a truncated preview.
      approval && brief.length > 60 && h("div.folded", null, json(input)),
      decision ? h("div.row.decision", null, decision) : preview && h("div.preview.clip.mono", null, preview),
    );
  }

  /** @param {protocol.Message} message */
  #edit({ message_id, text, content }) {
    openDialog("Edit message", {
      text: "The model answers again from here. What followed stays in history, hidden from it.",
      fields: field("Text", "message", { rows: 6, value: text }),
      submit: "Send again",
      done: this.#moveFocus,
      act: ({ message }) => {
        const payload = { message, ...payloadOf(content), from_message_id: message_id, wait: false };
        return this.#watch.session.call("session.send", payload);
      },
    });
  }
}

/** @param {string} text */
function prose(text) {
  return text.length > MAX_MARKDOWN_LENGTH ? clipped(text) : drawMarkdown(h("div.prose"), text);
}

/**
 * @param {string} name
 * @param {string} input
 */
function callLine(name, input) {
  return [icon("tool"), h("strong.mono.clip", null, name), h("span.mono.muted.clip.grow", null, input)];
}
