// The state of one chat, kept in step with the kernel through reloads, broken streams and restarts.

/** @import { Api } from "./api.js" */
/** @import { PageTools } from "./page-tools.js" */
/** @import { Message, Part } from "./reply.js" */
import { sleep } from "../lib/throttle.js";
import { TemporaryError, chunksOf, discard } from "./api.js";
import { applyChunk, waitsForPage } from "./reply.js";

/** @typedef {{ text: string, isError: boolean, retry?: () => unknown }} Notice */

const MAX_BACKOFF_MS = 3000;
const POLL_MS = 1000;
const FAILURES_THAT_REPEAT = ["blocked", "context_overflow"];
/** @type {Record<string, string>} */
const FINISH_NOTICES = {
  length: "The answer reached its length limit.",
  "content-filter": "The agent declined to answer.",
};

export class Conversation {
  /** @type {Message[]} */
  messages = [];
  /** @type {"loading" | "ready" | "streaming" | "waiting" | "failed"} `waiting` is for the page's answers. */
  status = "loading";
  isOffline = false;
  /** @type {Message | undefined} The unfinished reply. Its id is the run's. */
  reply;
  /** @type {Notice | undefined} */
  notice;
  onchange = () => {};
  /** Aborts the task that follows the kernel. Only one such task runs at a time. */
  #following = new AbortController();
  /** @type {Message | undefined} A message whose request failed, and which the kernel may have nevertheless. */
  #unconfirmed;
  #isClosed = false;
  #claimId = randomId();
  #api;
  #tools;

  /**
   * @param {Api} api
   * @param {PageTools} tools
   */
  constructor(api, tools) {
    this.#api = api;
    this.#tools = tools;
  }

  /** The calls that wait for the user to answer or approve them. */
  get requests() {
    return this.#waiting().filter((call) => !this.#tools.handles(call));
  }

  close() {
    this.#isClosed = true;
    this.#following.abort();
  }

  /** Loads the history, and follows the unfinished reply if there is one. */
  sync() {
    this.#start((signal) => this.#follow(signal));
  }

  /**
   * Resolves once the kernel has the message.
   * @param {Part[]} parts
   */
  async send(parts) {
    const earlier = this.#unconfirmed;
    // The kernel takes a message only once for each id.
    const isRepeat = earlier && JSON.stringify(earlier.parts) === JSON.stringify(parts);
    /** @type {Message} */
    const message = isRepeat ? earlier : { id: randomId(), role: "user", parts };
    this.#unconfirmed = message;
    const stream = await this.#api.post(message, this.#tools.declarations());
    this.#unconfirmed = undefined;
    const isInStep = !(earlier || this.isOffline || this.status === "loading" || this.status === "failed");
    this.reply = undefined; // The message has interrupted it.
    if (!this.messages.some(({ id }) => id === message.id)) this.messages.push(message);
    this.#continue(stream, isInStep);
  }

