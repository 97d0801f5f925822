// Sends commands and matches their responses. Reconnects and resends when the socket drops.

/** @import * as api from "../../index.js" */
/** @import { Address, Socket } from "./socket.js" */
import { abortSocket, openSocket } from "./socket.js";
import { KernelError, describe, hasCode, errorFromPayload } from "../errors.js";
import { stringifyJson, withExactIntegers } from "../json.js";
import { Deferred, abortable, waitWithTimeout, backoffMs, ignore, sleep } from "../util.js";

/**
 * When a command is sent again.
 * - `never`: not at all.
 * - `if_no_effect`: only if the command certainly had no effect, and for up to `retryForMs`.
 * - `until_timeout`: also if the response was lost.
 * - `forever`: like `until_timeout`, with no time limit.
 * @typedef {"never" | "if_no_effect" | "until_timeout" | "forever"} RetryPolicy
 *
 * @typedef {object} Request
 * @property {string} command
 * @property {string} frame
 * @property {Deferred<any>} response
 * @property {RetryPolicy} retryPolicy
 * @property {boolean} written
 * @property {number} retries
 * @property {number} [sentAtSeq]
 * @property {number} [firstFailure]
 * @property {ReturnType<typeof setTimeout>} [retry]
 *
 * @typedef {object} RequestOptions
 * @property {string} [sessionId]
 * @property {RetryPolicy} [retryPolicy]
 * @property {AbortSignal} [signal]
 * @property {number} [unlessDeletedSince]
 * @property {number} [sentAtSeq]
 *
 * @typedef {object} Listener
 * @property {() => void} connected Requests made here are sent before the requests that were waiting for a socket.
 * @property {() => void} [disconnected]
 * @property {(event: api.protocol.EventFrame) => void} received
 */

const STABLE_MS = 1000;
const SILENCE_MS = 20_000;
const CLOSE_TIMEOUT_MS = 2000;
const MAX_REMEMBERED_WARNINGS = 10_000;
const MESSAGE_TOO_BIG = 1009;
// A browser cannot send a ping, so it sends this command. Reading an unknown session creates nothing.
const PROBE = JSON.stringify({ command: "session.get", request_id: "probe", session_id: "agentkernel-probe" });

