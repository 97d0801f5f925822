// Runs tool calls: claims each call, runs it once, and keeps the result until the kernel has stored it.

/** @import * as api from "../../index.js" */
/** @import { Connection } from "../transport/connection.js" */
/** @import { Registry } from "./registry.js" */
/** @import { ResultPayload } from "./tools.js" */
import { describe, hasCode } from "../errors.js";
import { sendResult } from "./results.js";
import { errorResult, resultOf, runHandler } from "./tools.js";
import { Deferred, waitWithTimeout, ignore, randomId } from "../util.js";

/**
 * @typedef {object} Job
 * @property {api.Tool<any>} tool
 * @property {api.ToolCall} call
 * @property {boolean} needsClaim
 * @property {string} claimId
 * @property {"queued" | "claiming" | "running" | "detaching" | "reporting"} stage
 * @property {api.DetachOptions} [detach] Set by `call.detach`.
 * @property {AbortController} stop
 * @property {unknown[]} progress At most two values: the value being sent, and the newest value reported since.
 */

// The kernel never resends a settled call. Remembering call ids guards against a proxy that duplicates frames.
const MAX_REMEMBERED_CALLS = 10_000;
const FINAL_RESULTS_TIMEOUT_MS = 2000;
const SHUTDOWN_MESSAGE =
  "The tool's process shut down while the tool was running. It may or may not have had its effect.";

export class Executor {
  /** @type {Map<string, Job>} */
  #jobs = new Map();
  /** @type {Set<Job>} */
  #queue = new Set();
  /** @type {Set<string>} */
  #executed = new Set();
  /** @type {Deferred | undefined} Set while closing, and resolved when no call is in flight. */
  #drained;
  #connection;
  #registry;
  #freeSlots;

  /**
   * @param {Connection} connection
   * @param {Registry} registry
   * @param {number} limit
   */
  constructor(connection, registry, limit) {
    this.#connection = connection;
    this.#registry = registry;
    this.#freeSlots = limit;
  }

  /** @param {api.protocol.EventFrame} event */
  received(event) {
    if (event.event_type === "tool.call.request") this.#onRequest(event);
    else if (event.event_type === "tool.call.cancelled") this.#cancel(this.#jobs.get(event.payload.call_id));
  }

