// How the chat draws a tool call, with its result.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { ChatEvents } from "../../state/session/chat-events.js" */
/** @import { Watch } from "../../state/session/watch.js" */
import { stringifyJson } from "../../../sdk/js/index.js";
import { h } from "../../lib/dom.js";
import { excerpt, number } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { badge, button, collapsible, copyButton, json, jsonOrText } from "../../lib/widgets.js";
import { navigate } from "../../state/route.js";
import { store } from "../../state/store.js";
import { decisionButtons } from "../approvals.js";
import { attachmentView } from "./attachments.js";

export class CallViews {
  /** @type {Map<string, protocol.ToolResultBlock>} */
  #results = new Map();
  #live;
  #events;
  #opened;

  /**
   * @param {Watch} watch
   * @param {ChatEvents} events
   * @param {Set<string>} opened The ids of the calls whose cards are open.
   */
  constructor({ history, live }, events, opened) {
    this.#live = live;
    this.#events = events;
    this.#opened = opened;
    for (const { content } of history.messages) {
      for (const block of content) if (block.type === "tool_result") this.#results.set(block.tool_use_id, block);
    }
  }

  /**
   * Changes whenever the call must be drawn again.
   * @param {protocol.ToolUseBlock} call
   */
  drawnState(call) {
    const { status, progress, stored, approved } = this.#factsOf(call);
    return [status, progress, Boolean(stored), Boolean(approved)];
  }

  /** @param {protocol.ToolUseBlock} call */
  view(call) {
    const { outcome, approval, approved, status, progress, stored } = this.#factsOf(call);
    const [name, input] = approved ? [approved.tool_name, approved.input] : [call.name, call.input];
    const body = () => [
      label(approved ? "Approved input" : "Input", "Copy input", () => stringifyJson(input, 2)),
      json(input),
      approved && h("small.text", null, `The model wrote ${call.name}(${stringifyJson(call.input)}).`),
      outcome && label(outcome.is_error ? "Error" : "Result", "Copy result", () => outcome.result),
      stored?.shown && shortenedNote(stored.content, stored.shown),
      outcome && jsonOrText(outcome.result),
      stored?.images && h("div.attachments", null, stored.images.map(attachmentView)),
      status === "waiting" && button("Answer by hand", () => navigate({ tab: "tools" }), { className: "link" }),
    ];
    const brief = Object.keys(input).length ? excerpt(stringifyJson(input)) : "";
    const summary = [...callLine(name, brief), stored?.shown && badge("shortened"), badge(status)];
    const preview = progress || (outcome && excerpt(outcome.result));
    const decision = approval && [
      h("span.grow.text", null, "Run ", h("strong.mono", null, approval.tool_name), "?"),
      ...decisionButtons(approval),
    ];
    return h(
      "div.call",
      null,
      collapsible(summary, body, { key: call.id, opened: this.#opened }),
      // Show the whole input, so that the user does not approve a call from a truncated preview.
      approval && brief && h("div.folded", null, json(input)),
      decision ? h("div.row.decision", null, decision) : preview && h("div.preview.clip.mono", null, preview),
    );
  }

  /** @param {protocol.ToolUseBlock} call */
  #factsOf(call) {
    const [stored, live] = [this.#results.get(call.id), this.#live.calls.get(call.id)];
    const outcome = stored ? { result: stored.content, is_error: stored.is_error } : live?.outcome;
    const approval = store.inbox.find((each) => each.call_id === call.id);
    const status = approval ? "needs approval" : !outcome ? "waiting" : outcome.is_error ? "error" : "done";
    const progress = live?.progress === undefined ? "" : excerpt(stringifyJson(live.progress));
    return { stored, outcome, approval, status, progress, approved: this.#events.approvedInPlaceOf(call) };
  }
}

/**
 * A call whose input the model is still writing.
 * @param {{ name: string, text: string }} input
 */
export function unfinishedCall({ name, text }) {
  return h("div.call", null, h("div.row", null, callLine(name, text.slice(-200)), badge("writing")));
}

/**
 * @param {string} name
 * @param {string} input
 */
function callLine(name, input) {
  return [icon("tool"), h("strong.mono.clip", null, name), h("span.mono.muted.clip.grow", null, input)];
}

/**
 * @param {string} title
 * @param {string} copyLabel
 * @param {() => string} text
 */
function label(title, copyLabel, text) {
  return h("div.row.between", null, h("h3.label", null, title), copyButton(text, copyLabel));
}

/**
 * @param {string} result
 * @param {protocol.ShownPart} shown
 */
function shortenedNote(result, { start, end }) {
  const total = number([...result].length);
  const text = `The model got only the first ${number(start)} and the last ${number(end)} of these ${total} characters.`;
  return h("p.callout.warn", null, text);
}
