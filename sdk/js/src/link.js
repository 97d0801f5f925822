// Commands and their responses, over as many sockets as it takes.

/** @import * as api from "../index.js" */
/** @import { Address, Socket } from "./dial.js" */
import { abandon, dial } from "./dial.js";
import { KernelError, describe, hasCode, refusal } from "./errors.js";
import { Deferred, abortable, atMost, backoffMs, ignore, sleep } from "./waiting.js";

/**
 * When a command is sent again: not at all; if it surely had no effect; also if its answer was lost; and without end.
 * @typedef {"never" | "unless_lost" | "repeat" | "until_answered"} Persistence
 *
 * @typedef {object} Request
 * @property {string} command
 * @property {string} frame
 * @property {Deferred<any>} answer
 * @property {Persistence} persistence
 * @property {boolean} written
 * @property {number} refusals
 * @property {number} [firstRefused]
 * @property {ReturnType<typeof setTimeout>} [retry]
 *
 * @typedef {object} Listener
 * @property {() => void} connected What is requested here goes ahead of all that waited for the socket.
 * @property {() => void} [disconnected]
 * @property {(event: api.protocol.EventFrame) => void} received
 */

const STEADY_MS = 1000;
const SILENCE_MS = 20_000;
const GOODBYE_MS = 2000;
const MESSAGE_TOO_BIG = 1009;
// A browser cannot send a ping. Reading an unknown session creates nothing.
const PROBE = JSON.stringify({ command: "session.get", request_id: "probe", session_id: "agentkernel-probe" });

export class Link {
  /** @type {Listener[]} */
  listeners = [];
  /** @type {KernelError | undefined} Set once the link has ended for good. */
  failure;
  ended = new Deferred();
  /** @type {Socket | undefined} */
  #socket;
  /** @type {Map<number, Request>} */
  #unanswered = new Map();
  #lastId = 0;
  #failures = 0;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #watchdog;
  #ending = new AbortController();
  #options;
  #retryForMs;

  /**
   * @param {Address} address
   * @param {api.ConnectOptions} options
   */
  static async open(address, options) {
    const deadline = performance.now() + (options.waitMs ?? 0);
    for (let failures = 0; ; failures++) {
      try {
        return new Link(address, options, await dial(address, options.signal));
      } catch (error) {
        if (!hasCode(error, "unreachable") || performance.now() >= deadline) throw error;
      }
      await sleep(backoffMs(failures), options.signal);
    }
  }

  /**
   * @param {Address} address
   * @param {api.ConnectOptions} options
   * @param {{ socket: Socket, hello: api.protocol.Hello }} first
   */
  constructor(address, options, first) {
    this.address = address;
    this.hello = first.hello;
    this.#options = options;
    this.#retryForMs = options.retryForMs ?? 120_000;
    this.#adopt(first.socket);
  }

  get isConnected() {
    return this.#socket !== undefined;
  }

  /**
   * @param {string} message
   * @param {unknown} [cause]
   */
  warn(message, cause) {
    if (this.#options.onWarning) aside(() => this.#options.onWarning?.(message, cause));
    else console.warn(`agentkernel: ${message}`, ...(cause === undefined ? [] : [cause]));
  }

  /**
   * Commands go out in the order of these calls.
   * @template {keyof api.protocol.Commands} Name
   * @param {Name} command
   * @param {api.protocol.Commands[Name]["params"]} payload
   * @param {{ sessionId?: string, persistence?: Persistence, signal?: AbortSignal }} [options]
   * @returns {Promise<api.protocol.Commands[Name]["result"]>}
   */
  async request(command, payload, { sessionId = "", persistence = "repeat", signal } = {}) {
    signal?.throwIfAborted();
    if (this.failure) throw this.failure;
    const id = ++this.#lastId;
    const frame = encode({ command, request_id: id, session_id: sessionId, payload });
    /** @type {Request} */
    const request = { command, frame, answer: new Deferred(), persistence, written: false, refusals: 0 };
    this.#unanswered.set(id, request);
    this.#write(id, request);
    try {
      return await abortable(request.answer.promise, signal);
    } finally {
      this.#forget(id);
    }
  }

  /** Gives up this socket for a new one. */
  drop() {
    if (this.#socket) this.#lost(this.#socket);
  }

  async close() {
    const socket = this.#socket;
    this.#end(new KernelError("closed", "This client is closed; connect again."));
    if (!socket) return;
    socket.onmessage = null;
    const closed = new Promise((resolve) => (socket.onclose = resolve));
    socket.close(1000);
    await atMost(GOODBYE_MS, closed);
    abandon(socket);
  }

  /** @param {Socket} socket */
  #adopt(socket) {
    const opened = performance.now();
    let silences = 0;
    this.#socket = socket;
    socket.onmessage = ({ data }) => {
      silences = 0;
      if (this.#failures && performance.now() - opened > STEADY_MS) this.#failures = 0;
      this.#take(data);
    };
    socket.onclose = ({ code }) => this.#lost(socket, code);
    // A busy kernel answers no command for a while, but it still sends these. A browser does not show them.
    for (const control of ["ping", "pong"]) socket.on?.(control, () => (silences = 0));
    this.#watchdog = setInterval(() => {
      if (++silences > 2) this.#lost(socket);
      else if (silences < 2) return;
      else if (socket.ping) socket.ping();
      else socket.send(PROBE);
    }, SILENCE_MS);
    const waiting = [...this.#unanswered];
    for (const listener of this.listeners) listener.connected();
    for (const [id, request] of waiting) this.#write(id, request);
    aside(() => this.#options.onStatus?.("connected"));
  }

  /**
   * @param {number} id
   * @param {Request} request
   */
  #write(id, request) {
    clearTimeout(request.retry);
    const limit = this.hello.limits.max_frame_bytes;
    // A UTF-16 unit is at most three bytes, so few frames need counting.
    if (request.frame.length * 3 > limit && bytesOf(request) > limit) {
      this.#fail(id, tooLarge(request, `the kernel's max_frame_bytes (${limit})`));
    } else if (this.#socket) {
      request.written = true;
      this.#socket.send(request.frame);
      aside(() => this.#options.onFrame?.("sent", request.frame));
    }
  }

  /** @param {string} text */
  #take(text) {
    let frame;
    try {
      frame = JSON.parse(text);
    } catch (error) {
      this.warn("A frame was not JSON; reconnecting.", error);
      return this.drop();
    }
    if (frame.request_id === "probe") return;
    aside(() => this.#options.onFrame?.("received", text));
    if (frame.type === "event") {
      for (const listener of this.listeners) listener.received(frame);
    } else if (frame.success) {
      for (const warning of frame.payload.warnings ?? []) this.warn(warning);
      this.#forget(frame.request_id)?.answer.resolve(frame.payload);
    } else {
      this.#refused(frame.request_id, refusal(frame.payload));
    }
  }

  /**
   * @param {number} id
   * @param {KernelError} error
   */
  #refused(id, error) {
    const request = this.#unanswered.get(id);
    if (!request) return;
    request.written = false;
    request.firstRefused ??= performance.now();
    const mayPass = hasCode(error, "overloaded", "storage_error") && !error.run_id && request.persistence !== "never";
    const inTime = performance.now() - request.firstRefused < this.#retryForMs;
    if (mayPass && (inTime || request.persistence === "until_answered")) {
      request.retry = setTimeout(() => this.#write(id, request), backoffMs(request.refusals++));
    } else {
      this.#fail(id, error);
    }
  }

  /** @param {number} id */
  #forget(id) {
    const request = this.#unanswered.get(id);
    clearTimeout(request?.retry);
    this.#unanswered.delete(id);
    return request;
  }

  /**
   * @param {number} id
   * @param {KernelError} error
   */
  #fail(id, error) {
    this.#forget(id)?.answer.reject(error);
  }

