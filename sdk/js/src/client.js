// The client: a connection to a kernel that serves any number of sessions.

/** @import * as api from "../index.js" */
import { KernelCommands } from "../generated/commands.js";
import { callCommand } from "./call-command.js";
import { Compactor } from "./compaction/compactor.js";
import { addressOf } from "./transport/socket.js";
import { Executor } from "./tools/executor.js";
import { Connection } from "./transport/connection.js";
import { Feed } from "./events/feed.js";
import { Hooks } from "./hooks.js";
import { answer, openCalls } from "./tools/open-calls.js";
import { Registry } from "./tools/registry.js";
import { Session } from "./session.js";
import { Subscriptions } from "./events/subscriptions.js";
import { ignore, randomId } from "./util.js";

/**
 * The parts of the client that sessions and runs use.
 * @typedef {object} ClientContext
 * @property {Connection} connection
 * @property {Subscriptions} subscriptions
 * @property {Registry} registry
 * @property {Compactor} compactor
 */

/**
 * @param {string | api.ConnectOptions} [url]
 * @param {api.ConnectOptions} [options]
 * @returns {Promise<api.Client>}
 */
export async function connect(url, options = {}) {
  options = typeof url === "object" && !(url instanceof URL) ? url : { ...options, url: url ? `${url}` : options.url };
  const limit = options.maxConcurrentTools ?? 64;
  if (!(limit >= 1)) throw new RangeError(`maxConcurrentTools is ${limit}; give 1 or more.`);
  return new Client(await Connection.open(addressOf(options.url, options.token), options), Math.floor(limit));
}

/** @implements {api.Client} */
class Client extends KernelCommands {
  #context;
  #executor;
  #hooks;
  /** @type {Promise<void> | undefined} */
  #closing;

  /**
   * @param {Connection} connection
   * @param {number} maxConcurrentTools
   */
  constructor(connection, maxConcurrentTools) {
    super();
    const [subscriptions, registry] = [new Subscriptions(connection), new Registry(connection)];
    this.#context = { connection, subscriptions, registry, compactor: new Compactor() };
    this.#executor = new Executor(connection, registry, maxConcurrentTools);
    this.#hooks = new Hooks(connection);
    // Subscriptions are restored first, so that no event caused by the other listeners is missed.
    connection.listeners.push(subscriptions, this.#hooks, registry, this.#executor);
    this.url = connection.address.url;
    this.closed = connection.ended.promise.then(() => {
      if (connection.failure?.code !== "closed") throw connection.failure;
      return this.#closing;
    });
    this.closed.catch(ignore);
  }

  get hello() {
    return this.#context.connection.hello;
  }

  get isConnected() {
    return this.#context.connection.isConnected;
  }

  /** @type {api.Client["session"]} */
  session(id = `session-${randomId()}`, options = {}) {
    return new Session(this.#context, id, options);
  }

  /** @type {api.Client["call"]} */
  call(command, payload, options) {
    return callCommand(this.#context, "", command, payload, options?.signal);
  }

  /** @type {api.Client["tool"]} */
  tool(tool) {
    return this.#context.registry.add("", tool);
  }

  /** @type {api.Client["openCalls"]} */
  openCalls(options) {
    return openCalls(this, options);
  }

  /** @type {api.Client["answer"]} */
  answer(callId, result, options) {
    return answer(this.#context.connection, callId, result, options);
  }

  /** @type {api.Client["unregister"]} */
  unregister(name) {
    return this.#context.registry.remove("", name);
  }

  /** @type {api.Client["hook"]} */
  hook(name, handler, options) {
    return this.#hooks.add(name, handler, options);
  }

  /** @type {api.Client["unregisterHook"]} */
  unregisterHook(name) {
    return this.#hooks.remove(name);
  }

  /** @type {api.Client["feed"]} */
  feed(options) {
    return new Feed(this.#context.connection, options);
  }

  /** @type {api.Client["close"]} */
  close({ timeoutMs = 30_000 } = {}) {
    const { connection, registry } = this.#context;
    return (this.#closing ??= this.#executor.finish(timeoutMs, registry.withdrawAll()).then(() => connection.close()));
  }
}
