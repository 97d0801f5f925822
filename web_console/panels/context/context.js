// The full history beside what the model sees, with controls to edit the context.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Panel } from "../../lib/panel.js" */
import { h, patch, show } from "../../lib/dom.js";
import { inPlainWords } from "../../lib/error-wording.js";
import { count, dateTime, excerpt, plainText, number } from "../../lib/format.js";
import { throttled } from "../../lib/throttle.js";
import { SessionPanel } from "../../lib/session-panel.js";
import { button, card, clipped, editButton, collapsible, pager, searchBox } from "../../lib/widgets.js";
import { reportUnlessOffline } from "../../state/store.js";
import {
  openSeedDialog,
  openThresholdsDialog,
  openCompactDialog,
  openResetDialog,
  openTrimDialog,
} from "./context-edits.js";
import { nextRequest } from "./context-request.js";

const PAGE = 50;
const MAX_IN_VIEW = 100;
const ESTIMATE = "A raw estimate. The totals above are corrected by the provider's count, so rows may not add up.";
const PARTS = /** @type {const} */ ({ system_prompt: "Prompt", tools: "Tools", seeds: "Seeds", messages: "Messages" });

export class Context extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["session"];
  /** @type {Panel["sources"]} */
  sources = ["session", "tenant"];
  /** @type {{ view: protocol.Preview, page: protocol.MessagePage, prompt: string, tools: string[] } | undefined} */
  #data;
  #query = { query: "", page: 0 };
  #showsRequest = false;
  #requestProblem = "";
  /** @type {unknown[]} What `#data` was loaded for. */
  #loadedFor = [];
  /** @type {Set<string>} */
  #opened = new Set();
  #paused = h("div");
  #window = h("div");
  #history = h("div.entries");
  #pager = h("div");
  #switch = h("div");
  #view = h("div.entries");

  build() {
    const search = searchBox("Search history", (query) => this.#setQuery({ query, page: 0 }));
    const history = card("History", [search, this.#pager], this.#history);
    const view = card("Next model call", this.#switch, this.#view);
    history.ariaLabel = "History";
    view.ariaLabel = "View";
    this.append(this.#paused, this.#window, h("div.beside", null, history, view));
  }

  /** @param {{ query?: string, page: number }} change */
  #setQuery(change) {
    this.#query = { ...this.#query, ...change };
    void this.load();
  }

  load = throttled(async () => {
    const { session } = this;
    const [{ system_prompt }, { tools }] = await Promise.all([session.systemPromptGet(), session.toolList()]);
    // No event reports a change to the tenant's prompt or shared tools, so each poll of the tenant checks them. The
    // request is always reloaded, because it also has the tools' schemas.
    const described = tools.map(({ name, description }) => `${name} ${description}`).join();
    const inputs = [this.watch.state, this.#query, system_prompt, described];
    if (!this.#showsRequest && inputs.every((input, index) => input === this.#loadedFor[index])) return;
    const preview = (/** @type {boolean} */ request) => session.contextPreview({ omit_media: true, request });
    const [view, page] = await Promise.all([
      preview(this.#showsRequest).catch((error) => ((this.#requestProblem = inPlainWords(error)), preview(false))),
      session.messages({ ...this.#query, order: "desc", limit: PAGE, omit_media: true }),
    ]);
    this.#data = { view, page, prompt: system_prompt, tools: tools.map(({ name }) => name) };
    this.#loadedFor = inputs;
    this.draw();
  }, reportUnlessOffline);

  draw() {
    const isPaused = this.watch.state?.active_run?.phase === "paused";
    show(this.#paused, isPaused, () => {
      const resume = button("Resume", () => this.session.runResume(), { className: "primary", writes: true });
      return (
        isPaused &&
        h("div.callout.warn", null, h("span.grow", null, "The run is paused. Make room, then resume it."), resume)
      );
    });
    if (!this.#data) return;
    const { view, page } = this.#data;
    const canRedo = this.watch.undo.canRedo(view.active_context.version);
    show(this.#window, [canRedo, view.stats, view.tokens, view.settings, view.active_context], () =>
      this.#windowCard(view),
    );
    show(this.#pager, [page.page, page.pages], () => pager(page, (page) => this.#setQuery({ page })));
    const none = this.#query.query ? "No message matches." : "No messages yet.";
    const { scrollTop, scrollHeight, clientHeight } = this.#history;
    const wasAtEnd = scrollHeight - scrollTop - clientHeight < 2;
    patch(this.#history, [
      ...page.messages.toReversed().map((message) => this.#historyEntry(message, view)),
      !page.messages.length && { key: "", state: none, build: () => h("p.muted", null, none) },
    ]);
    if (wasAtEnd) this.#history.scrollTop = this.#history.scrollHeight;
    show(this.#switch, this.#showsRequest, () => {
      const choices = ["View", "Request"].map((label) => {
        const choice = button(label, () => this.#showRequest(label === "Request"));
        choice.ariaPressed = `${this.#showsRequest === (label === "Request")}`;
        return choice;
      });
      return h("div.segments", null, choices);
    });
    patch(this.#view, this.#showsRequest ? [this.#request(view)] : this.#viewEntries(this.#data));
  }

  /** @param {boolean} wanted */
  #showRequest(wanted) {
    [this.#showsRequest, this.#requestProblem] = [wanted, ""];
    this.draw();
    void this.load();
  }

  /** @param {protocol.Preview} view */
  #windowCard(view) {
    const { session, undo } = this.watch;
    const { stats, tokens, settings, active_context } = view;
    const whole = Math.max(stats.window_tokens, stats.estimated_tokens);
    const parts = /** @type {(keyof typeof PARTS)[]} */ (Object.keys(PARTS));
    const filled = parts.map((part) => {
      return tokens[part] > 0 && h("i", { "data-kind": part, style: { width: `${(100 * tokens[part]) / whole}%` } });
    });
    /** @type {(percent: number, className: string, text: string) => HTMLElement} */
    const mark = (percent, className, text) => {
      const style = { left: `${(percent * stats.window_tokens) / whole}%` };
      return h("span", { class: `mark ${className}`, style }, h("small", null, text));
    };
    const marks = settings.thresholds.map((percent) => mark(percent, "threshold", `${percent}%`));
    if (settings.pause_at) marks.push(mark(settings.pause_at, "pause", `pause at ${settings.pause_at}%`));
    const keys = parts.map((part) =>
      h("span", null, h("i", { "data-kind": part }), PARTS[part], h("b", null, number(tokens[part]))),
    );
    const { mode } = active_context.rules.trim;
    const rules = `${number(view.counts.active_messages)} of ${count(view.counts.all_messages, "message")} in view`;
    const writes = true;
    const { version } = active_context;
    return card(
      `${number(stats.estimated_tokens)} of ${number(stats.window_tokens)} tokens (${stats.usage_percent}%)`,
      [
        button("Undo", () => undo.undo(version), { writes, disabled: !undo.canUndo(version) }),
        button("Redo", () => undo.redo(version), { writes, disabled: !undo.canRedo(version) }),
        button("Trim", () => openTrimDialog(session, active_context.rules.trim), { writes }),
        button("Add seed", () => openSeedDialog(session), { writes }),
        button("Compact", () => openCompactDialog(session), { writes }),
        button("Thresholds", () => openThresholdsDialog(this.watch, settings), { writes }),
        button("Reset", () => openResetDialog(session), { writes }),
      ],
      h("div.window", null, h("div.parts", null, filled), marks),
      h("div.legend", null, keys, h("small.grow.right", null, mode === "none" ? rules : `${rules} · trim: ${mode}`)),
    );
  }

  /**
   * @param {protocol.Message} message
   * @param {protocol.Preview} view
   */
  #historyEntry(message, view) {
    const { session } = this;
    const { message_id, hidden } = message;
    const range = { start_message_id: message_id };
    const isMuted = view.active_context.rules.results_only_ranges.some(([, last]) => last === message_id);
    const include = async () => {
      await session.contextInclude(range);
      if (
        !(await session.contextPreview({ omit_media: true })).messages.some((each) => each.message_id === message_id)
      ) {
        throw new Error("The trim or the compaction hides this message; change the trim, or reset.");
      }
    };
    const mute = () => session[isMuted ? "contextInclude" : "contextExclude"]({ ...range, results_only: true });
    const trim = () => session.contextTrimSet({ mode: "include_after", message_id });
    const small = { className: "small", writes: true };
    const more = () =>
      h(
        "div.row.wrap",
        null,
        button("Trim through here", trim, small),
        button("Compact through here", () => openCompactDialog(session, message_id), small),
        message.kind === "tool_result" && button(isMuted ? "Restore output" : "Leave out the output", mute, small),
      );
    const build = () => {
      const toggle = button(
        hidden ? "Include" : "Exclude",
        hidden ? include : () => session.contextExclude(range),
        small,
      );
      const role = roleOf(message) + (hidden ? " · hidden" : isMuted ? " · output left out" : "");
      const aside = h("div.row", null, h("small", null, dateTime(message.created_at)), toggle);
      const entry = this.#entry(`history ${message_id}`, role, plainText(message), aside, hidden ? undefined : more);
      entry.toggleAttribute("data-hidden", hidden);
      return entry;
    };
    return { key: message_id, state: [hidden, isMuted], build };
  }

  /** @param {{ view: protocol.Preview, prompt: string, tools: string[] }} known */
  #viewEntries({ view, prompt, tools }) {
    /** @type {(key: string, role: string, text: string, aside?: () => HTMLElement) => import("../../lib/dom.js").Part} */
    const part = (key, role, text, aside) => ({
      key,
      state: excerpt(text, 10_000),
      build: () => this.#entry(`view ${key}`, role, text, aside?.()),
    });
    const seeds = (/** @type {string} */ position) =>
      view.seeds
        .filter((seed) => seed.position === position)
        .map(({ seed_id, kind, content, enabled }) => {
          const remove = () => editButton("Delete seed", "trash", () => this.session.contextSeedDelete({ seed_id }));
          return part(seed_id, `seed · ${kind}${enabled ? "" : " · off"}`, content, remove);
        });
    const shown = view.messages.slice(-MAX_IN_VIEW);
    const skipped = view.counts.active_messages - shown.length;
    const gap = `${count(skipped, "more message")} in view. The request has them all.`;
    const isEmpty = !(prompt || tools.length || view.seeds.length || shown.length);
    return [
      isEmpty && { key: "none", build: () => h("p.muted", null, "The model would see nothing yet.") },
      prompt !== "" && part("prompt", "system prompt", prompt),
      tools.length > 0 && part("tools", "tools", tools.join(", ")),
      ...seeds("start"),
      skipped > 0 && { key: "gap", state: gap, build: () => h("p.muted", null, gap) },
      ...shown.map((message) => {
        const size = () => h("small", { title: ESTIMATE }, `about ${count(message.token_estimate, "token")}`);
        return part(message.message_id, roleOf(message), plainText(message), size);
      }),
      ...seeds("end"),
    ];
  }

  /** @param {protocol.Preview} view */
  #request({ request, messages }) {
    const build = () =>
      request ? nextRequest(request, messages) : h("p.muted", null, this.#requestProblem || "Loading…");
    return { key: "request", state: [request ?? this.#requestProblem, messages.length], build };
  }

  /**
   * @param {string} key
   * @param {string} role
   * @param {string} text
   * @param {HTMLElement} [aside]
   * @param {() => HTMLElement} [more] Shown with the whole text.
   */
  #entry(key, role, text, aside, more) {
    const label = h("span.role.grow.clip", { "data-role": role.split(" ")[0] }, role);
    const summary = h("span.snip", null, excerpt(text, 300));
    const body = collapsible(summary, () => [clipped(text), more?.()], { key, opened: this.#opened });
    return h("div.entry", null, h("div.row.tight", null, label, aside), body);
  }
}

/** @param {protocol.Message} message */
function roleOf({ kind, role }) {
  return kind === "tool_result" ? "tool result" : role;
}

customElements.define("ak-context", Context);
