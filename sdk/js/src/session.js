// A handle for one conversation. The kernel creates the session on the first write.

/** @import * as api from "../index.js" */
/** @import { ClientContext } from "./client.js" */
import { SessionCommands } from "../generated/commands.js";
import { needsAgent, withAgent } from "./agents.js";
import { callCommand } from "./call-command.js";
import { compact } from "./compaction/compaction.js";
import { KernelError } from "./errors.js";
import { EventDecoder } from "./events/events.js";
import { EventReader } from "./events/event-reader.js";
import { openCalls } from "./tools/open-calls.js";
import { Run } from "./runs/run.js";
import { encodeMedia } from "./tools/tools.js";

/** @implements {api.Session} */
export class Session extends SessionCommands {
  #context;

  /**
   * @param {ClientContext} context
   * @param {string} id
   * @param {api.SessionOptions} options
   */
  constructor(context, id, options) {
    super();
    if (typeof id !== "string" || !/^[^\p{Cc}\p{Cs}]{1,256}$/u.test(id)) {
      throw new KernelError(
        "invalid_request",
        "A session id is a string of 1 to 256 characters, with no control character.",
      );
    }
    const { agent, agent_version, ...unknown } = options;
    if (Object.keys(unknown).length || agent === "" || (!agent && agent_version)) {
      throw new KernelError(
        "invalid_request",
        "A session's options are { agent } or { agent, agent_version }, where agent is a name.",
      );
    }
    this.#context = context;
    this.id = id;
    this.agent = agent;
    this.agent_version = agent_version ?? undefined;
  }

  /** @type {api.Session["call"]} */
  async call(command, payload, options) {
    if (needsAgent(this, command, payload)) {
      payload = await withAgent(this.#context.connection, this, command, payload, options?.signal);
    }
    return callCommand(this.#context, this.id, command, payload, options?.signal);
  }

  /** @type {api.Session["tool"]} */
  tool(tool) {
    return this.#context.registry.add(this.id, tool);
  }

  /** @type {api.Session["openCalls"]} */
  openCalls(options) {
    return openCalls(this, options);
  }

  /** @type {api.Session["unregister"]} */
  unregister(name) {
    return this.#context.registry.remove(this.id, name);
  }

  /** @type {api.Session["send"]} */
  async send(message, options) {
    return this.stream(message, options).result();
  }

  /** @type {api.Session["stream"]} */
  stream(message, { output, signal, images = [], videos, ...options } = {}) {
    const payload = {
      ...options,
      message,
      images: encodeMedia(images, "image"),
      videos: videos && encodeMedia(videos, "video"),
    };
    return new Run(this.#context, this, { command: "session.send", payload }, { output, signal });
  }

  /** @type {api.Session["retry"]} */
  retry({ output, signal, ...payload } = {}) {
    return new Run(this.#context, this, { command: "session.retry", payload }, { output, signal });
  }

  /** @type {api.Session["follow"]} */
  follow(runId, options = {}) {
    if (!runId) throw new KernelError("invalid_request", "The run id is empty; await run.start() before you read it.");
    return new Run(this.#context, this, runId, options);
  }

  async cancel() {
    return (await this.runCancel()).cancelled;
  }

  /** @type {api.Session["events"]} */
  async *events({ since_seq, signal } = {}) {
    const [reader, decoder] = [new EventReader(this.#context, this.id), new EventDecoder()];
    try {
      await reader.open(since_seq, signal);
      for (;;) {
        const frame = await reader.next(signal);
        if (frame) yield decoder.read(frame);
      }
    } finally {
      reader.close();
    }
  }

  /** @type {api.Session["compact"]} */
  compact(options = {}) {
    return compact(this, options);
  }

  /** @type {api.Session["autoCompact"]} */
  autoCompact(options = {}) {
    return this.#context.compactor.start(this.#context, this, options);
  }

  async release() {
    const { compactor, registry } = this.#context;
    await Promise.all([compactor.stop(this), ...registry.names(this.id).map((name) => this.unregister(name))]);
  }
}
