// Follows the tenant's feed by long polling.

/** @import * as api from "../../index.js" */
/** @import { Connection } from "../transport/connection.js" */

const WAIT_MS = 30_000;

/** @implements {api.Feed} */
export class Feed {
  #connection;
  #cursor;
  #signal;

  /**
   * @param {Connection} connection
   * @param {api.FeedOptions} options
   */
  constructor(connection, { cursor, signal, ...unknown } = {}) {
    if (Object.keys(unknown).length) throw new TypeError("feed takes no argument, or { cursor, signal }.");
    this.#connection = connection;
    this.#cursor = cursor;
    this.#signal = signal;
  }

  get cursor() {
    return this.#cursor;
  }

  async start() {
    if (this.#cursor !== "now") return this;
    // A long poll from "now" that is sent again after a reconnect would skip the items of the outage.
    const { next_cursor } = await this.#pull(0);
    if (this.#cursor === "now") this.#cursor = next_cursor;
    return this;
  }

  async *[Symbol.asyncIterator]() {
    await this.start();
    for (;;) {
      const { items, next_cursor } = await this.#pull(WAIT_MS);
      for (const item of items) {
        this.#signal?.throwIfAborted();
        this.#cursor = item.cursor;
        yield item;
      }
      this.#cursor = next_cursor;
    }
  }

  /** @param {number} wait_ms */
  #pull(wait_ms) {
    return this.#connection.request("feed.pull", { cursor: this.#cursor, wait_ms }, { signal: this.#signal });
  }
}
