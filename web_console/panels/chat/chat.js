// The conversation: stored messages, then streaming output, then anything that needs the user's attention.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Part } from "../../lib/dom.js" */
/** @import { Panel } from "../../lib/panel.js" */
import { h, patch, show } from "../../lib/dom.js";
import { drawMarkdown } from "../../lib/markdown/render.js";
import { SessionPanel } from "../../lib/session-panel.js";
import { button, empty, collapsible } from "../../lib/widgets.js";
import { runDemo } from "../../state/console-tools.js";
import { navigate } from "../../state/route.js";
import { reportUnlessOffline } from "../../state/store.js";
import { unfinishedCall } from "./call-views.js";
import { Composer } from "./composer.js";
import { MessageViews } from "./messages.js";
import { callStatus, failureAlert, retryNote } from "./run-notes.js";
import { unreadParts } from "./unread.js";

const NEAR_END_PX = 60;
const TICK_MS = 500;

export class Chat extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["history", "session", "live", "tenant", "events"];
  /** @type {Panel["sources"]} */
  sources = ["history"];
  #views = new MessageViews(this.watch, () => this.#composer.focus());
  #composer = new Composer(this.watch);
  #earlier = h("div.centre");
  #stored = h("div.stack");
  #thought = h("div.text");
  #thinking = collapsible("Thinking…", () => this.#thought, { className: "thinking" });
  #answer = h("div.prose");
  #inputs = h("div.stack");
  #status = h("small", { role: "timer" });
  #progress = h("div.row.progress", null, h("span.caret"), this.#status);
  #draft = h("article.message.assistant.draft", null, this.#thinking, this.#answer, this.#inputs, this.#progress);
  #after = h("div.stack");
  #column = h("div.column", null, this.#earlier, this.#stored, this.#draft, this.#after);
  #scroller = h("div.scroller", { role: "log", "aria-label": "Conversation", tabindex: 0 }, this.#column);
  #followsEnd = true;
  #scrollTop = 0;
  #ticker = 0;

  build() {
    this.append(this.#scroller, this.#composer);
    this.#scroller.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
      // Growing text also moves the end away, so stop following only when the user scrolls up.
      if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) this.#followsEnd = true;
      else if (scrollTop < this.#scrollTop) this.#followsEnd = false;
      this.#scrollTop = scrollTop;
    });
    this.#composer.addEventListener("submit", () => (this.#followsEnd = true));
    const sizes = new ResizeObserver(() => this.#keepPlace());
    for (const each of [this.#column, this.#scroller]) sizes.observe(each);
  }

  connectedCallback() {
    super.connectedCallback();
    this.#scroller.scrollTop = this.#scrollTop;
    this.#keepPlace();
    this.#ticker = setInterval(() => this.#drawStatus(), TICK_MS);
  }

  disconnectedCallback() {
    super.disconnectedCallback();
    clearInterval(this.#ticker);
  }

  /** Steps, failures and versions are known only from events, so the events must reach as far back as the messages. */
  load = () => {
    const { history, log } = this.watch;
    const since = history.messages[0]?.created_at;
    const isEnough = () => !since || Date.parse(log.events[0]?.timestamp) < Date.parse(since);
    log.loadEarlierUntil(isEnough).catch(reportUnlessOffline);
  };

  #drawStatus() {
    const text = this.#draft.hidden ? "" : callStatus(this.watch.live, this.watch.model);
    if (this.#status.textContent !== text) this.#status.textContent = text;
  }

  #keepPlace() {
    if (this.#followsEnd) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  draw() {
    const { history, live, state } = this.watch;
    if (this.#followsEnd) history.dropOldest();
    show(this.#earlier, history.earlier > 0, () => {
      return history.earlier > 0 && button("Show earlier messages", () => this.#showEarlier());
    });
    const isEmpty = state && !history.messages.length && !state.active_run;
    patch(this.#stored, [isEmpty && { key: "", build: () => this.#welcome() }, ...this.#views.parts(this.#failure())]);

    const { text, thinking, inputs } = live.draft;
    const isWriting = state?.active_run?.phase === "model" && !live.finishedDrafts.length;
    this.#draft.hidden = !state?.active_run || !(isWriting || text || thinking || inputs.size);
    this.#drawStatus();
    this.#thinking.hidden = !thinking;
    if (this.#thought.textContent !== thinking) this.#thought.textContent = thinking;
    drawMarkdown(this.#answer, text);
    patch(
      this.#inputs,
      [...inputs].map(([key, input]) => ({ key, state: input.text.length, build: () => unfinishedCall(input) })),
    );

    patch(this.#after, [this.#problem(), ...unreadParts(this.watch, () => this.#composer.focus())]);
  }

  async #showEarlier() {
    this.#followsEnd = false;
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    await this.watch.history.loadEarlier();
    this.draw();
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
  }

  /**
   * A button that disappears when clicked, so it first moves keyboard focus to the message box.
   * @type {typeof button}
   */
  #focusMovingButton = (label, action, options) =>
    button(label, () => (this.#composer.focus(), action()), { ...options, writes: true });

  #welcome() {
    return empty(
      "See exactly what your agent does",
      "Send a message, or watch a whole round trip: the demo registers a get_time tool, and the model calls it.",
      this.#focusMovingButton("Run the get_time demo", () => runDemo(this.session), {
        className: "primary",
        icon: "tool",
      }),
    );
  }

  /** The newest run's failure, unless the user has since gone back to an answer that leaves nothing to retry. */
  #failure() {
    const { live, history } = this.watch;
    const event = live.problemEvent;
    const last = history.messages.findLast(({ excluded }) => !excluded);
    if (event?.type !== "run.failed") return undefined;
    const isAnswered = last?.role === "assistant" && last.run_id !== event.run_id && !last.metadata.interrupted;
    return isAnswered ? undefined : event;
  }

  /** @returns {Part | undefined} */
  #problem() {
    const { live, state } = this.watch;
    const [event, failure] = [live.problemEvent, this.#failure()];
    if (state?.active_run?.phase === "paused") return { key: "paused", build: () => this.#paused() };
    if (event?.type === "run.retrying" && state?.active_run) {
      return { key: `${event.seq}`, build: () => retryNote(event.payload) };
    }
    return failure && { key: `${failure.seq}`, build: () => this.#failed(failure.payload) };
  }

  #paused() {
    return h(
      "div.callout.warn",
      null,
      h("span.grow", null, "The run is paused, so that you can make room in the context."),
      button("Open context", () => navigate({ tab: "context" })),
      this.#focusMovingButton("Resume", () => this.session.runResume()),
    );
  }

  /** @param {protocol.Failure} failure */
  #failed(failure) {
    return failureAlert(
      failure,
      failure.code.startsWith("provider_") && button("Open settings", () => navigate({ tab: "settings" })),
      failure.code === "context_overflow" && button("Open context", () => navigate({ tab: "context" })),
      this.#focusMovingButton("Retry", () => this.session.call("session.retry", { wait: false })),
    );
  }
}

customElements.define("ak-chat", Chat);
