// The session's events, and the connection's frames: two long lists with one set of controls.

/** @import { Child } from "../lib/dom.js" */
/** @import { Panel } from "../lib/panel.js" */
/** @import { LoggedEvent } from "../state/session/event-log.js" */
/** @import { Frame } from "../state/frame-log.js" */
import { parseJson, stringifyJson } from "../../sdk/js/index.js";
import { fill, h } from "../lib/dom.js";
import { count, exactTime, excerpt, number } from "../lib/format.js";
import { field, form } from "../lib/forms.js";
import { throttled } from "../lib/throttle.js";
import { SessionPanel } from "../lib/session-panel.js";
import { VirtualList } from "../lib/virtual-list.js";
import { button, checkbox, copyButton, jsonOrText, searchBox } from "../lib/widgets.js";
import { kernelUrl, token } from "../state/credentials.js";
import { frameLog } from "../state/frame-log.js";
import { reportUnlessOffline } from "../state/store.js";

/**
 * @template Item
 * @typedef {object} Source
 * @property {string} noun
 * @property {() => Item[]} items
 * @property {(item: Item) => string} text
 * @property {(item: Item) => string} line The item as one line of JSON.
 * @property {(item: Item) => string} searched
 * @property {(item: Item) => Child} cells
 */

/** @template {{ seq: number }} Item */
class LogView {
  note = "";
  #words = [""];
  /** @type {Item[] | undefined} */
  #frozen;
  /** @type {Item[]} */
  #shown = [];
  /** @type {WeakMap<Item, string>} */
  #searched = new WeakMap();
  /** @type {{ all: Item[], first: Item, length: number, words: string[] } | undefined} */
  #filtered;
  #total = h("small.grow.right.clip");
  #detail = h("aside.detail", { hidden: true, "aria-label": "Details" });
  #source;
  #list;

