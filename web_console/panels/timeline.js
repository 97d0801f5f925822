// Each run as a waterfall: where its time and its tokens went.

/** @import { Panel } from "../lib/panel.js" */
/** @import { Span } from "../state/session/waterfall.js" */
import { h, patch } from "../lib/dom.js";
import { reworded } from "../lib/error-wording.js";
import { count, dateTime, duration, excerpt, tokens } from "../lib/format.js";
import { throttled } from "../lib/throttle.js";
import { SessionPanel } from "../lib/session-panel.js";
import { badge, button, empty, collapsible, json } from "../lib/widgets.js";
import { reportUnlessOffline } from "../state/store.js";
import { Waterfall, byRun } from "../state/session/waterfall.js";
import { openStep } from "./past-step.js";

const RUNS_PER_PAGE = 20;
const TICK_MS = 250;
const LEGEND = {
  model: "Model",
  first: "Before the first token",
  tool: "Tool",
  wait: "Waiting",
  retry: "Retry",
  failed: "Failed",
};

export class Timeline extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["activity", "session"];
  /** @type {Panel["sources"]} */
  sources = ["session"];
  #page = h("div.page");
  #wanted = RUNS_PER_PAGE;
  /** @type {Set<string>} */
  #opened = new Set();
  #ticker = 0;

  build() {
    this.append(this.#page);
  }

  connectedCallback() {
    super.connectedCallback();
    // Do not redraw while a mouse button is down, or the click would be lost.
    const tick = () => this.watch.state?.active_run && !this.matches(":active") && this.draw();
    this.#ticker = window.setInterval(tick, TICK_MS);
  }

  disconnectedCallback() {
    super.disconnectedCallback();
    clearInterval(this.#ticker);
  }

  load = throttled(async () => {
    const { log } = this.watch;
    while (this.isConnected && log.canLoadMore && byRun(log.nonDeltas).length < this.#wanted) {
      await log.loadEarlier();
      this.draw();
    }
  }, reportUnlessOffline);

  draw() {
    const { log, state } = this.watch;
    const all = byRun(log.nonDeltas);
    const runs = all.slice(-this.#wanted).reverse();
    const more = () => {
      this.#wanted += RUNS_PER_PAGE;
      this.draw();
      return this.load();
    };
    const keys = () =>
      Object.entries(LEGEND).map(([kind, text]) => h("span", null, h("i", { "data-kind": kind }), text));
    const none = () => empty("No runs yet", "Each run appears here as a waterfall of its model calls and tool calls.");
    patch(this.#page, [
      runs.length > 0 && { key: "legend", build: () => h("div.legend", null, keys()) },
      state && !runs.length && !log.canLoadMore && { key: "none", build: none },
      ...runs.map((events) => {
        const run = new Waterfall(events);
        const end = run.end ?? Math.max(Date.now(), Date.parse(events[events.length - 1].timestamp));
        // Stop redrawing a run while one of its spans is expanded, so that its text can be selected.
        const isExpanded = [...this.#opened].some((key) => key.startsWith(run.id));
        return { key: run.id, state: [events.length, isExpanded || end], build: () => this.#run(run, end) };
      }),
      (all.length > runs.length || log.canLoadMore) && {
        key: "more",
        build: () => h("div.centre", null, button("Show earlier runs", more)),
      },
    ]);
  }

  /**
   * @param {Waterfall} run
   * @param {number} end
   */
  #run(run, end) {
    const length = Math.max(end - run.start, 1);
    const facts = [dateTime(run.start), count(run.modelCalls, "model call"), tokens(run.usage)].join(" · ");
    const header = h(
      "header",
      null,
      h(
        "div.grow",
        null,
        h("h2.clip", null, excerpt(run.input) || "No new input"),
        h("small.clip", null, facts, h("span.run-id", null, ` · ${run.id}`)),
      ),
      badge(run.status),
      h("strong.duration", null, duration(length)),
    );
    const axis = h(
      "div.axis",
      { "aria-hidden": "true" },
      h(
        "div",
        null,
        [0, 0.5, 1].map((part) => h("small", null, duration(length * part))),
      ),
    );
    const rows = run.spans.map((span, index) => {
      const options = { className: "span", key: `${run.id} ${index}`, opened: this.#opened };
      const { step } = span;
      const details = () => [
        step && button("Inspect this step", () => openStep(this.watch, run.id, step)),
        json(span.details),
      ];
      return collapsible(spanCells(span, run.start, length, end), details, options);
    });
    return h(
      "section.card.run",
      null,
      header,
      h("div.spans", null, axis, rows),
      run.error && h("p.problem", null, reworded(run.error)),
    );
  }
}

/**
 * @param {Span} span
 * @param {number} origin
 * @param {number} length
 * @param {number} now
 */
function spanCells({ kind, label, start, end, firstTokenMs, usage, note, cause }, origin, length, now) {
  const lasted = Math.max(Math.min(end ?? now, now) - start, 0);
  const percent = (/** @type {number} */ part, /** @type {number} */ whole) =>
    `${Math.min((100 * part) / whole, 100)}%`;
  const first =
    firstTokenMs && lasted ? h("i", { "data-kind": "first", style: { width: percent(firstTokenMs, lasted) } }) : null;
  const style = { left: percent(start - origin, length), width: percent(lasted, length) };
  const title = firstTokenMs !== undefined && `First token after ${duration(firstTokenMs)}`;
  return [
    h("span.row", null, h("i.dot", { "data-kind": kind }), h("span.text", null, label)),
    h("span.bar-track", null, h("i", { "data-kind": kind, "data-open": end === undefined, style, title }, first)),
    h("span.duration", null, duration(lasted)),
    h("small.clip", { title: note }, usage ? tokens(usage) : excerpt(note ?? "")),
    cause && h("small.problem.cause", null, reworded(cause)),
  ];
}

customElements.define("ak-timeline", Timeline);
