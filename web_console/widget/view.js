// The chat's layout. It is redrawn from the conversation at most once per animation frame.

/** @import { Conversation, Notice } from "./conversation.js" */
/** @import { Part } from "./reply.js" */
import { h, show } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { Composer } from "./composer.js";
import { MessageList } from "./messages.js";
import { requestView, summaryOf } from "./requests.js";

const NEAR_END_PX = 32;

export class ChatView {
  #heading = h("h2.clip");
  #greeting = h("p.greeting", { hidden: true });
  #messages = new MessageList();
  #footer = h("div");
  #column = h("div.column", null, this.#greeting, this.#messages.element, this.#footer);
  // A screen reader would read each delta of a live log. `#announcer` reads a reply once it is whole.
  #log = h(
    "div.scroller",
    { role: "log", "aria-label": "Conversation", "aria-live": "off", tabindex: 0 },
    this.#column,
  );
  #announcer = h("p.announcer", { role: "status" });
  #offline = h("p.offline", { hidden: true }, "Reconnecting…");
  #isAtEnd = true;
  #isDrawDue = false;
  #hasStreamed = false;
  #conversation;
  #composer;

  /** @param {Conversation} conversation */
  constructor(conversation) {
    this.#conversation = conversation;
    this.#composer = new Composer(conversation, () => this.#scrollToEnd());
    const children = [this.#heading, this.#log, this.#offline, this.#composer.element, this.#announcer];
    this.element = h("section.chat", null, children);
    this.#keepEndInView();
    this.#acceptDroppedFiles();
    for (const type of ["keydown", "keypress", "keyup"]) this.element.addEventListener(type, hideTypingFromPage);
    conversation.onchange = () => {
      if (!this.#isDrawDue) requestAnimationFrame(() => this.#draw());
      this.#isDrawDue = true;
      this.#hasStreamed ||= conversation.status === "streaming";
    };
  }

  /**
   * @param {string} heading
   * @param {string} greeting
   */
  label(heading, greeting) {
    [this.#heading.textContent, this.#heading.hidden] = [heading, !heading];
    this.element.ariaLabel = heading || "Chat";
    this.#greeting.textContent = greeting;
  }

  /** @param {FocusOptions} [options] */
  focus(options) {
    this.#composer.focus(options);
  }

  #draw() {
    this.#isDrawDue = false;
    const { status, messages, notice, isOffline, requests } = this.#conversation;
    const [request] = requests;
    const isWorking = status !== "ready" && status !== "failed";
    this.#greeting.hidden = status !== "ready" || messages.length > 0 || Boolean(notice);
    this.#offline.hidden = !isOffline;
    this.#messages.draw(this.#conversation);
    show(this.#footer, [request?.toolCallId, request?.state, notice?.text, isWorking], () => {
      if (request) return this.#requestView(request);
      return notice ? this.#noticeView(notice) : isWorking && h("div.caret");
    });
    this.#composer.draw();
    const announcement = this.#announcement();
    if (this.#announcer.textContent !== announcement) this.#announcer.textContent = announcement;
  }

  /** @param {Part} call */
  #requestView(call) {
    return requestView(call, (answer, control) => {
      void this.#composer.run(control, async () => {
        await this.#conversation.answer(call, answer);
        if (control.matches(":focus-within")) this.#composer.keepFocus();
        this.#scrollToEnd();
      });
    });
  }

  /** @param {Notice} notice */
  #noticeView({ text, isError, retry }) {
    const onclick = () => {
      this.#composer.keepFocus();
      if (retry) void this.#composer.run(button, retry);
    };
    /** @type {HTMLElement} */
    const button = h("button", { type: "button", onclick }, icon("again"), "Try again");
    return h(isError ? "div.callout.bad" : "div.row.muted", null, h("span.grow", null, text), retry && button);
  }

  #announcement() {
    const { status, messages, notice, isOffline, requests } = this.#conversation;
    if (isOffline) return "Reconnecting.";
    if (notice) return notice.text;
    if (status === "streaming") return "The agent is answering.";
    const last = messages.at(-1);
    const parts = this.#hasStreamed && last?.role === "assistant" ? last.parts : [];
    const lastStep = parts.slice(parts.findLastIndex(({ type }) => type === "step-start") + 1);
    const texts = lastStep.filter(({ type }) => type === "text").map(({ text }) => text);
    return [...texts, ...requests.slice(0, 1).map(summaryOf)].join(" ");
  }

  /** Follows a growing reply, unless the user has scrolled up. */
  #keepEndInView() {
    const log = this.#log;
    let lastTop = 0;
    log.onscroll = () => {
      // The reply may grow between a scroll to the end and its event, so only a move upwards leaves the end.
      if (log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END_PX) this.#isAtEnd = true;
      else if (log.scrollTop < lastTop) this.#isAtEnd = false;
      lastTop = log.scrollTop;
    };
    // A section that the user opens must not scroll out of view.
    log.onclick = ({ target }) => {
      const opens = target instanceof Element && target.closest("details:not([open]) > summary");
      if (opens && this.#conversation.status === "ready") this.#isAtEnd = false;
    };
    const observer = new ResizeObserver(() => this.#isAtEnd && this.#scrollToEnd());
    observer.observe(log);
    observer.observe(this.#column);
  }

  #scrollToEnd() {
    this.#isAtEnd = true;
    this.#log.scrollTop = this.#log.scrollHeight;
  }

  #acceptDroppedFiles() {
    this.element.ondragover = (event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    };
    this.element.ondrop = (event) => {
      if (!event.dataTransfer?.files.length) return;
      event.preventDefault();
      void this.#composer.attach(event.dataTransfer.files);
    };
  }
}

/**
 * The page cannot see that a text box in a shadow root has focus, so its one-key shortcuts would fire.
 * @param {Event} event
 */
function hideTypingFromPage(event) {
  const { key, ctrlKey, metaKey, target } = /** @type {KeyboardEvent} */ (event);
  if (target instanceof HTMLTextAreaElement && key.length === 1 && !ctrlKey && !metaKey) event.stopPropagation();
}
