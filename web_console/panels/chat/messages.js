// How the chat draws stored messages, and what lies between them: dates, versions and the ends of runs.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Part } from "../../lib/dom.js" */
/** @import { Ending, Step } from "../../state/session/chat-events.js" */
/** @import { Draft } from "../../state/session/live.js" */
/** @import { Watch } from "../../state/session/watch.js" */
import { h } from "../../lib/dom.js";
import { count, dateTime, duration, plainText, tokens } from "../../lib/format.js";
import { openDialog, field } from "../../lib/forms.js";
import { drawMarkdown } from "../../lib/markdown/render.js";
import { badge, button, clipped, copyButton, editButton, collapsible } from "../../lib/widgets.js";
import { ChatEvents } from "../../state/session/chat-events.js";
import { Versions } from "../../state/session/versions.js";
import { attachmentView, payloadOf } from "./attachments.js";
import { CallViews, unfinishedCall } from "./call-views.js";
import { openForkDialog } from "../heading.js";
import { openStep } from "../past-step.js";
import { endingNote } from "./run-notes.js";
import { sourcesView } from "./sources.js";
import { restorePart, switcherPart } from "./version-switcher.js";

const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "full" });
const MAX_MARKDOWN_LENGTH = 100_000;

export class MessageViews {
  /** @type {Set<string>} */
  #opened = new Set();
  #events = new ChatEvents([]);
  #versions = new Versions([], []);
  /** @type {Map<number, Ending[]>} By the index of the message that they follow. */
  #endings = new Map();
  #indexed = "";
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

