// The conversation: stored messages, then streaming output, then anything that needs the user's attention.

/** @import { protocol } from "../../sdk/js/index.js" */
/** @import { Part } from "../lib/dom.js" */
/** @import { Panel } from "../lib/panel.js" */
import { h, patch, show } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { drawMarkdown } from "../lib/markdown.js";
import { SessionPanel } from "../lib/session-panel.js";
import { button, empty, collapsible } from "../lib/widgets.js";
import { runDemo } from "../state/console-tools.js";
import { navigate } from "../state/route.js";
import { Composer } from "./composer.js";
import { MessageViews } from "./messages.js";

const NEAR_END_PX = 60;

export class Chat extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["history", "session", "live", "tenant"];
  #views = new MessageViews(this.watch, () => this.#composer.focus());
  #composer = new Composer(this.watch);
  #earlier = h("div.centre");
  #stored = h("div.stack");
  #thought = h("div.text");
  #thinking = collapsible("Thinking…", () => this.#thought, { className: "thinking" });
  #answer = h("div.prose");
  #inputs = h("div.stack");
  #draft = h("article.message.assistant.draft", null, this.#thinking, this.#answer, this.#inputs, h("span.caret"));
  #after = h("div.stack");
  #column = h("div.column", null, this.#earlier, this.#stored, this.#draft, this.#after);
  #scroller = h("div.scroller", { role: "log", "aria-label": "Conversation", tabindex: 0 }, this.#column);
  #followsEnd = true;
  #scrollTop = 0;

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
    patch(this.#stored, [isEmpty && { key: "", build: () => this.#welcome() }, ...this.#views.parts()]);

    const { text, thinking, inputs } = live.draft;
    const isWriting = state?.active_run?.phase === "model" && !live.finishedDrafts.length;
    this.#draft.hidden = !state?.active_run || !(isWriting || text || thinking || inputs.size);
    this.#thinking.hidden = !thinking;
    if (this.#thought.textContent !== thinking) this.#thought.textContent = thinking;
    drawMarkdown(this.#answer, text);
    patch(
      this.#inputs,
      [...inputs].map(([key, input]) => ({ key, state: input.text.length, build: () => this.#views.writing(input) })),
    );

    const steers = live.steers.map((text, index) => ({
      key: `steer ${index}`,
      state: text,
      build: () =>
        h("article.message.user.unread", null, h("div.bubble", null, text), h("small", null, "Not read yet")),
    }));
    patch(this.#after, [
      ...steers,
      ...(state?.queued_runs.map((run) => this.#queued(run)) ?? []),
      this.#problemEvent(),
    ]);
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

  /**
   * @param {protocol.QueuedRun} run
   * @returns {Part}
   */
  #queued({ run_id }) {
    const withdraw = () => this.#focusMovingButton("Withdraw", () => this.session.runCancel({ run_id }));
    return {
      key: run_id,
      build: () => h("div.callout", null, h("span.grow", null, "A message is queued."), withdraw()),
    };
  }

  /** @returns {Part | undefined} */
  #problemEvent() {
    const { live, state } = this.watch;
    const { problemEvent } = live;
    if (state?.active_run?.phase === "paused") return { key: "paused", build: () => this.#paused() };
    if (problemEvent?.type === "run.retrying" && state?.active_run) {
      const { error, delay_ms, next_attempt, max_attempts } = problemEvent.payload;
      const text = `${error} Trying again in ${duration(delay_ms)}: ${next_attempt} of ${count(max_attempts, "attempt")}.`;
      return { key: `${problemEvent.seq}`, build: () => h("div.callout.warn", null, text) };
    }
    if (problemEvent?.type === "run.failed")
      return { key: `${problemEvent.seq}`, build: () => this.#failed(problemEvent.payload) };
    return undefined;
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
  #failed({ error, code }) {
    return h(
      "div.callout.bad",
      { role: "alert" },
      h("div.grow", null, h("strong", null, `The run failed: ${code}`), h("p", null, error)),
      code.startsWith("provider_") && button("Open settings", () => navigate({ tab: "settings" })),
      this.#focusMovingButton("Retry", () => this.session.call("session.retry", { wait: false })),
    );
  }
}

customElements.define("ak-chat", Chat);
