import { randomUUID } from "node:crypto";

import { HttpAgent } from "@ag-ui/client";
import { MessageSchema } from "@ag-ui/core/schemas";

import { Page } from "./page.mjs";

/** `HttpAgent` leaves tools and interrupts to the application, so this page has the usual loop for them. */
export class AgUiPage extends Page {
  #error = null;
  #decisions = new Map();
  #runningCalls = new Set();

  start(messages) {
    this.agent = new HttpAgent({
      url: this.url + this.query,
      headers: this.headers,
      threadId: this.sessionId,
      initialMessages: messages.map((message) => MessageSchema.parse(message)),
      fetch: this.fetch,
    });
    this.agent.subscribe({ onRunErrorEvent: ({ event }) => void (this.#error = event.message) });
  }

  state() {
    return { ...super.state(), messages: this.agent.messages, error: this.#error };
  }

  send({ text, files, replacing }) {
    const parts = files.map(({ name, type, data }) => ({
      type: type.startsWith("image/") ? "image" : "document",
      source: { type: "data", value: data, mimeType: type },
      ...(name && { metadata: { filename: name } }),
    }));
    const id = this.agent.messages[replacing]?.id ?? randomUUID();
    this.agent.setMessages(this.agent.messages.slice(0, replacing ?? undefined));
    this.agent.addMessage({ id, role: "user", content: files.length ? [{ type: "text", text }, ...parts] : text });
    this.resume();
  }

  regenerate({ question }) {
    this.agent.setMessages(this.agent.messages.slice(0, question + 1));
    this.resume();
  }

  decide({ approved, reason }) {
    const { id } = this.agent.pendingInterrupts.find(({ id }) => !this.#decisions.has(id));
    this.#decisions.set(id, { approved, reason: reason ?? undefined });
    this.#continueIfAnswered();
  }

  resume() {
    this.track(this.#run());
  }

  disconnect() {
    this.agent.abortRun();
  }

  async #run() {
    const resume = this.agent.pendingInterrupts.map(({ id }) => {
      const payload = this.#decisions.get(id);
      return { interruptId: id, status: payload ? "resolved" : "cancelled", payload };
    });
    const tool = this.idempotent ? { ...Page.TOOL, metadata: { idempotent: true } } : Page.TOOL;
    this.#error = null;
    try {
      await this.agent.runAgent({ tools: [tool], resume, abortController: new AbortController() });
    } catch (error) {
      this.#error = error.message;
    }
    if (this.#error === null) this.#runTools();
  }

  #runTools() {
    const { messages, pendingInterrupts } = this.agent;
    const taken = [...messages, ...pendingInterrupts].map((each) => each.toolCallId).concat(...this.#runningCalls);
    const calls = messages
      .flatMap((message) => message.toolCalls ?? [])
      .filter((call) => call.function.name === Page.TOOL.name && !taken.includes(call.id));
    for (const call of calls) this.#runningCalls.add(call.id);
    for (const call of calls) {
      this.runTool(JSON.parse(call.function.arguments), (result) => {
        this.agent.addMessage({ id: randomUUID(), role: "tool", toolCallId: call.id, content: JSON.stringify(result) });
        this.#runningCalls.delete(call.id);
        this.#continueIfAnswered();
      });
    }
  }

  #continueIfAnswered() {
    const isDecided = this.agent.pendingInterrupts.every(({ id }) => this.#decisions.has(id));
    if (isDecided && this.#runningCalls.size === 0) this.resume();
  }
}
