// A run as its caller sees it: a stream of events, and a result.

/** @import * as api from "../../index.js" */
/** @import { ClientContext } from "../client.js" */
import { needsAgent, withAgent } from "../agents.js";
import { KernelError, hasCode, errorFromPayload } from "../errors.js";
import { RUN_END_EVENTS, RUN_START_EVENTS, EventDecoder } from "../events/events.js";
import { EventReader, PAGE_SIZE } from "../events/event-reader.js";
import { RunOutcome } from "./run-outcome.js";
import { jsonSchemaOf, parse } from "../tools/schemas.js";
import { abortable, ignore, randomId } from "../util.js";

/** @typedef {{ command: "session.send" | "session.retry", payload: api.protocol.Send }} RunRequest */

/**
 * @template Output
 * @implements {api.Run<Output>}
 */
export class Run {
  id = "";
  text = "";
  #context;
  #session;
  #output;
  #signal;
  /** @type {RunRequest | undefined} */
  #request;
  /** @type {Promise<void> | undefined} */
  #starting;
  /** @type {Promise<api.protocol.RunDetails> | undefined} */
  #ending;
  /** @type {number | undefined} Undefined if the run may have started before this object was created. */
  #cursor;
  #decoder = new EventDecoder();
  #outcome;
  /** Whether this object's request gave the run all of its options. A retry inherits some, and a join has none. */
  #knowsOptions = false;
  #isOver = false;
  /** @type {KernelError | undefined} */
  #failure;

  /**
   * @param {ClientContext} context
   * @param {api.Session} session
   * @param {RunRequest | string} source The request that starts the run, or the id of an existing run.
   * @param {{ output?: api.Schema<Output>, signal?: AbortSignal }} options
   */
  constructor(context, session, source, { output, signal }) {
    this.#context = context;
    this.#session = session;
    this.#output = output;
    this.#signal = signal;
    if (typeof source === "string") this.id = source;
    else
      this.#request = output
        ? { ...source, payload: { ...source.payload, output_schema: jsonSchemaOf(output) } }
        : source;
    this.#outcome = new RunOutcome(Boolean(output ?? this.#request?.payload.output_schema));
  }

