// The newest frames of the console's connection, and of a second connection for raw commands that the user types.

import { READS } from "../../sdk/js/generated/commands.js";
import { KernelError } from "../../sdk/js/index.js";
import { maskSecrets } from "./secrets.js";
import { store } from "./store.js";

/** @typedef {{ seq: number, time: number, direction: "sent" | "received", name: string, text: string }} Frame */

const MAX_FRAMES = 10_000;
const MAX_FRAME_LENGTH = 100_000;
const MAX_CHARACTERS = 20_000_000;

class FrameLog {
  /** @type {Frame[]} */
  frames = [];
  /** Off by default, because the console's constant polling would hide all other frames. */
  keepsReads = false;
  /** @type {Set<string>} The requests in the log that have no response yet. */
  #awaitedIds = new Set();
  #characters = 0;
  #seq = 0;
  /** @type {Promise<WebSocket> | undefined} */
  #raw;

  /**
   * @param {Frame["direction"]} direction
   * @param {string} text
   */
  add(direction, text, isRaw = false) {
    // These fields come before the payload, which may be many megabytes.
    const head = text.slice(0, 400);
    const [command, id, type] = ["command", "request_id", "event_type"].map((name) => fieldIn(head, name));
    const isResponse = direction === "received" && fieldIn(head, "type") === "response";
    if (!isRaw) {
      if (isResponse ? !this.#awaitedIds.delete(id) : isAboutAnotherSession(head)) return;
      if (direction === "sent" && READS.has(command) && !this.keepsReads) return;
      if (direction === "sent") this.#awaitedIds.add(id);
    }

    const outcome = fieldIn(head, "success") === "true" ? "response" : "failure";
    const name = direction === "sent" ? command : isResponse ? outcome : type;
    // A slice would keep the whole frame in memory.
    if (text.length > MAX_FRAME_LENGTH)
      text = structuredClone(`${maskSecrets(text.slice(0, MAX_FRAME_LENGTH))}… (cut short)`);
    else text = maskSecrets(text);
    this.frames.push({ seq: ++this.#seq, time: Date.now(), direction, name, text });
    this.#characters += text.length;
    if (this.frames.length > MAX_FRAMES || this.#characters > MAX_CHARACTERS) {
      for (const frame of this.frames.splice(0, this.frames.length >> 2)) this.#characters -= frame.text.length;
    }
    store.changed("frames");
  }

  /**
   * Sends the text unchanged on a separate connection, where it cannot end the console's subscriptions or take a call.
   * @param {string} text
   * @param {string} url
   * @param {string} token
   */
  async sendRaw(text, url, token) {
    this.#raw ??= new Promise((resolve, reject) => {
      const socket = new WebSocket(url, token ? ["agentkernel", `bearer.${token}`] : []);
      socket.onmessage = ({ data }) => (this.add("received", data, true), resolve(socket));
      socket.onclose = () => {
        this.#raw = undefined;
        reject(new KernelError("unreachable", "The kernel does not answer, so the command was not sent."));
      };
    });
    (await this.#raw).send(text);
    this.add("sent", text, true);
  }

  clear() {
    [this.frames, this.#characters] = [[], 0];
    this.#awaitedIds.clear();
    store.changed("frames");
  }

  close() {
    this.#raw?.then((socket) => socket.close(), Boolean);
    this.clear();
  }
}

/**
 * @param {string} text
 * @param {string} name
 */
function fieldIn(text, name) {
  return new RegExp(`"${name}"\\s*:\\s*"?([\\w.-]*)`).exec(text)?.[1] ?? "";
}

/**
 * The console learns of redactions only in the open session, so it keeps no frame of another.
 * @param {string} head
 */
function isAboutAnotherSession(head) {
  const openId = store.route.sessionId;
  const named = /"session_id":("(?:[^"\\]|\\.)*")/.exec(head)?.[1];
  if (named && named !== '""') return JSON.parse(named) !== openId;
  // A decision or an answer in the inbox names only its approval or its call.
  const [approvalId, callId] = [fieldIn(head, "approval_id"), fieldIn(head, "call_id")];
  const item =
    store.inbox.find(({ approval_id }) => approval_id === approvalId) ??
    store.questions.calls.find(({ call_id }) => call_id === callId);
  return item !== undefined && item.session_id !== openId;
}

export const frameLog = new FrameLog();