  /** @param {Ending} [shownBelow] The failure that the chat shows as an alert. */
  parts(shownBelow) {
    const { history, live, redactions, state } = this.#watch;
    this.#index();
    const calls = new CallViews(this.#watch, this.#events, this.#opened);
    /** @type {Part[]} */
    const parts = [];
    /** @type {protocol.Message[]} */
    const hidden = [];
    let lastDay = "";
    /** @param {...Part} added */
    const add = (...added) => {
      if (hidden.length) parts.push(this.#hidden(hidden.splice(0)));
      parts.push(...added);
    };
    for (const [index, message] of history.messages.entries()) {
      const [choices, day] = [this.#versions.choicesAt(index), new Date(message.created_at).toDateString()];
      if (!message.hidden) {
        if (day !== lastDay) add(dayPart(message));
        if (choices) add(switcherPart(this.#watch, index, choices));
        add(...this.#warningParts(message), ...this.#messageParts(message, calls));
        lastDay = day;
      } else if (!this.#versions.isInOtherVersion(index)) hidden.push(message);
      for (const ending of this.#endings.get(index) ?? []) {
        if (ending.seq !== shownBelow?.seq) add({ key: `ending ${ending.seq}`, build: () => endingNote(ending) });
      }
    }
    add();
    const { unanswered } = this.#versions;
    if (unanswered !== undefined && !state?.active_run) add(restorePart(this.#watch, unanswered));
    for (const draft of live.finishedDrafts) {
      if (history.messages.some(({ message_id }) => message_id === draft.messageId)) continue;
      add({ key: `${draft.seq}`, build: () => this.#finishedDraft(draft) });
    }
    return parts.map((part) => ({ ...part, state: [part.state, redactions] }));
  }

  /** Reads the events again, but not for each delta. */
  #index() {
    const { history, log, redactions } = this.#watch;
    const flags = history.messages.map(({ hidden, excluded }) => (excluded ? 2 : Number(hidden))).join("");
    const version = `${redactions} ${log.nonDeltas.length} ${history.earlier} ${flags}`;
    if (this.#indexed === version) return;
    this.#indexed = version;
    this.#events = new ChatEvents(log.nonDeltas);
    this.#versions = new Versions(history.messages, log.nonDeltas);
    this.#endings.clear();
    for (const ending of this.#events.endings) {
      const own = history.messages.findLastIndex(({ run_id }) => run_id === ending.run_id);
      if (own >= 0 && history.messages[own].hidden) continue;
      // A retry that ends early has no message of its own.
      const time = Date.parse(ending.timestamp);
      const index = own >= 0 ? own : history.messages.findLastIndex((each) => Date.parse(each.created_at) < time);
      this.#endings.set(index, [...(this.#endings.get(index) ?? []), ending]);
    }
  }

  /**
   * @param {protocol.Message} message
   * @returns {Part[]}
   */
  #warningParts({ message_id }) {
    return (this.#events.steps.get(message_id)?.warnings ?? []).map((text, index) => ({
      key: `warning ${message_id} ${index}`,
      build: () => h("div.callout.warn", { role: "note" }, text),
    }));
  }

  /** @param {Draft} draft */
  #finishedDraft({ text, thinking, inputs }) {
    const thought = thinking && collapsible("Thinking", () => clipped(thinking), { className: "thinking" });
    const calls = [...inputs.values()].map(unfinishedCall);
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
   * @param {CallViews} calls
   * @returns {Part[]}
   */
  #messageParts(message, calls) {
    const { message_id: key, metadata, content } = message;
    if (metadata.output_rejected) return [this.#folded(message, "An answer that did not fit output_schema")];
    if (metadata.output_repair) return [this.#folded(message, "The request to correct it")];
    // Results are drawn in the cards of their calls.
    if (message.kind === "tool_result") return [];
    const states = content.map((block) => block.type === "tool_use" && calls.drawnState(block));
    const build = () => (message.role === "user" ? this.#user(message) : this.#assistant(message, calls));
    return [{ key, state: [states, this.#events.steps.has(key)], build }];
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
        timeOf(message),
        copyButton(() => message.text),
        editButton("Edit", "edit", () => this.#edit(message)),
      ),
    );
  }

  /**
   * @param {protocol.Message} message
   * @param {CallViews} calls
   */
  #assistant(message, calls) {
    const { message_id, content, metadata } = message;
    const step = this.#events.steps.get(message_id);
    const blocks = content.map((block, index) => {
      // Some providers give the reason for a refusal as the reply's text.
      if (block.type === "text") return block.text.trim() !== step?.refusal && prose(block.text);
      if (block.type === "tool_use") return calls.view(block);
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
    const inspect = (/** @type {Step} */ { runId, step }) => openStep(this.#watch, runId, step);
    const footer = h(
      "div.row.tight.wrap",
      null,
      metadata.interrupted && badge("stopped"),
      step?.stop_reason === "max_tokens" && badge("cut at the output limit"),
      step && h("small.text", null, stepFacts(step)),
      h(
        "div.actions",
        null,
        message.text && copyButton(() => message.text),
        step && button("Inspect step", () => inspect(step), { icon: "inspect", iconOnly: true }),
        editButton("Regenerate", "again", () => (this.#moveFocus(), again())),
        editButton("Fork from here", "fork", () => openForkDialog(this.#watch, message_id)),
        timeOf(message),
      ),
    );
    return h("article.message.assistant", { "aria-label": "Assistant" }, blocks, sourcesView(message), refusal, footer);
  }

  /** @param {protocol.Message} message */
  #edit({ message_id, text, content }) {
    const dialog = openDialog("Edit message", {
      text: "The model answers again from here. The earlier version stays, and you can switch back to it.",
      fields: field("Text", "message", { rows: 6, value: text }),
      submit: "Send again",
      done: this.#moveFocus,
      act: ({ message }) => {
        const payload = { message, ...payloadOf(content), from_message_id: message_id, wait: false };
        return this.#watch.session.call("session.send", payload);
      },
    });
    this.#watch.closeOnErasure(dialog, message_id);
  }
}

/** @param {string} text */
function prose(text) {
  return text.length > MAX_MARKDOWN_LENGTH ? clipped(text) : drawMarkdown(h("div.prose"), text);
}

/** @param {Step} step */
function stepFacts({ model, attemptMs, duration_ms, retries, usage }) {
  const time = retries
    ? `${duration(attemptMs)} (attempt ${retries + 1}, ${duration(duration_ms)} in all)`
    : duration(duration_ms);
  return `${model} · ${time} · ${tokens(usage)}`;
}

/** @param {protocol.Message} message */
function timeOf({ created_at }) {
  return h("time", { datetime: created_at }, dateTime(created_at));
}

/**
 * @param {protocol.Message} message The first message of its day.
 * @returns {Part}
 */
function dayPart({ message_id, created_at }) {
  return { key: `day ${message_id}`, build: () => h("div.day", null, DAY.format(new Date(created_at))) };
}