  async start() {
    this.#signal?.throwIfAborted();
    await abortable(this.#started(), this.#signal);
    return this;
  }

  async result() {
    await this.start();
    if (this.#failure) throw this.#failure;
    const details = await abortable(this.#ended(), this.#signal);
    if (details.status === "failed") throw errorFromPayload(details);
    if (!this.#output || details.status !== "completed") return details;
    const { value, problems } = await parse(this.#output, details.output);
    if (problems === undefined) return { ...details, output: value };
    const message = `The answer does not fit the output schema (${problems}); put that rule in the prompt.`;
    throw new KernelError("output_invalid", message, { run_id: this.id, usage: details.usage });
  }

  async cancel() {
    await this.#started();
    return (await this.#context.connection.request("run.cancel", { run_id: this.id }, { sessionId: this.#session.id }))
      .cancelled;
  }

  async *[Symbol.asyncIterator]() {
    if (!this.#isOver) yield* this.#unread();
    if (this.#failure) throw this.#failure;
  }

  async *#unread() {
    const signal = this.#signal;
    const reader = new EventReader(this.#context, this.#session.id);
    try {
      await Promise.all([reader.open(this.#cursor, signal), this.start()]);
      reader.seek((this.#cursor ??= await this.#findStart(reader.cursor)));
      while (!this.#isOver) {
        const frame = await reader.next(signal);
        this.#cursor = reader.cursor;
        if (!frame) await this.#endIfOver(reader);
        else if (frame.run_id === this.id) {
          const event = this.#read(frame);
          if (this.#isOver) await this.#keepResult();
          yield event;
        }
      }
    } finally {
      reader.close();
    }
  }

  /** Fetches the result if events cannot give all of it, because the caller may delete the session next. */
  async #keepResult() {
    if (this.#failure) return;
    // `result` reports any failure.
    if (!this.#knowsOptions || this.#outcome.isIncomplete) await abortable(this.#ended(), this.#signal).catch(ignore);
  }

  #started() {
    return (this.#starting ??= this.#send());
  }

  async #send() {
    if (!this.#request) return;
    const { command, payload } = this.#request;
    const sessionId = this.#session.id;
    this.#request = undefined;
    await this.#context.subscriptions.whileSubscribed(sessionId, async (seq) => {
      const prepared = needsAgent(this.#session, command, payload)
        ? await withAgent(this.#context.connection, this.#session, command, payload, this.#signal)
        : payload;
      const keyed = { ...prepared, idempotency_key: payload.idempotency_key || randomId(), wait: false };
      this.#signal?.throwIfAborted();
      const isNew = !payload.idempotency_key && payload.if_busy !== "steer";
      if (isNew) this.#cursor = seq;
      this.id = (await this.#context.connection.request(command, keyed, { sessionId, sentAtSeq: seq })).run_id;
      this.#knowsOptions = isNew && command === "session.send";
      this.#outcome.setOrigin({
        metadata: payload.metadata,
        account: payload.account ?? "",
        retried: command === "session.retry",
      });
    });
    // Aborting cancels the run even if nothing is waiting for the run at that moment.
    const signal = this.#signal;
    if (signal) abortable(this.#ended(), signal).catch(() => signal.aborted && this.cancel().catch(ignore));
  }

  #ended() {
    return (this.#ending ??= this.#context.subscriptions
      .whileSubscribed(this.#session.id, () => this.#get(true))
      .catch((error) => {
        if (hasCode(error, "not_found") && this.#outcome.details) return this.#outcome.details;
        // An outage longer than `retryForMs` does not end the run, so let the caller ask for the result again.
        this.#ending = undefined;
        throw error;
      }));
  }

  /** @param {boolean} wait */
  async #get(wait) {
    const where = { sessionId: this.#session.id, signal: this.#signal };
    const details = await this.#context.connection.request("run.get", { run_id: this.id, wait }, where);
    if (details.session_id !== this.#session.id) {
      throw new KernelError("not_found", `This session has no run ${this.id}; follow it on its own session.`);
    }
    this.#outcome.setOrigin(details);
    return details;
  }

  /**
   * Reads the event log backwards to find a cursor before the run's first event.
   * @param {number} cursor
   */
  async #findStart(cursor) {
    // If the run has just started, its first event arrives before this response.
    await this.#get(false);
    const where = { sessionId: this.#session.id, signal: this.#signal };
    while ((cursor = Math.max(cursor - PAGE_SIZE / 2, 0))) {
      const { events } = await this.#context.connection.request(
        "events.pull",
        { since_seq: cursor, limit: PAGE_SIZE },
        where,
      );
      if (events.some((frame) => frame.run_id === this.id && RUN_START_EVENTS.includes(frame.event_type))) break;
    }
    return cursor;
  }

  /**
   * Ends the stream if the run is over. The log lacks the last event if the session was deleted in an outage.
   * @param {EventReader} reader
   */
  async #endIfOver(reader) {
    const details = await this.#get(false);
    if (details.status === "queued" || details.status === "running" || !reader.isDrained) return;
    this.#isOver = true;
    if (details.status === "failed") this.#failure = errorFromPayload(details);
  }

  /** @param {api.protocol.EventFrame} frame */
  #read(frame) {
    const event = this.#decoder.read(frame);
    this.#outcome.record(event);
    if (event.type === "run.warning") this.#context.connection.reportWarning(event.payload.message, this.id);
    this.text = event.voided ? this.text.slice(0, -event.voided.length) : this.text + event.text;
    this.#isOver = RUN_END_EVENTS.includes(event.type);
    if (event.type === "run.failed") this.#failure = errorFromPayload(event.payload);
    return event;
  }
}
