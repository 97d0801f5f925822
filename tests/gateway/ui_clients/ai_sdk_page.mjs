import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses as hasDecisions,
  lastAssistantMessageIsCompleteWithToolCalls as hasResults,
  validateUIMessages,
} from "ai";

import { Page } from "./page.mjs";

/** Uses the `Chat` that `useChat` wraps. */
export class AiSdkPage extends Page {
  async start(messages) {
    this.chat = new Chat({
      id: this.sessionId,
      messages: messages.length ? await validateUIMessages({ messages }) : [],
      transport: new DefaultChatTransport({
        api: this.url + this.query,
        headers: this.headers,
        body: { tools: [this.idempotent ? { ...Page.TOOL, idempotent: true } : Page.TOOL] },
        fetch: this.fetch,
      }),
      sendAutomaticallyWhen: (chat) => hasResults(chat) || hasDecisions(chat),
      onToolCall: ({ toolCall: { toolName, toolCallId, input } }) =>
        this.runTool(input, (output) => this.track(this.chat.addToolOutput({ tool: toolName, toolCallId, output }))),
    });
  }

  state() {
    const { messages, status, error } = this.chat;
    const state = { ...super.state(), messages, error: error?.message ?? null };
    state.busy ||= status === "submitted" || status === "streaming";
    return state;
  }

  send({ text, files, replacing }) {
    const parts = files.map(({ name, type, data }) => ({
      type: "file",
      mediaType: type,
      filename: name ?? undefined,
      url: `data:${type};base64,${data}`,
    }));
    this.track(this.chat.sendMessage({ text, files: parts, messageId: this.chat.messages[replacing]?.id }));
  }

  /** Sends the last message again, as a page does if its answers may not have arrived. */
  resend() {
    this.track(this.chat.sendMessage());
  }

  regenerate({ question }) {
    this.track(this.chat.regenerate({ messageId: this.chat.messages[question + 1]?.id }));
  }

  decide({ approved, reason }) {
    const { id } = this.chat.lastMessage.parts.find((part) => part.state === "approval-requested").approval;
    this.track(this.chat.addToolApprovalResponse({ id, approved, reason: reason ?? undefined }));
  }

  resume() {
    this.track(this.chat.resumeStream());
  }

  disconnect() {
    this.track(this.chat.stop());
  }
}
