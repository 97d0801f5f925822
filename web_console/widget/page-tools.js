// The tools that the page answers: `ask_user`, and the host page's own.

/** @import { Part } from "./reply.js" */
import { toolNameOf } from "./reply.js";

/** @typedef {Record<string, { description?: string, parameters?: object, idempotent?: boolean, run(input: any): unknown }>} Tools */

const ASK_USER = {
  name: "ask_user",
  description: "Ask the user a question and wait for the answer. The user may pick a choice or type something else.",
  idempotent: true,
  parameters: {
    type: "object",
    properties: {
      question: { type: "string" },
      choices: { type: "array", items: { type: "string" }, description: "A few short answers to offer as buttons." },
    },
    required: ["question"],
  },
};

export class PageTools {
  /** @type {Map<string | undefined, Promise<Partial<Part>>>} By call id, so that a reconnection runs no call again. */
  #answers = new Map();
  #getTools;

  /** @param {() => Tools} getTools */
  constructor(getTools) {
    this.#getTools = getTools;
  }

  /** A tool with no description is one that the backend has registered. */
  declarations() {
    const tools = Object.entries({ ask_user: ASK_USER, ...this.#getTools() });
    return tools
      .filter(([, tool]) => tool.description)
      .map(([name, { description, parameters = { type: "object" }, idempotent }]) => ({
        name,
        description,
        parameters,
        idempotent,
      }));
  }

  /** @param {Part} call */
  handles(call) {
    return call.state === "input-available" && Object.hasOwn(this.#getTools(), toolNameOf(call));
  }

  /** @param {Part} call */
  hasStarted(call) {
    return this.#answers.has(call.toolCallId);
  }

  /**
   * Returns the fields that answer the call.
   * @param {Part} call
   */
  answer(call) {
    const answer = this.#answers.get(call.toolCallId) ?? this.#run(call);
    this.#answers.set(call.toolCallId, answer);
    return answer;
  }

  /**
   * @param {Part} call
   * @returns {Promise<Partial<Part>>}
   */
  async #run(call) {
    try {
      const output = await this.#getTools()[toolNameOf(call)].run(structuredClone(call.input));
      // A result that is not JSON must fail here, where the model is told.
      return { state: "output-available", output: JSON.parse(JSON.stringify(output ?? "Done.")) };
    } catch (error) {
      return { state: "output-error", errorText: error instanceof Error ? error.message : String(error) };
    }
  }
}

/**
 * Returns nothing for any other call, which includes an application's own `ask_user` with another input.
 * @param {Part} call
 * @returns {{ text: string, choices: string[] } | undefined}
 */
export function questionOf(call) {
  const { question, choices } = call.input ?? {};
  if (toolNameOf(call) !== ASK_USER.name || typeof question !== "string") return undefined;
  return { text: question, choices: Array.isArray(choices) ? choices.filter((each) => typeof each === "string") : [] };
}
