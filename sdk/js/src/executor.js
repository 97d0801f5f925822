// Running tool calls: claim, run once, and keep the result until the kernel has it.

/** @import * as api from "../index.js" */
/** @import { Link } from "./link.js" */
/** @import { Registry } from "./registry.js" */
/** @import { Outcome } from "./tools.js" */
import { describe, hasCode } from "./errors.js";
import { errorOutcome, runHandler } from "./tools.js";
import { Deferred, atMost, ignore, randomId } from "./waiting.js";

/**
 * @typedef {object} Job
 * @property {api.Tool<any>} tool
 * @property {api.ToolCall} call
 * @property {boolean} needsClaim
 * @property {string} claimId
 * @property {"queued" | "claiming" | "running" | "reporting"} stage
 * @property {AbortController} stop
 * @property {unknown[]} progress The value on its way to the kernel, and the newest one after it.
 */

// The kernel never asks for a settled call again; this is for frames that something between us repeats.
const REMEMBERED_CALLS = 10_000;
const LAST_WORDS_MS = 2000;
const CUT_SHORT = "The tool's process shut down while the tool was running. It may or may not have had its effect.";

export class Executor {
  /** @type {Map<string, Job>} */
  #jobs = new Map();
  /** @type {Set<Job>} */
  #queue = new Set();
  /** @type {Set<string>} */
  #ran = new Set();
  /** @type {Deferred | undefined} Set while closing, and resolved when no call is in hand. */
  #drained;
  #link;
  #registry;
  #freeSlots;

  /**
   * @param {Link} link
   * @param {Registry} registry
   * @param {number} limit
   */
  constructor(link, registry, limit) {
    this.#link = link;
    this.#registry = registry;
    this.#freeSlots = limit;
  }

  /** @param {api.protocol.EventFrame} event */
  received(event) {
    if (event.event_type === "tool.call.request") this.#requested(event);
    else if (event.event_type === "tool.call.cancelled") this.#cancel(this.#jobs.get(event.payload.call_id));
  }

  /** @param {api.protocol.EventFrame} event */
  #requested({ payload, session_id, run_id }) {
    // A copy, since the session's readers get the same event.
    const request = /** @type {api.protocol.ToolCallRequest} */ (structuredClone(payload));
    const known = this.#jobs.get(request.call_id);
    if (known) known.needsClaim &&= request.ack;
    if (known || this.#ran.has(request.call_id)) return;
    const tool = this.#registry.find(request.tool_session_id, request.tool_name)?.tool;
    if (!tool) {
      // With no claim to wait for, the kernel takes this connection to be running it.
      const outcome = errorOutcome(`The tool was not run, because its client no longer serves ${request.tool_name}.`);
      if (!request.ack) this.#sendResult(request.call_id, outcome).catch(ignore);
      return;
    }
    const stop = new AbortController();
    const progress = (/** @type {unknown} */ value) => void this.#progress(job, value);
    const call = { ...request, session_id, run_id, signal: stop.signal, progress };
    /** @type {Job} */
    const job = { tool, call, needsClaim: request.ack, claimId: randomId(), stage: "queued", stop, progress: [] };
    if (this.#drained && canGoElsewhere(job)) return;
    this.#jobs.set(request.call_id, job);
    this.#queue.add(job);
    this.#fillSlots();
  }

  /** The claim comes after the wait for a slot, so that a call stuck here can go to a replica that has room. */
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
      const outcome = await this.#claimAndRun(job).finally(() => {
        job.stage = "reporting";
        this.#freeSlots++;
        this.#fillSlots();
      });
      if (outcome) await this.#report(job.call.call_id, outcome);
    } catch (error) {
      if (!hasCode(error, "closed", "not_found")) this.#link.warn(`A call of ${job.tool.name} is unanswered.`, error);
    } finally {
      this.#remove(job);
    }
  }

  /** @param {Job} job */
  async #claimAndRun(job) {
    const { signal, call_id } = job.call;
    job.stage = "claiming";
    // While the claim was on its way, the call may have come again with no need of one.
    if (job.needsClaim && !(await this.#claim(job)).claimed && job.needsClaim) return undefined;
    if (signal.aborted) return undefined;
    job.stage = "running";
    this.#ran.add(call_id);
    if (this.#ran.size > REMEMBERED_CALLS) this.#ran.delete(this.#ran.values().next().value ?? "");
    try {
      return await runHandler(job.tool, job.call);
    } catch (error) {
      if (signal.aborted) return undefined;
      this.#link.warn(`The tool ${job.tool.name} threw.`, error);
      return errorOutcome(describe(error));
    }
  }

  /** @param {Job} job */
  #claim({ call, claimId }) {
    const claim = { call_id: call.call_id, claim_id: claimId };
    return this.#link.request("tool.call.ack", claim, { persistence: "until_answered" });
  }

  /**
   * @param {string} call_id
   * @param {Outcome} outcome
   */
  #sendResult(call_id, outcome) {
    return this.#link.request("tool.execute.result", { call_id, ...outcome }, { persistence: "until_answered" });
  }

  /**
   * @param {string} callId
   * @param {Outcome} outcome
   */
  async #report(callId, outcome) {
    try {
      await this.#sendResult(callId, outcome);
    } catch (error) {
      if (hasCode(error, "closed", "not_found")) throw error;
      this.#link.warn(`The result of call ${callId} was refused.`, error);
      await this.#sendResult(callId, errorOutcome(`The tool ran, but its result was refused. ${describe(error)}`));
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
      await this.#link.request("tool.call.progress", report).catch((error) => {
        if (hasCode(error, "invalid_request", "limit_exceeded")) this.#link.warn("Progress was dropped.", error);
      });
      job.progress.shift();
    }
  }

  /** Says which calls are still in hand, and learns which were given up meanwhile. */
  connected() {
    for (const job of this.#jobs.values()) {
      // A queued call that needs a claim finds out when it claims.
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
    if (job.tool.idempotent) return (await this.#link.request("tool.call.status", call)).state !== "settled";
    return (await this.#link.request("tool.call.progress", call)).accepted;
  }

  /**
   * A handler cannot be stopped. It keeps its slot, and the kernel keeps its result as a late one.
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
   * Takes no more calls that could go elsewhere, and gives those in hand some time.
   * @param {number} timeoutMs
   * @param {Promise<void>} withdrawn Calls may be on their way until then.
   */
  async finish(timeoutMs, withdrawn) {
    this.#drained = new Deferred();
    for (const job of this.#queue) if (canGoElsewhere(job)) this.#cancel(job);
    const finished = async () => {
      await withdrawn;
      while (this.#jobs.size) await (this.#drained = new Deferred()).promise;
    };
    await atMost(timeoutMs, Promise.race([finished(), this.#link.ended.promise]));

    const lastWords = [];
    for (const job of this.#jobs.values()) {
      this.#link.warn(`Closing with a call of ${job.tool.name} unfinished.`);
      if (job.stage === "running" && !job.tool.idempotent) {
        lastWords.push(this.#sendResult(job.call.call_id, errorOutcome(CUT_SHORT)).catch(ignore));
      }
      this.#cancel(job);
    }
    if (this.#link.isConnected) await atMost(LAST_WORDS_MS, Promise.all(lastWords));
  }
}

/**
 * Whether the kernel hands the call over again if it is left alone.
 * @param {Job} job
 */
function canGoElsewhere(job) {
  return job.needsClaim || Boolean(job.tool.idempotent);
}
