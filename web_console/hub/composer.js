// The message box: text with `@name`s, files, JSON data, and answers that are being forwarded.

/** @import { Entry } from "./api.js" */
import { fill, h } from "../lib/dom.js";
import { field, showField } from "../lib/forms.js";
import { button } from "../lib/widgets.js";
import { messageOf } from "../state/store.js";
import { call } from "./api.js";
import { Completion, parseMessage } from "./mentions.js";
import { base64Of } from "./parts.js";
import { hub, openConversation } from "./state.js";

const MAX_FILE_BYTES = 16 * 2 ** 20;

/** @typedef {{ text: string, data: string, attached: (File | Entry)[] }} Draft */

export class Composer {
  #text = h("textarea", { "aria-label": "Message", placeholder: "@name, then the task", rows: 1 });
  #completion = new Completion(this.#text);
  #dataField = field("Data (JSON)", "data", { rows: 3, class: "mono", placeholder: '{"order": 17}' });
  #data = /** @type {HTMLTextAreaElement} */ (this.#dataField.querySelector("textarea"));
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #chips = h("div.attachments");
  #recipients = h("small.grow.hub-recipients");
  #problem = h("p.problem", { role: "alert" });
  #dataButton = button("Data", () => this.#toggleData(), { className: "small" });
  #sendButton = button("Send", () => this.#send(), { className: "primary", icon: "send" });
  /** @type {Draft["attached"]} */
  #attached = [];
  /** @type {Map<string, Draft>} The unsent messages of the other conversations. */
  #drafts = new Map();
  #conversationId = hub.conversationId;
  element = h("ak-composer");

