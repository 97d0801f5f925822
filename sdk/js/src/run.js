// A run as its caller sees it: a stream of events, and a result.

/** @import * as api from "../index.js" */
/** @import { Wiring } from "./client.js" */
import { KernelError, hasCode, refusal } from "./errors.js";
import { RUN_ENDINGS, RUN_OPENINGS, Transcript } from "./events.js";
import { Feed, PAGE } from "./feed.js";
import { Outcome } from "./outcome.js";
import { jsonSchemaOf, parse } from "./schemas.js";
import { abortable, ignore, randomId } from "./waiting.js";

/** @typedef {{ command: "session.send" | "session.retry", payload: api.protocol.Send }} Order */

/**
 * @template Output
 * @implements {api.Run<Output>}
 */
export class Run {
  id = "";
  text = "";
  #wiring;
  #sessionId;
  #output;
  #signal;
  /** @type {Order | undefined} */
  #order;
  /** @type {Promise<void> | undefined} */
  #starting;
  /** @type {Promise<api.protocol.RunDetails> | undefined} */
  #ending;
  /** @type {number | undefined} Unknown if the run may have begun before this object did. */
  #cursor;
  #transcript = new Transcript();
  #outcome;
  #isOver = false;
  /** @type {KernelError | undefined} */
  #failure;

  /**
   * @param {Wiring} wiring
   * @param {string} sessionId
   * @param {Order | string} source What starts the run, or the id of one that exists.
   * @param {{ output?: api.Schema<Output>, signal?: AbortSignal }} options
   */
  constructor(wiring, sessionId, source, { output, signal }) {
    this.#wiring = wiring;
    this.#sessionId = sessionId;
    this.#output = output;
    this.#signal = signal;
    if (typeof source === "string") this.id = source;
    else
      this.#order = output
        ? { ...source, payload: { ...source.payload, output_schema: jsonSchemaOf(output) } }
        : source;
    this.#outcome = new Outcome(Boolean(output ?? this.#order?.payload.output_schema));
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
    if (details.status === "failed") throw refusal(details);
    if (!this.#output || details.status !== "completed") return details;
    const { value, problems } = await parse(this.#output, details.output);
    if (problems === undefined) return { ...details, output: value };
    const message = `The answer does not fit the output schema (${problems}); put that rule in the prompt.`;
    throw new KernelError("output_invalid", message, { run_id: this.id, usage: details.usage });
  }

  async cancel() {
    await this.#started();
    return (await this.#wiring.link.request("run.cancel", { run_id: this.id }, { sessionId: this.#sessionId }))
      .cancelled;
  }

  async *[Symbol.asyncIterator]() {
    if (!this.#isOver) yield* this.#unread();
    if (this.#failure) throw this.#failure;
  }

  async *#unread() {
    const signal = this.#signal;
    const feed = new Feed(this.#wiring, this.#sessionId);
    try {
      await Promise.all([feed.open(this.#cursor, signal), this.start()]);
      feed.moveTo((this.#cursor ??= await this.#findOpening(feed.cursor)));
      while (!this.#isOver) {
        const frame = await feed.next(signal);
        this.#cursor = feed.cursor;
        if (!frame) await this.#endIfOver(feed);
        else if (frame.run_id === this.id) yield this.#read(frame);
      }
    } finally {
      feed.close();
    }
  }

  #started() {
    return (this.#starting ??= this.#send());
  }

  async #send() {
    if (!this.#order) return;
    const { command, payload } = this.#order;
    const keyed = { ...payload, idempotency_key: payload.idempotency_key || randomId(), wait: false };
    const sessionId = this.#sessionId;
    this.#order = undefined;
    await this.#wiring.subscriptions.during(sessionId, async (seq) => {
      this.#signal?.throwIfAborted();
      if (!payload.idempotency_key && payload.if_busy !== "steer") this.#cursor = seq;
      this.id = (await this.#wiring.link.request(command, keyed, { sessionId })).run_id;
    });
    // Whether or not anything is waiting for the run just then.
    const signal = this.#signal;
    if (signal) abortable(this.#ended(), signal).catch(() => signal.aborted && this.cancel().catch(ignore));
  }

  #ended() {
    return (this.#ending ??= this.#wiring.subscriptions
      .during(this.#sessionId, () => this.#get(true))
      .catch((error) => {
        if (hasCode(error, "not_found") && this.#outcome.details) return this.#outcome.details;
        // An outage that outlasts `retryForMs` does not end the run, so the result can be asked for again.
        this.#ending = undefined;
        throw error;
      }));
  }

  /** @param {boolean} wait */
  async #get(wait) {
    const where = { sessionId: this.#sessionId, signal: this.#signal };
    const details = await this.#wiring.link.request("run.get", { run_id: this.id, wait }, where);
    if (details.session_id === this.#sessionId) return details;
    throw new KernelError("not_found", `This session has no run ${this.id}; follow it on its own session.`);
  }

  /**
   * Reads the log backwards for a cursor that lies before the run's first event.
   * @param {number} cursor
   */
  async #findOpening(cursor) {
    // Its answer comes behind the opening event of a run that has only just been made.
    await this.#get(false);
    const where = { sessionId: this.#sessionId, signal: this.#signal };
    while ((cursor = Math.max(cursor - PAGE / 2, 0))) {
      const { events } = await this.#wiring.link.request("events.pull", { since_seq: cursor, limit: PAGE }, where);
      if (events.some((frame) => frame.run_id === this.id && RUN_OPENINGS.includes(frame.event_type))) break;
    }
    return cursor;
  }

  /**
   * The log may lack a run's last event, as when its session was deleted while the socket was down.
   * @param {Feed} feed
   */
  async #endIfOver(feed) {
    const details = await this.#get(false);
    if (details.status === "queued" || details.status === "running" || !feed.isDrained) return;
    this.#isOver = true;
    if (details.status === "failed") this.#failure = refusal(details);
  }

  /** @param {api.protocol.EventFrame} frame */
  #read(frame) {
    const event = this.#transcript.read(frame);
    this.#outcome.note(event);
    this.text = event.voided ? this.text.slice(0, -event.voided.length) : this.text + event.text;
    this.#isOver = RUN_ENDINGS.includes(event.type);
    if (event.type === "run.failed") this.#failure = refusal(event.payload);
    return event;
  }
}
