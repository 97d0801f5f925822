// The connection to a kernel. One serves any number of sessions.

/** @import * as api from "../index.js" */
import { KernelCommands } from "../generated/commands.js";
import { callCommand } from "./calling.js";
import { Compactors } from "./compactors.js";
import { addressOf } from "./dial.js";
import { Executor } from "./executor.js";
import { Link } from "./link.js";
import { Registry } from "./registry.js";
import { Session } from "./session.js";
import { Subscriptions } from "./subscriptions.js";
import { ignore, randomId } from "./waiting.js";

/** @typedef {{ link: Link, subscriptions: Subscriptions, registry: Registry, compactors: Compactors }} Wiring */

/**
 * @param {string | api.ConnectOptions} [url]
 * @param {api.ConnectOptions} [options]
 * @returns {Promise<api.Client>}
 */
export async function connect(url, options = {}) {
  options = typeof url === "object" && !(url instanceof URL) ? url : { ...options, url: url ? `${url}` : options.url };
  const limit = options.maxConcurrentTools ?? 64;
  if (!(limit >= 1)) throw new RangeError(`maxConcurrentTools is ${limit}; give 1 or more.`);
  return new Client(await Link.open(addressOf(options.url, options.token), options), Math.floor(limit));
}

/** @implements {api.Client} */
class Client extends KernelCommands {
  #wiring;
  #executor;
  /** @type {Promise<void> | undefined} */
  #closing;

  /**
   * @param {Link} link
   * @param {number} maxConcurrentTools
   */
  constructor(link, maxConcurrentTools) {
    super();
    const [subscriptions, registry] = [new Subscriptions(link), new Registry(link)];
    this.#wiring = { link, subscriptions, registry, compactors: new Compactors() };
    this.#executor = new Executor(link, registry, maxConcurrentTools);
    // Subscriptions are first, so that nothing which a new socket sets off is missed.
    link.listeners.push(subscriptions, registry, this.#executor);
    this.url = link.address.url;
    this.closed = link.ended.promise.then(() => {
      if (link.failure?.code !== "closed") throw link.failure;
      return this.#closing;
    });
    this.closed.catch(ignore);
  }

  get hello() {
    return this.#wiring.link.hello;
  }

  get isConnected() {
    return this.#wiring.link.isConnected;
  }

  /** @type {api.Client["session"]} */
  session(id = `session-${randomId()}`) {
    return new Session(this, this.#wiring, id);
  }

  /** @type {api.Client["call"]} */
  call(command, payload, options) {
    return callCommand(this.#wiring, "", command, payload, options?.signal);
  }

  /** @type {api.Client["tool"]} */
  tool(tool) {
    return this.#wiring.registry.add("", tool);
  }

  /** @type {api.Client["unregister"]} */
  unregister(name) {
    return this.#wiring.registry.remove("", name);
  }

  /** @type {api.Client["close"]} */
  close({ timeoutMs = 30_000 } = {}) {
    const { link, registry } = this.#wiring;
    return (this.#closing ??= this.#executor.finish(timeoutMs, registry.withdrawAll()).then(() => link.close()));
  }
}