export class Connection {
  /** @type {Listener[]} */
  listeners = [];
  /** @type {KernelError | undefined} Set once the connection is permanently closed. */
  failure;
  ended = new Deferred();
  /** @type {Socket | undefined} */
  #socket;
  /** @type {Map<number, Request>} */
  #pending = new Map();
  /** @type {Set<string>} */
  #reportedWarnings = new Set();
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
        return new Connection(address, options, await openSocket(address, options.signal));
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
    this.#useSocket(first.socket);
  }

  get isConnected() {
    return this.#socket !== undefined;
  }

  /**
   * A run's warning comes in an event and again in every report, but is reported once.
   * @param {string} message
   * @param {string} [runId]
   */
  reportWarning(message, runId) {
    const [reported, key] = [this.#reportedWarnings, `${runId} ${message}`];
    if (reported.has(key)) return;
    if (runId) reported.add(key);
    if (reported.size > MAX_REMEMBERED_WARNINGS) reported.delete(reported.values().next().value ?? "");
    this.warn(message);
  }

  /**
   * @param {string} message
   * @param {unknown} [cause]
   */
  warn(message, cause) {
    if (this.#options.onWarning) callSafely(() => this.#options.onWarning?.(message, cause));
    else console.warn(`agentkernel: ${message}`, ...(cause === undefined ? [] : [cause]));
  }

  /**
   * Sends a command. Commands are sent in call order.
   *
   * With `unlessDeletedSince`, the command fails with `not_found` if the session was deleted after that event. With
   * `sentAtSeq`, the session's newest event, only a repeat after a lost response does so.
   * @template {keyof api.protocol.Commands} Name
   * @param {Name} command
   * @param {api.protocol.Commands[Name]["params"]} payload
   * @param {RequestOptions} [options]
   * @returns {Promise<api.protocol.Commands[Name]["result"]>}
   */
  async request(
    command,
    payload,
    { sessionId = "", retryPolicy = "until_timeout", signal, unlessDeletedSince, sentAtSeq } = {},
  ) {
    signal?.throwIfAborted();
    if (this.failure) throw this.failure;
    const id = ++this.#lastId;
    const frame = encode({ command, request_id: id, session_id: sessionId, payload });
    /** @type {Request} */
    const request = { command, frame, response: new Deferred(), retryPolicy, written: false, retries: 0, sentAtSeq };
    if (unlessDeletedSince !== undefined) guardAgainstDelete(request, unlessDeletedSince);
    this.#pending.set(id, request);
    this.#write(id, request);
    try {
      return await abortable(request.response.promise, signal);
    } finally {
      this.#forget(id);
    }
  }

  /** Drops the current socket and reconnects. */
  drop() {
    if (this.#socket) this.#onSocketLost(this.#socket);
  }

  async close() {
    const socket = this.#socket;
    this.#terminate(new KernelError("closed", "This client is closed; connect again."));
    if (!socket) return;
    socket.onmessage = null;
    const closed = new Promise((resolve) => (socket.onclose = resolve));
    socket.close(1000);
    await waitWithTimeout(CLOSE_TIMEOUT_MS, closed);
    abortSocket(socket);
  }

  /** @param {Socket} socket */
  #useSocket(socket) {
    const opened = performance.now();
    let silences = 0;
    this.#socket = socket;
    socket.onmessage = ({ data }) => {
      silences = 0;
      if (this.#failures && performance.now() - opened > STABLE_MS) this.#failures = 0;
      this.#handleFrame(data);
    };
    socket.onclose = ({ code }) => this.#onSocketLost(socket, code);
    // A busy kernel may not answer commands, but it still sends pings and pongs. A browser does not expose them.
    for (const control of ["ping", "pong"]) socket.on?.(control, () => (silences = 0));
    this.#watchdog = setInterval(() => {
      if (++silences > 2) this.#onSocketLost(socket);
      else if (silences < 2) return;
      else if (socket.ping) socket.ping();
      else socket.send(PROBE);
    }, SILENCE_MS);
    const waiting = [...this.#pending];
    for (const listener of this.listeners) listener.connected();
    for (const [id, request] of waiting) this.#write(id, request);
    callSafely(() => this.#options.onStatus?.("connected"));
  }

  /**
   * @param {number} id
   * @param {Request} request
   */
  #write(id, request) {
    clearTimeout(request.retry);
    const limit = this.hello.limits.max_frame_bytes;
    // A UTF-16 code unit is at most three bytes in UTF-8, so most frames need no exact count.
    if (request.frame.length * 3 > limit && bytesOf(request) > limit) {
      this.#fail(id, tooLarge(request, `the kernel's max_frame_bytes (${limit})`));
    } else if (this.#socket) {
      request.written = true;
      this.#socket.send(request.frame);
      callSafely(() => this.#options.onFrame?.("sent", request.frame));
    }
  }

  /** @param {string} text */
  #handleFrame(text) {
    let frame;
    try {
      frame = JSON.parse(text);
    } catch (error) {
      this.warn("A frame was not JSON; reconnecting.", error);
      return this.drop();
    }
    if (frame.request_id === "probe") return;
    // Most frames are deltas, which hold only text.
    if (frame.event_type !== "model.delta" && frame.event_type !== "tool.input.delta") {
      frame = withExactIntegers(frame, text);
    }
    callSafely(() => this.#options.onFrame?.("received", text));
    if (frame.type === "event") {
      for (const listener of this.listeners) listener.received(frame);
      return;
    }
    for (const warning of frame.payload.warnings ?? []) this.reportWarning(warning, frame.payload.run_id);
    if (frame.success) this.#forget(frame.request_id)?.response.resolve(frame.payload);
    else this.#onFailure(frame.request_id, errorFromPayload(frame.payload));
  }

  /**
   * @param {number} id
   * @param {KernelError} error
   */
  #onFailure(id, error) {
    const request = this.#pending.get(id);
    if (!request) return;
    request.written = false;
    request.firstFailure ??= performance.now();
    const isTransient =
      hasCode(error, "overloaded", "storage_error") && !error.run_id && request.retryPolicy !== "never";
    const inTime = performance.now() - request.firstFailure < this.#retryForMs;
    if (isTransient && (inTime || request.retryPolicy === "forever")) {
      request.retry = setTimeout(() => this.#write(id, request), backoffMs(request.retries++));
    } else {
      this.#fail(id, error);
    }
  }

  /** @param {number} id */
  #forget(id) {
    const request = this.#pending.get(id);
    clearTimeout(request?.retry);
    this.#pending.delete(id);
    return request;
  }

  /**
   * @param {number} id
   * @param {KernelError} error
   */
  #fail(id, error) {
    this.#forget(id)?.response.reject(error);
  }

  /**
   * @param {Socket} socket
   * @param {number} [closeCode]
   */
  #onSocketLost(socket, closeCode) {
    abortSocket(socket);
    clearInterval(this.#watchdog);
    this.#socket = undefined;
    const written = [...this.#pending].filter(([, request]) => request.written);
    if (closeCode === MESSAGE_TOO_BIG && written.length) {
      const [id, largest] = written.reduce((one, other) => (one[1].frame.length > other[1].frame.length ? one : other));
      this.#fail(id, tooLarge(largest, "a proxy in front of the kernel allows"));
    }
    for (const [id, request] of this.#pending) {
      if (request.retryPolicy === "never" || (request.written && request.retryPolicy === "if_no_effect")) {
        const message = `The connection dropped before ${request.command} was answered; check whether it took effect.`;
        this.#fail(id, new KernelError("connection_lost", message));
      } else if (request.written && request.sentAtSeq !== undefined) {
        guardAgainstDelete(request, request.sentAtSeq);
        request.sentAtSeq = undefined;
      }
      request.written = false;
    }
    for (const listener of this.listeners) listener.disconnected?.();
    callSafely(() => this.#options.onStatus?.("reconnecting"));
    this.#reconnect().catch(ignore);
  }

  async #reconnect() {
    const { signal } = this.#ending;
    const deadline = performance.now() + this.#retryForMs;
    for (;;) {
      await sleep(backoffMs(this.#failures++), signal);
      try {
        const { socket, hello } = await openSocket(this.address, signal);
        if (signal.aborted) return abortSocket(socket);
        this.hello = hello;
        return this.#useSocket(socket);
      } catch (thrown) {
        if (signal.aborted) return;
        const error = thrown instanceof KernelError ? thrown : new KernelError("unreachable", describe(thrown));
        if (!error.retryable) {
          this.warn(error.message);
          return this.#terminate(error);
        }
        callSafely(() => this.#options.onStatus?.("reconnecting", error));
        if (performance.now() < deadline) continue;
        for (const [id, { retryPolicy }] of this.#pending) if (retryPolicy !== "forever") this.#fail(id, error);
      }
    }
  }

  /** @param {KernelError} error */
  #terminate(error) {
    if (this.failure) return;
    this.failure = error;
    this.#socket = undefined;
    clearInterval(this.#watchdog);
    this.#ending.abort();
    for (const id of this.#pending.keys()) this.#fail(id, error);
    for (const listener of this.listeners) listener.disconnected?.();
    this.ended.resolve();
    callSafely(() => this.#options.onStatus?.("closed", error));
  }
}

/**
 * Catches errors from a user's callback, so that they cannot interrupt a state change.
 * @param {() => void} callback
 */
function callSafely(callback) {
  try {
    callback();
  } catch (error) {
    console.error("agentkernel: a callback threw.", error);
  }
}

/** @param {{ command: string, [field: string]: unknown }} frame */
function encode(frame) {
  try {
    return stringifyJson(frame);
  } catch (error) {
    const message = `The payload of ${frame.command} is not JSON (${describe(error)}); convert it.`;
    throw new KernelError("invalid_request", message);
  }
}

/**
 * Makes the command fail, instead of creating the session again, if the session was deleted after that event.
 * @param {Request} request
 * @param {number} sinceSeq
 */
function guardAgainstDelete(request, sinceSeq) {
  request.frame = `${request.frame.slice(0, -1)},"unless_deleted_since":${sinceSeq}}`;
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
