// <agentkernel-chat>, a chat that any website can embed. See docs/widget.md.

/** @import { GetToken } from "./widget/api.js" */
/** @import { Tools } from "./widget/page-tools.js" */
import { h } from "./lib/dom.js";
import { Api } from "./widget/api.js";
import { Conversation } from "./widget/conversation.js";
import { PageTools } from "./widget/page-tools.js";
import { ChatView } from "./widget/view.js";

const STYLES = [
  "styles/base.css",
  "styles/controls.css",
  "styles/chat.css",
  "styles/markdown.css",
  "widget/widget.css",
];
const SETUP_WARNING_MS = 5000;

export class AgentKernelChat extends HTMLElement {
  static observedAttributes = ["session", "kernel", "heading", "greeting"];

  /** @type {GetToken | undefined} */
  #getToken;
  /** @type {Tools} */
  #tools = {};
  /** @type {Conversation | undefined} */
  #conversation;
  /** @type {ChatView | undefined} */
  #view;
  #frame = h("div.frame", { hidden: true });
  #isRestartDue = false;

  constructor() {
    super();
    const links = STYLES.map((path) => h("link", { rel: "stylesheet", href: new URL(path, import.meta.url).href }));
    const settled = links.map((link) => new Promise((resolve) => (link.onload = link.onerror = resolve)));
    void Promise.all(settled).then(() => (this.#frame.hidden = false));
    this.attachShadow({ mode: "open" }).append(...links, this.#frame);
    // A property that the page set before this script ran hides the accessor of the same name.
    for (const name of ["getToken", "tools"]) {
      if (!Object.hasOwn(this, name)) continue;
      const value = Reflect.get(this, name);
      Reflect.deleteProperty(this, name);
      Reflect.set(this, name, value);
    }
  }

  get getToken() {
    return this.#getToken;
  }

  /** A framework may set a new function on each render, so replacing one does not restart the chat. */
  set getToken(getToken) {
    if (getToken && typeof getToken !== "function") {
      throw new TypeError("getToken must be a function that returns a token, such as async () => token.");
    }
    if (!getToken !== !this.#getToken) this.#restartSoon();
    this.#getToken = getToken;
  }

  get tools() {
    return this.#tools;
  }

  set tools(tools) {
    for (const [name, tool] of Object.entries(tools ?? {})) {
      if (typeof tool?.run !== "function") throw new TypeError(`tools.${name} needs a run(input) function.`);
    }
    this.#tools = tools ?? {};
    this.#conversation?.runPageTool();
  }

  connectedCallback() {
    this.#restartSoon();
    setTimeout(() => {
      if (!this.isConnected || this.#conversation) return;
      console.warn("<agentkernel-chat> waits for its session attribute and its getToken property; set both.");
    }, SETUP_WARNING_MS);
  }

  disconnectedCallback() {
    this.#restartSoon();
  }

  /** @type {(name: string, before: string | null, after: string | null) => void} */
  attributeChangedCallback(name, before, after) {
    if (name === "heading" || name === "greeting") this.#label();
    else if (before !== after) this.#restartSoon();
  }

  /** @param {FocusOptions} [options] */
  focus(options) {
    this.#view?.focus(options);
  }

  /** Waits for the page's other changes, so that a new session is not opened with the last user's token. */
  #restartSoon() {
    if (this.#isRestartDue) return;
    this.#isRestartDue = true;
    queueMicrotask(() => {
      this.#isRestartDue = false;
      this.#restart();
    });
  }

  #restart() {
    this.#conversation?.close();
    this.#conversation = this.#view = undefined;
    this.#frame.replaceChildren();
    const session = this.getAttribute("session");
    if (!this.isConnected || !session || !this.#getToken) return;
    const kernel = this.getAttribute("kernel") || new URL("..", import.meta.url).href;
    const api = new Api(kernel, session, () => this.#getToken?.());
    this.#conversation = new Conversation(api, new PageTools(() => this.#tools));
    this.#view = new ChatView(this.#conversation);
    this.#label();
    this.#frame.append(this.#view.element);
    this.#conversation.sync();
  }

  #label() {
    this.#view?.label(this.getAttribute("heading") ?? "", this.getAttribute("greeting") ?? "How can I help?");
  }
}

if (!customElements.get("agentkernel-chat")) customElements.define("agentkernel-chat", AgentKernelChat);
