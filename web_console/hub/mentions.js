// Finds the `@name`s in a message, and completes the name that is being typed.

/** @import { Agent } from "./api.js" */
import { fill, h } from "../lib/dom.js";
import { hub } from "./state.js";

const CODE = /```[^]*?(?:```|$)|`[^`\n]*`/g;
const MENTION = /(?<=^|[\s,(])@([\p{L}\p{N}_-]+)/gu;
// Names with spaces, commas or "and" between them. A colon ends the list, and "@name's" begins the text.
const LEADING = /^\s*@[\p{L}\p{N}_-]+(?:[\s,]+(?:and\s+)?@[\p{L}\p{N}_-]+(?![\p{L}\p{N}_'’-]))*[,:]?\s*/iu;
const BEING_TYPED = /(?<=^|[\s,(])@([\p{L}\p{N}_-]*)$/u;

/**
 * The names at the start are the whole address. They are not sent, and each must be an agent's. Only if there are none
 * do the agents that are named later get the message.
 * @param {string} typed
 */
export function parseMessage(typed) {
  /** @param {string} name */
  const find = (name) => hub.agents.find((agent) => agent.name.toLowerCase() === name.toLowerCase());
  /** @param {string} text */
  const namesIn = (text) => [...text.matchAll(MENTION)].map(([, name]) => name);
  const address = LEADING.exec(typed)?.[0] ?? "";
  return {
    agents: [...new Set(namesIn(address || typed.replace(CODE, " ")).flatMap((name) => find(name) ?? []))],
    unknown: namesIn(address).filter((name) => !find(name)),
    text: typed.slice(address.length),
  };
}

export class Completion {
  element = h("div.hub-completion", { id: "completion", role: "listbox", "aria-label": "Agents", hidden: true });
  /** @type {Agent[]} */
  #matches = [];
  #active = 0;
  #input;

  /** @param {HTMLTextAreaElement} input */
  constructor(input) {
    this.#input = input;
    input.setAttribute("aria-controls", this.element.id);
    input.ariaAutoComplete = "list";
    for (const type of ["input", "click"]) input.addEventListener(type, () => this.#update());
    input.addEventListener("blur", () => this.#show([]));
  }

  /**
   * Returns whether the list used the key.
   * @param {KeyboardEvent} event
   */
  handle({ key }) {
    const { length } = this.#matches;
    if (!length) return false;
    if (key === "ArrowDown" || key === "ArrowUp") {
      this.#show(this.#matches, (this.#active + (key === "ArrowDown" ? 1 : length - 1)) % length);
    } else if (key === "Enter" || key === "Tab") this.#choose(this.#matches[this.#active]);
    else if (/^(Escape|Arrow|Home|End)/.test(key)) this.#show([]);
    return ["ArrowDown", "ArrowUp", "Enter", "Tab", "Escape"].includes(key);
  }

  #typed() {
    return BEING_TYPED.exec(this.#input.value.slice(0, this.#input.selectionStart));
  }

  #update() {
    const start = this.#typed()?.[1].toLowerCase();
    this.#show(start === undefined ? [] : hub.agents.filter(({ name }) => name.toLowerCase().startsWith(start)));
  }

  /** @param {Agent} agent */
  #choose({ name }) {
    const end = this.#input.selectionStart;
    this.#input.setRangeText(`@${name} `, this.#typed()?.index ?? end, end, "end");
    this.#input.dispatchEvent(new Event("input"));
  }

  /** @param {Agent[]} matches */
  #show(matches, active = 0) {
    [this.#matches, this.#active, this.element.hidden] = [matches, active, !matches.length];
    const options = matches.map((agent, index) => {
      /** @param {Event} event Its default would take the focus from the message box. */
      const onmousedown = (event) => (event.preventDefault(), this.#choose(agent));
      const attributes = { id: `completion-${index}`, role: "option", "aria-selected": `${index === active}` };
      const note = h("small.clip", null, agent.problem ? "Unavailable" : agent.description);
      return h("div.row", { ...attributes, onmousedown }, h("b", null, `@${agent.name}`), note);
    });
    fill(this.element, options);
    options[active]?.scrollIntoView({ block: "nearest" });
    this.#input.setAttribute("aria-activedescendant", options[active]?.id ?? "");
  }
}
