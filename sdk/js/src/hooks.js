// The hooks that this client serves. They run outside the executor, so busy tools never delay them.

/** @import * as api from "../index.js" */
/** @import { Connection } from "./transport/connection.js" */
import { hasCode } from "./errors.js";

/**
 * @typedef {Omit<api.protocol.HookResult, "hook_id">} Verdict
 *
 * @typedef {object} Entry
 * @property {api.HookHandler} handler
 * @property {api.protocol.HookRegister} registration
 * @property {boolean} withdrawn The hook is not registered again, but still answers requests that were already sent.
 */

const MAX_REASON_LENGTH = 4096;
/** @type {Verdict} The kernel stores the reason, and an error's message may quote the text. */
const FAILED = { action: "block", reason: "The hook failed; see the log of its process." };

/** @implements {api.Blocked} */
export class Blocked extends Error {
  name = "Blocked";
}

export class Hooks {
  /** @type {Map<string, Entry>} */
  #entries = new Map();
  /** @type {Set<AbortController>} One for each request whose answer the kernel still waits for. */
  #awaited = new Set();
  #connection;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  /** @type {api.Client["hook"]} */
  async add(name, handler, options = {}) {
    if (typeof name !== "string" || typeof handler !== "function" || typeof options !== "object") {
      throw new TypeError("A hook has a name and a function: hook(name, (text, request) => ..., { timeout_ms }).");
    }
    const before = this.#entries.get(name);
    const entry = { handler, registration: { ...options, name }, withdrawn: false };
    this.#entries.set(name, entry);
    try {
      await this.#connection.request("hook.register", entry.registration);
    } catch (error) {
      if (this.#entries.get(name) === entry) this.#entries.set(name, before ?? { ...entry, withdrawn: true });
      throw error;
    }
  }

  /** @param {string} name */
  async remove(name) {
    const entry = this.#entries.get(name);
    if (entry) entry.withdrawn = true;
    await this.#connection.request("hook.unregister", { name });
  }

  connected() {
    for (const { registration, withdrawn } of this.#entries.values()) {
      if (withdrawn) continue;
      this.#connection.request("hook.register", registration, { retryPolicy: "forever" }).catch((error) => {
        if (hasCode(error, "closed")) return;
        this.#connection.warn(`The hook ${registration.name} could not be registered again.`, error);
      });
    }
  }

  /** Only the socket that got a request can answer it. The kernel asks again. */
  disconnected() {
    for (const stop of this.#awaited) stop.abort();
  }

  /** @param {api.protocol.EventFrame} event */
  received(event) {
    if (event.event_type === "hook.request") void this.#serve(event);
  }

  /** @param {api.protocol.EventFrame} event */
  async #serve({ payload, session_id, run_id }) {
    const request = /** @type {api.protocol.HookRequest} */ (payload);
    const stop = new AbortController();
    const timer = setTimeout(() => stop.abort(), request.timeout_ms);
    const release = () => (clearTimeout(timer), this.#awaited.delete(stop));
    stop.signal.addEventListener("abort", release);
    this.#awaited.add(stop);
    const verdict = await this.#run({ ...request, session_id, run_id, signal: stop.signal });
    release();
    if (!stop.signal.aborted) await this.#answer(request, verdict);
  }

  /**
   * @param {api.HookRequest} request
   * @returns {Promise<Verdict>}
   */
  async #run(request) {
    const { name, text, signal } = request;
    try {
      const handler = this.#entries.get(name)?.handler;
      if (!handler) throw new Error("This client does not serve the hook.");
      const returned = await handler(text, request);
      if (returned === undefined || returned === text) return { action: "allow" };
      if (typeof returned === "string") return { action: "replace", text: returned };
      throw new TypeError("A hook returns a string or undefined. To block the text, throw new Blocked(reason).");
    } catch (error) {
      if (error instanceof Blocked) {
        return { action: "block", reason: Array.from(`${error.message}`).slice(0, MAX_REASON_LENGTH).join("") };
      }
      if (!signal.aborted) this.#connection.warn(`The hook ${name} failed, so the text was blocked.`, error);
      return FAILED;
    }
  }

  /**
   * @param {api.protocol.HookRequest} request
   * @param {Verdict} verdict
   */
  async #answer(request, verdict) {
    try {
      await this.#connection.request("hook.result", { hook_id: request.hook_id, ...verdict }, { retryPolicy: "never" });
    } catch (error) {
      if (hasCode(error, "closed", "connection_lost")) return;
      this.#connection.warn(`An answer of the hook ${request.name} was refused.`, error);
      if (verdict !== FAILED && hasCode(error, "invalid_request", "limit_exceeded"))
        await this.#answer(request, FAILED);
    }
  }
}