  constructor() {
    const attach = button("Attach files", () => this.#picker.click(), { icon: "attach", iconOnly: true });
    const controls = h("div.row", null, attach, this.#dataButton, this.#recipients, this.#sendButton);
    const box = h("div.box", null, this.#completion.element, this.#chips, this.#text, this.#dataField, controls);
    fill(this.element, h("div.column", null, this.#problem, box, this.#picker));
    this.#showData(false);
    this.#text.addEventListener("input", () => this.draw());
    this.#text.addEventListener("keydown", (event) => this.#onKeyDown(event));
    this.#text.addEventListener("paste", (event) => this.#takeFiles(event, event.clipboardData));
    this.element.addEventListener("dragover", (event) => event.preventDefault());
    this.element.addEventListener("drop", (event) => this.#takeFiles(event, event.dataTransfer));
    this.#picker.addEventListener("change", (event) => {
      this.#takeFiles(event, this.#picker);
      this.#picker.value = "";
    });
    addEventListener("mention", (event) => this.#mention(/** @type {CustomEvent} */ (event).detail));
  }

  draw() {
    if (this.#conversationId !== hub.conversationId) {
      this.#drafts.set(this.#conversationId, this.#draft());
      this.#conversationId = hub.conversationId;
      this.#restore(this.#drafts.get(this.#conversationId));
    }
    const waiting = [...hub.entries.values()].filter((entry) => entry.is_waiting).map((entry) => entry.agent_id);
    const names = this.#addressed().map(({ id, name }) => `@${name}${waiting.includes(id) ? " (as your answer)" : ""}`);
    this.#recipients.textContent = names.length ? `To ${names.join(", ")}` : "";
  }

  /**
   * The answer is attached, not quoted in the text, so that an `@name` in it cannot address an agent.
   * @param {Entry} entry
   */
  forward(entry) {
    this.#setAttached([...this.#attached.filter((each) => each instanceof File || each.id !== entry.id), entry]);
    this.#text.focus();
    if (this.#text.value) return;
    this.#text.value = "@";
    this.#text.dispatchEvent(new Event("input"));
  }

  /** @param {string} name */
  #mention(name) {
    this.#text.value = `@${name} ${this.#text.value}`;
    // On a phone, the sidebar covers the message box.
    /** @type {HTMLElement | null} */ (document.querySelector(".scrim"))?.click();
    this.#text.focus();
    this.draw();
  }

  /** The agents that the text names, else those of the last message, else the only agent. */
  #addressed() {
    const { agents, unknown } = parseMessage(this.#text.value);
    if (agents.length || unknown.length) return agents;
    const entries = [...hub.entries.values()];
    const last = entries.findLast((entry) => entry.answers === null);
    if (!last) return hub.agents.length === 1 && !hub.conversationId ? hub.agents : [];
    const answers = entries.filter((entry) => entry.answers === last.id);
    return answers.map((entry) => ({ id: entry.agent_id, name: entry.agent_name }));
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    if (event.isComposing) return;
    if (this.#completion.handle(event)) return event.preventDefault();
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    this.#sendButton.click();
  }

  /**
   * @param {Event} event
   * @param {{ files: FileList | null } | null} source
   */
  #takeFiles(event, source) {
    if (!source?.files?.length) return;
    event.preventDefault();
    this.#setAttached([...this.#attached, ...source.files]);
  }

  /** @param {Draft["attached"]} attached */
  #setAttached(attached) {
    this.#attached = attached;
    const chips = attached.map((item) => {
      const name = item instanceof File ? item.name : `Answer from @${item.agent_name}`;
      const remove = () => (this.#setAttached(attached.filter((each) => each !== item)), this.#text.focus());
      const close = button(`Remove ${name}`, remove, { icon: "close", iconOnly: true });
      return h("span.chip", null, h("span.clip", null, name), close);
    });
    fill(this.#chips, chips);
  }

  #toggleData() {
    this.#showData(Boolean(this.#dataField.hidden));
    this.#data.focus();
  }

  /** @param {boolean} isShown */
  #showData(isShown) {
    showField(this.#dataField, isShown);
    this.#dataButton.ariaPressed = `${isShown}`;
  }

  /** @returns {Draft} */
  #draft() {
    return { text: this.#text.value, data: this.#dataField.hidden ? "" : this.#data.value, attached: this.#attached };
  }

  /** @param {Draft} draft */
  #restore({ text, data, attached } = { text: "", data: "", attached: [] }) {
    [this.#text.value, this.#data.value, this.#problem.textContent] = [text, data, ""];
    this.#showData(Boolean(data));
    this.#setAttached(attached);
  }

  async #send() {
    const [draft, from] = [this.#draft(), this.#conversationId];
    try {
      const { conversation } = await call("POST", "messages", { body: await this.#request(draft) });
      this.#drafts.delete(from);
      if (from !== this.#conversationId) return;
      // The user may have begun the next message meanwhile.
      const typed = this.#text.value;
      this.#restore();
      openConversation(conversation);
      this.#text.value = typed.startsWith(draft.text) ? typed.slice(draft.text.length) : typed;
      this.draw();
    } catch (error) {
      this.#problem.textContent = messageOf(error);
    }
  }

  /** @param {Draft} draft */
  async #request({ text: typed, data, attached }) {
    const { unknown, text } = parseMessage(typed);
    const [conversation, to] = [this.#conversationId, this.#addressed().map(({ id }) => id)];
    if (unknown.length) throw new Error(`There is no agent @${unknown[0]}. Type @ to see the agents.`);
    if (!to.length) throw new Error("Name an agent: type @ to see them.");
    const files = attached.filter((each) => each instanceof File);
    if (files.reduce((sum, { size }) => sum + size, 0) > MAX_FILE_BYTES) {
      throw new Error("The files are over 16 MiB together. Remove some.");
    }
    const encoded = files.map(async (file) => ({ name: file.name, type: file.type, data: await base64Of(file) }));
    const forward = attached.flatMap((each) => (each instanceof File ? [] : each.id));
    return { conversation, to, text, data, forward, files: await Promise.all(encoded) };
  }
}
