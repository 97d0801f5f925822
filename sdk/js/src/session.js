// One conversation. The kernel creates it at its first change.

/** @import * as api from "../index.js" */
/** @import { Wiring } from "./client.js" */
import { SessionCommands } from "../generated/commands.js";
import { callCommand } from "./calling.js";
import { compact } from "./compaction.js";
import { KernelError } from "./errors.js";
import { Transcript } from "./events.js";
import { Feed } from "./feed.js";
import { Run } from "./run.js";
import { encodeImages } from "./tools.js";

/** @implements {api.Session} */
export class Session extends SessionCommands {
  #client;
  #wiring;

  /**
   * @param {api.Client} client
   * @param {Wiring} wiring
   * @param {string} id
   */
  constructor(client, wiring, id) {
    super();
    if (typeof id !== "string" || !/^[^\p{Cc}\p{Cs}]{1,256}$/u.test(id)) {
      throw new KernelError("invalid_request", "A session id is a string of 1 to 256 characters, none a control one.");
    }
    this.#client = client;
    this.#wiring = wiring;
    this.id = id;
  }

  /** @type {api.Session["call"]} */
  call(command, payload, options) {
    return callCommand(this.#wiring, this.id, command, payload, options?.signal);
  }

  /** @type {api.Session["tool"]} */
  tool(tool) {
    return this.#wiring.registry.add(this.id, tool);
  }

  /** @type {api.Session["unregister"]} */
  unregister(name) {
    return this.#wiring.registry.remove(this.id, name);
  }

  /** @type {api.Session["send"]} */
  async send(message, options) {
    return this.stream(message, options).result();
  }

  /** @type {api.Session["stream"]} */
  stream(message, { output, signal, images = [], ...options } = {}) {
    const payload = { ...options, message, images: encodeImages(images) };
    return new Run(this.#wiring, this.id, { command: "session.send", payload }, { output, signal });
  }

  /** @type {api.Session["retry"]} */
  retry({ output, signal, ...payload } = {}) {
    return new Run(this.#wiring, this.id, { command: "session.retry", payload }, { output, signal });
  }

  /** @type {api.Session["follow"]} */
  follow(runId, options = {}) {
    if (!runId) throw new KernelError("invalid_request", "The run id is empty; await run.start() before you read it.");
    return new Run(this.#wiring, this.id, runId, options);
  }

  async cancel() {
    return (await this.runCancel()).cancelled;
  }

  /** @type {api.Session["events"]} */
  async *events({ since_seq, signal } = {}) {
    const [feed, transcript] = [new Feed(this.#wiring, this.id), new Transcript()];
    try {
      await feed.open(since_seq, signal);
      for (;;) {
        const frame = await feed.next(signal);
        if (frame) yield transcript.read(frame);
      }
    } finally {
      feed.close();
    }
  }

  /** @type {api.Session["compact"]} */
  compact(options = {}) {
    return compact(this.#client, this, options);
  }

  /** @type {api.Session["autoCompact"]} */
  autoCompact(options = {}) {
    return this.#wiring.compactors.start(this.#wiring, this, options);
  }

  async release() {
    this.#wiring.compactors.stop(this.id);
    await Promise.all(this.#wiring.registry.names(this.id).map((name) => this.unregister(name)));
  }
}