  /**
   * Resolves once the kernel has the answer.
   * @param {Part} call
   * @param {Partial<Part>} answer
   */
  async answer(call, answer) {
    const [reply, following] = [this.reply, this.#following];
    if (!reply) return;
    const parts = reply.parts.map((part) => (part.toolCallId === call.toolCallId ? { ...part, ...answer } : part));
    const stream = await this.#api.post({ ...reply, parts }, this.#tools.declarations());
    reply.parts = parts;
    this.#continue(stream, following === this.#following);
  }

  async stop() {
    if (!this.reply) return;
    await this.#api.command("run.cancel", { run_id: this.reply.id });
    // An open stream reports the end itself.
    if (this.status !== "streaming") this.sync();
  }

  /** Runs the host page's handler for the next call that has one. */
  runPageTool() {
    const call = this.#waiting().find((each) => this.#tools.handles(each));
    if (!call) return;
    this.#start(async (signal) => {
      if (!this.#tools.hasStarted(call) && !(await this.#claim(call, signal))) {
        await this.#waitForResult(call, signal);
        return this.sync();
      }
      const answer = await this.#tools.answer(call);
      await this.#persist(signal, () => this.answer(call, answer));
    });
  }

  /**
   * Returns false if another tab, or this one before a reload, has started the call.
   * @param {Part} call
   * @param {AbortSignal} signal
   */
  async #claim(call, signal) {
    const claim = { call_id: call.toolCallId, claim_id: this.#claimId };
    const { claimed } = await this.#persist(signal, () => this.#api.command("tool.call.ack", claim));
    signal.throwIfAborted();
    return claimed;
  }

  /**
   * @param {Part} call
   * @param {AbortSignal} signal
   */
  async #waitForResult(call, signal) {
    const status = () => this.#api.command("tool.call.status", { call_id: call.toolCallId });
    while ((await this.#persist(signal, status)).state !== "settled") {
      if (this.isOffline) this.#update({ isOffline: false });
      await sleep(POLL_MS);
    }
    signal.throwIfAborted();
  }

  #waiting() {
    return this.status === "waiting" && this.reply ? this.reply.parts.filter(waitsForPage) : [];
  }

  /**
   * @param {Response} stream
   * @param {boolean} isInStep Whether the stream follows on from the messages here. If not, they are loaded again.
   */
  #continue(stream, isInStep) {
    if (!isInStep || this.#isClosed) discard(stream);
    this.status = "streaming";
    this.#start((signal) => this.#follow(signal, isInStep ? stream : undefined));
  }

  /** @param {(signal: AbortSignal) => Promise<void>} task */
  #start(task) {
    if (this.#isClosed) return;
    this.#following.abort();
    const { signal } = (this.#following = new AbortController());
    this.#update({ notice: undefined, isOffline: false });
    task(signal).catch((error) => {
      if (signal.aborted) return;
      const notice = { text: error.message, isError: true, retry: () => this.sync() };
      this.#update({ status: "failed", isOffline: false, notice });
    });
  }

  /**
   * @param {AbortSignal} signal
   * @param {Response} [stream]
   */
  async #follow(signal, stream) {
    for (let breaks = 0; ; stream = undefined) {
      stream ??= await this.#persist(signal, () => this.#load(signal));
      if (!stream) return;
      const began = performance.now();
      if (await this.#read(stream, signal)) return;
      breaks = performance.now() - began > MAX_BACKOFF_MS ? 0 : breaks + 1;
      await backoff(breaks);
    }
  }

  /**
   * Returns the stream of the unfinished reply, if there is one.
   * @param {AbortSignal} signal
   */
  async #load(signal) {
    // In the other order, a reply that ended between the two requests would be missed.
    const stream = await this.#api.resume();
    try {
      const messages = await this.#api.messages();
      const notice = stream ? undefined : await this.#outcome(messages);
      signal.throwIfAborted();
      this.#update({ messages, notice, isOffline: false, reply: undefined, status: stream ? "streaming" : "ready" });
      return stream;
    } catch (error) {
      discard(stream);
      throw error;
    }
  }

  /**
   * Says how the last run ended. An `error` chunk cannot: it also ends a stream whose token has expired.
   * @param {Message[]} messages
   * @returns {Promise<Notice | undefined>}
   */
  async #outcome(messages) {
    const retry = async () => {
      await this.#api.command("session.retry", { wait: false, tools: this.#tools.declarations() });
      this.sync();
    };
    // The run is not found if its session was deleted.
    const run = this.reply && (await this.#api.command("run.get", { run_id: this.reply.id }).catch(unlessTemporary));
    if (run?.status === "cancelled") return { text: "Stopped.", isError: false };
    if (run?.error) {
      return { text: run.error, isError: true, retry: FAILURES_THAT_REPEAT.includes(run.code) ? undefined : retry };
    }
    return messages.at(-1)?.role === "user" ? { text: "There is no answer yet.", isError: false, retry } : undefined;
  }

  /**
   * Returns false if the chat must be loaded again: the stream broke, or a newer run may have interrupted this one.
   * @param {Response} stream
   * @param {AbortSignal} signal
   */
  async #read(stream, signal) {
    for await (const chunk of chunksOf(stream, signal)) {
      if (chunk.type === "finish" && chunk.finishReason !== "interrupted") {
        this.#finish(chunk.finishReason);
        return true;
      }
      if (chunk.type === "start") this.#begin(chunk.messageId);
      else if (this.reply) applyChunk(this.reply, chunk);
      this.onchange();
    }
    return false;
  }

  /** @param {string} id */
  #begin(id) {
    // The stream that follows an answer adds to the reply. Any other has the whole reply, which history has in part.
    if (this.reply?.id === id) return;
    this.reply = { id, role: "assistant", parts: [] };
    const stored = this.messages.findIndex((message) => message.id === id);
    const later = stored < 0 ? [] : this.messages.splice(stored);
    this.messages.push(...later.filter(({ role }) => role === "user"), this.reply);
  }

  /** @param {string} reason */
  #finish(reason) {
    if (reason === "tool-calls") {
      this.#update({ status: "waiting" });
      return this.runPageTool();
    }
    const text = FINISH_NOTICES[reason];
    this.#update({ status: "ready", reply: undefined, notice: text ? { text, isError: false } : undefined });
  }

  /**
   * Repeats a request until the kernel answers or refuses it.
   * @template T
   * @param {AbortSignal} signal
   * @param {() => Promise<T>} request
   */
  async #persist(signal, request) {
    for (let failures = 0; ; failures++) {
      signal.throwIfAborted();
      try {
        return await request();
      } catch (error) {
        if (signal.aborted || !(error instanceof TemporaryError)) throw error;
      }
      this.#update({ isOffline: true });
      await backoff(failures);
    }
  }

  /** @param {Partial<Conversation>} changes */
  #update(changes) {
    Object.assign(this, changes);
    this.onchange();
  }
}

/** @param {unknown} error */
function unlessTemporary(error) {
  if (error instanceof TemporaryError) throw error;
}

/** @param {number} failures */
function backoff(failures) {
  return sleep(Math.min(100 * 2 ** failures, MAX_BACKOFF_MS) * (0.5 + Math.random() / 2));
}

/** `crypto.randomUUID` is not available on a page served over plain HTTP. */
function randomId() {
  return crypto.getRandomValues(new BigUint64Array(2)).join("-");
}