  /**
   * @param {Socket} socket
   * @param {number} [closeCode]
   */
  #lost(socket, closeCode) {
    abandon(socket);
    clearInterval(this.#watchdog);
    this.#socket = undefined;
    const written = [...this.#unanswered].filter(([, request]) => request.written);
    if (closeCode === MESSAGE_TOO_BIG && written.length) {
      const [id, largest] = written.reduce((one, other) => (one[1].frame.length > other[1].frame.length ? one : other));
      this.#fail(id, tooLarge(largest, "a proxy before the kernel allows"));
    }
    for (const [id, request] of this.#unanswered) {
      if (request.persistence === "never" || (request.written && request.persistence === "unless_lost")) {
        const message = `The connection dropped before ${request.command} was answered; check whether it took effect.`;
        this.#fail(id, new KernelError("connection_lost", message));
      }
      request.written = false;
    }
    for (const listener of this.listeners) listener.disconnected?.();
    aside(() => this.#options.onStatus?.("reconnecting"));
    this.#dialAgain().catch(ignore);
  }

  async #dialAgain() {
    const { signal } = this.#ending;
    const deadline = performance.now() + this.#retryForMs;
    for (;;) {
      await sleep(backoffMs(this.#failures++), signal);
      try {
        const { socket, hello } = await dial(this.address, signal);
        if (signal.aborted) return abandon(socket);
        this.hello = hello;
        return this.#adopt(socket);
      } catch (thrown) {
        if (signal.aborted) return;
        const error = thrown instanceof KernelError ? thrown : new KernelError("unreachable", describe(thrown));
        if (!error.retryable) {
          this.warn(error.message);
          return this.#end(error);
        }
        aside(() => this.#options.onStatus?.("reconnecting", error));
        if (performance.now() < deadline) continue;
        for (const [id, { persistence }] of this.#unanswered)
          if (persistence !== "until_answered") this.#fail(id, error);
      }
    }
  }

  /** @param {KernelError} error */
  #end(error) {
    if (this.failure) return;
    this.failure = error;
    this.#socket = undefined;
    clearInterval(this.#watchdog);
    this.#ending.abort();
    for (const id of this.#unanswered.keys()) this.#fail(id, error);
    for (const listener of this.listeners) listener.disconnected?.();
    this.ended.resolve();
    aside(() => this.#options.onStatus?.("closed", error));
  }
}

/**
 * A user's callback that throws must not leave the link half-way through a change.
 * @param {() => void} callback
 */
function aside(callback) {
  try {
    callback();
  } catch (error) {
    console.error("agentkernel: a callback threw.", error);
  }
}

/** @param {{ command: string, [field: string]: unknown }} frame */
function encode(frame) {
  try {
    return JSON.stringify(frame);
  } catch (error) {
    const message = `The payload of ${frame.command} is not JSON (${describe(error)}); convert it.`;
    throw new KernelError("invalid_request", message);
  }
}

/** @param {Request} request */
function bytesOf(request) {
  return new TextEncoder().encode(request.frame).length;
}

/**
 * @param {Request} request
 * @param {string} limit
 */
function tooLarge(request, limit) {
  const message = `This ${request.command} is ${bytesOf(request)} bytes, more than ${limit}; send less.`;
  return new KernelError("limit_exceeded", message);
}