  /** @param {api.protocol.EventFrame} event */
  #onRequest({ payload, session_id, run_id }) {
    // Copy the payload, because the session's event readers get the same object.
    const request = /** @type {api.protocol.ToolCallRequest} */ (structuredClone(payload));
    const known = this.#jobs.get(request.call_id);
    if (known) known.needsClaim &&= request.ack;
    if (known || this.#executed.has(request.call_id)) return;
    const entry = this.#registry.find(request.tool_session_id, request.tool_name);
    const tool = entry?.tool;
    if (!tool) {
      // Without a claim, the kernel assumes that this client is running the call, and would wait forever.
      const result = errorResult(`The tool was not run, because its client no longer serves ${request.tool_name}.`);
      if (!request.ack && !entry) this.#sendResult(request.call_id, result).catch(ignore);
      return;
    }
    const stop = new AbortController();
    const progress = (/** @type {unknown} */ value) => void this.#progress(job, value);
    const detach = (options = {}) => void (job.detach = checkedDetachOptions(options));
    const call = { ...request, session_id, run_id, signal: stop.signal, progress, detach };
    /** @type {Job} */
    const job = { tool, call, needsClaim: request.ack, claimId: randomId(), stage: "queued", stop, progress: [] };
    if (this.#drained && isRedeliverable(job)) return;
    this.#jobs.set(request.call_id, job);
    this.#queue.add(job);
    this.#fillSlots();
  }

  /** Claims a call only after it gets a slot, so that a waiting call can go to a replica with free capacity. */
  #fillSlots() {
    for (const job of this.#queue) {
      if (!this.#freeSlots) return;
      this.#freeSlots--;
      this.#queue.delete(job);
      void this.#serve(job);
    }
  }

  /** @param {Job} job */
  async #serve(job) {
    try {
      const result = await this.#claimAndRun(job).finally(() => {
        if (job.stage !== "detaching") job.stage = "reporting";
        this.#freeSlots++;
        this.#fillSlots();
      });
      if (job.stage === "detaching") await this.#detach(job);
      else if (result) await this.#report(job.call.call_id, result);
    } catch (error) {
      if (!hasCode(error, "closed", "not_found")) {
        this.#connection.warn(`No result was sent for a call of ${job.tool.name}.`, error);
      }
    } finally {
      this.#remove(job);
    }
  }

  /** @param {Job} job */
  async #claimAndRun(job) {
    const { signal, call_id } = job.call;
    job.stage = "claiming";
    // While the claim was in flight, the kernel may have delivered the call again without asking for a claim.
    if (job.needsClaim && !(await this.#claim(job)).claimed && job.needsClaim) return undefined;
    if (signal.aborted) return undefined;
    job.stage = "running";
    this.#executed.add(call_id);
    if (this.#executed.size > MAX_REMEMBERED_CALLS) this.#executed.delete(this.#executed.values().next().value ?? "");
    try {
      const returned = await runHandler(job.tool, job.call);
      if (!job.detach || returned !== undefined) return resultOf(returned);
      job.stage = "detaching";
      return undefined;
    } catch (error) {
      if (signal.aborted) return undefined;
      this.#connection.warn(`The tool ${job.tool.name} threw.`, error);
      return errorResult(describe(error));
    }
  }

  /** @param {Job} job */
  #claim({ call, claimId }) {
    const claim = { call_id: call.call_id, claim_id: claimId };
    return this.#connection.request("tool.call.ack", claim, { retryPolicy: "forever" });
  }

  /** @param {Job} job */
  async #detach({ call: { call_id }, claimId, detach }) {
    try {
      const payload = { ...detach, call_id, claim_id: claimId };
      await this.#connection.request("tool.call.detach", payload, { retryPolicy: "forever" });
    } catch (error) {
      if (hasCode(error, "closed", "not_found")) throw error;
      this.#connection.warn(`Call ${call_id} could not be detached.`, error);
      await this.#sendResult(call_id, errorResult(`The tool ran, but cannot wait for its result. ${describe(error)}`));
    }
  }

  /**
   * @param {string} call_id
   * @param {ResultPayload} result
   */
  #sendResult(call_id, result) {
    return sendResult(this.#connection, { call_id, ...result }, { retryPolicy: "forever" });
  }

  /**
   * @param {string} callId
   * @param {ResultPayload} result
   */
  async #report(callId, result) {
    try {
      await this.#sendResult(callId, result);
    } catch (error) {
      if (hasCode(error, "closed", "not_found")) throw error;
      this.#connection.warn(`The result of call ${callId} was refused.`, error);
      await this.#sendResult(callId, errorResult(`The tool ran, but its result was refused. ${describe(error)}`));
    }
  }

  /**
   * @param {Job} job
   * @param {unknown} value
   */
  async #progress(job, value) {
    job.progress.splice(1, 1, value);
    if (job.progress.length > 1) return;
    while (job.progress.length && job.stage === "running") {
      const report = { call_id: job.call.call_id, progress: job.progress[0] };
      await this.#connection.request("tool.call.progress", report).catch((error) => {
        if (hasCode(error, "invalid_request", "limit_exceeded")) this.#connection.warn("Progress was dropped.", error);
      });
      job.progress.shift();
    }
  }

  /** Tells the kernel which calls are still in flight, and cancels those that it settled during the outage. */
  connected() {
    for (const job of this.#jobs.values()) {
      // Without a claim, the kernel lets a connection detach a call only if it knows that the connection has the call.
      if (job.stage === "detaching" && !job.needsClaim) this.#isAwaited(job).catch(ignore);
      // A result may wait long for a hook, and the kernel must not give the call up meanwhile.
      if (job.stage === "reporting") this.#isAwaited(job).catch(ignore);
      // A queued call that needs a claim is checked when it is claimed.
      if (job.stage !== "running" && (job.stage !== "queued" || job.needsClaim)) continue;
      this.#isAwaited(job).then(
        (awaited) => awaited || this.#cancel(job),
        (error) => hasCode(error, "not_found") && this.#cancel(job),
      );
    }
  }

  /** @param {Job} job */
  async #isAwaited(job) {
    const call = { call_id: job.call.call_id };
    if (job.needsClaim) return (await this.#claim(job)).claimed;
    if (job.tool.idempotent) return (await this.#connection.request("tool.call.status", call)).state !== "settled";
    return (await this.#connection.request("tool.call.progress", call)).accepted;
  }

  /**
   * A handler cannot be stopped. It keeps its slot, and the kernel stores its result as a late result.
   * @param {Job | undefined} job
   */
  #cancel(job) {
    job?.stop.abort();
    if (job && this.#queue.delete(job)) this.#remove(job);
  }

  /** @param {Job} job */
  #remove(job) {
    this.#jobs.delete(job.call.call_id);
    if (!this.#jobs.size) this.#drained?.resolve();
  }

  /**
   * Stops accepting calls that the kernel can redeliver, and waits up to `timeoutMs` for the calls in flight.
   * @param {number} timeoutMs
   * @param {Promise<void>} withdrawn Resolves when the shared tools are unregistered. Calls may arrive until then.
   */
  async finish(timeoutMs, withdrawn) {
    this.#drained = new Deferred();
    for (const job of this.#queue) if (isRedeliverable(job)) this.#cancel(job);
    const finished = async () => {
      await withdrawn;
      while (this.#jobs.size) await (this.#drained = new Deferred()).promise;
    };
    await waitWithTimeout(timeoutMs, Promise.race([finished(), this.#connection.ended.promise]));

    const finalResults = [];
    for (const job of this.#jobs.values()) {
      this.#connection.warn(`Closing with a call of ${job.tool.name} unfinished.`);
      if (job.stage === "running" && !job.tool.idempotent) {
        finalResults.push(this.#sendResult(job.call.call_id, errorResult(SHUTDOWN_MESSAGE)).catch(ignore));
      }
      this.#cancel(job);
    }
    if (this.#connection.isConnected) await waitWithTimeout(FINAL_RESULTS_TIMEOUT_MS, Promise.all(finalResults));
  }
}

/**
 * A misspelt timeout must not leave the call waiting forever.
 * @param {api.DetachOptions} options
 */
function checkedDetachOptions(options) {
  const { timeout_ms = 0, ...unknown } = options;
  if (typeof options !== "object" || Object.keys(unknown).length || !(timeout_ms >= 0 && timeout_ms < Infinity)) {
    throw new TypeError("detach takes no argument, or { timeout_ms } with 0 or more milliseconds.");
  }
  return { timeout_ms: Math.ceil(timeout_ms) };
}

/**
 * Whether the kernel delivers the call again if this client ignores it.
 * @param {Job} job
 */
function isRedeliverable(job) {
  return job.needsClaim || Boolean(job.tool.idempotent);
}