  /**
   * @param {Source<Item>} source
   * @param {Child} controls
   */
  constructor(source, controls) {
    this.#source = source;
    this.#list = new VirtualList(`${source.noun}s`, source.cells, (item) => this.#open(item));
    const filter = searchBox(`Filter ${source.noun}s`, (query) => {
      this.#words = query.toLowerCase().split(/\s+/);
      this.draw();
    });
    const pause = button("Pause", () => {
      this.#frozen = this.#frozen ? undefined : [...source.items()];
      pause.ariaPressed = `${Boolean(this.#frozen)}`;
      this.draw();
    });
    pause.ariaPressed = "false";
    const copy = copyButton(() => this.#shown.map(source.line).join("\n"), "Copy all");
    this.elements = [
      h("div.toolbar", null, filter, controls, this.#total, pause, copy),
      h("div.log", null, this.#list.element, this.#detail),
    ];
  }

  /** Shows the source's current items, even while paused. */
  reset() {
    this.#frozen &&= [...this.#source.items()];
    this.draw();
  }

  draw() {
    const all = this.#frozen ?? this.#source.items();
    this.#shown = this.#words.some(Boolean) ? this.#filter(all) : all;
    const part = this.#shown === all ? "" : `${number(this.#shown.length)} of `;
    this.#total.textContent = `${part}${count(all.length, this.#source.noun)}${this.#frozen ? ", paused" : this.note}`;
    this.#list.show(this.#shown);
  }

  /**
   * If items were only appended since the last call, checks only the new items.
   * @param {Item[]} all
   */
  #filter(all) {
    const last = this.#filtered;
    const hasOnlyGrown = last?.all === all && last.first === all[0] && last.words === this.#words;
    const found = all.slice(hasOnlyGrown ? last.length : 0).filter((item) => this.#matches(item));
    this.#filtered = { all, first: all[0], length: all.length, words: this.#words };
    return hasOnlyGrown ? this.#shown.concat(found) : found;
  }

  /** @param {Item} item */
  #matches(item) {
    let text = this.#searched.get(item);
    if (text === undefined) this.#searched.set(item, (text = this.#source.searched(item).toLowerCase()));
    return this.#words.every((word) => text.includes(word));
  }

  /** @param {Item} item */
  #open(item) {
    const text = this.#source.text(item);
    const close = button("Close details", () => (this.#detail.hidden = true), { icon: "close", iconOnly: true });
    const title = h("h2.label.grow", null, `${this.#source.noun} ${item.seq}`);
    fill(
      this.#detail,
      h(
        "div.row.tight",
        null,
        title,
        copyButton(() => text),
        close,
      ),
      jsonOrText(text),
    );
    this.#detail.hidden = false;
  }
}

/** @param {string} name */
function nameCell(name) {
  const category = /failed|failure|overflow/.test(name) ? "failed" : name.split(".")[0];
  return h("span.name.clip", { "data-category": category }, name);
}

export class Events extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["events"];
  /** @type {Panel["sources"]} */
  sources = ["session"];
  #showsDeltas = true;
  #view = new LogView(
    /** @type {Source<LoggedEvent>} */ ({
      noun: "event",
      items: () => (this.#showsDeltas ? this.watch.log.events : this.watch.log.nonDeltas),
      text: (event) => stringifyJson(event),
      line: (event) => stringifyJson(event),
      searched: ({ type, run_id, payload }) => `${type} ${run_id} ${stringifyJson(payload)}`,
      cells: (event) => [
        h("span.seq", null, event.seq),
        h("span.muted", null, exactTime(event.timestamp)),
        nameCell(event.type),
        h(
          "span.clip",
          null,
          excerpt(stringifyJson(event.type === "model.delta" ? event.payload.delta : event.payload)),
        ),
      ],
    }),
    checkbox("Deltas", (checked) => ((this.#showsDeltas = checked), this.#view.reset()), true),
  );

  build() {
    this.append(...this.#view.elements);
  }

  load = throttled(async () => {
    while (this.isConnected && this.watch.log.canLoadMore) await this.watch.log.loadEarlier();
  }, reportUnlessOffline);

  draw() {
    const { floor, canLoadMore } = this.watch.log;
    this.#view.note = canLoadMore ? ", loading earlier ones…" : floor ? ", the newest" : "";
    this.#view.draw();
  }
}

export class Frames extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["frames"];
  /** @type {LogView<Frame>} */
  #view = new LogView(
    /** @type {Source<Frame>} */ ({
      noun: "frame",
      items: () => frameLog.frames,
      text: (frame) => frame.text,
      line: (frame) => jsonLine(frame.text),
      searched: (frame) => frame.text,
      cells: ({ direction, time, name, text }) => [
        h("span.seq", { "data-direction": direction }, direction === "sent" ? "→ out" : "← in"),
        h("span.muted", null, exactTime(time)),
        nameCell(name),
        h("span.clip", null, excerpt(payloadIn(text))),
      ],
    }),
    [
      checkbox("The console's own reads", (checked) => (frameLog.keepsReads = checked), frameLog.keepsReads),
      button("Clear", () => (frameLog.clear(), this.#view.reset())),
    ],
  );

  build() {
    const value = stringifyJson({
      command: "session.info",
      request_id: "1",
      session_id: this.session.id,
      payload: {},
    });
    const hint = "Sent exactly as typed, on a connection of its own. Ctrl+Enter sends.";
    const raw = form({
      fields: field("Raw command", "frame", { rows: 2, value, class: "mono", required: true, hint }),
      submit: "Send frame",
      writes: false,
      act: ({ frame }) => frameLog.sendRaw(frame, kernelUrl, token),
    });
    this.append(...this.#view.elements, raw);
  }

  draw() {
    this.#view.draw();
  }
}

/**
 * Returns a frame's payload for the preview. A long frame is not parsed, because only its start is shown.
 * @param {string} frame
 */
function payloadIn(frame) {
  if (frame.length > 1000) return frame.slice(0, 1000).replace(/^.*?"payload":\s*/s, "");
  try {
    return stringifyJson(parseJson(frame).payload) ?? frame;
  } catch {
    return frame;
  }
}

/**
 * A frame that is not JSON, because it was typed so or was cut short, becomes the `text` of an object.
 * @param {string} text
 */
function jsonLine(text) {
  try {
    JSON.parse(text);
  } catch {
    return stringifyJson({ text });
  }
  // Valid JSON has line breaks only between its tokens.
  return text.replace(/[\r\n]+/g, " ");
}

customElements.define("ak-events", Events);
customElements.define("ak-frames", Frames);
