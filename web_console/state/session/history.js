// The newest messages of a session's history. Earlier messages are loaded on request.

/** @import { Session, protocol } from "../../../sdk/js/index.js" */
import { store } from "../store.js";

const PAGE = 50;
const MAX_MESSAGES = 300;

export class History {
  /** @type {protocol.Message[]} */
  messages = [];
  /** The number of messages before `messages`. Always a multiple of the page size. */
  earlier = 0;
  #session;
  #signal;
  #queue = Promise.resolve();

  /**
   * @param {Session} session
   * @param {AbortSignal} signal
   */
  constructor(session, signal) {
    this.#session = session;
    this.#signal = signal;
  }

  /** @param {number} total How many messages the session has. */
  catchUp(total) {
    return this.#enqueue(async () => {
      if (!this.messages.length || total - this.earlier - this.messages.length > MAX_MESSAGES) {
        const earlier = Math.max(Math.floor(total / PAGE) - 1, 0) * PAGE;
        [this.messages, this.earlier] = [await this.#read(earlier, total), earlier];
      } else {
        const known = this.earlier + this.messages.length;
        this.messages = this.messages.concat(await this.#read(known, total, this.messages.at(-1)));
      }
    });
  }

  loadEarlier() {
    return this.#enqueue(async () => {
      const earlier = Math.max(this.earlier - PAGE, 0);
      this.messages = (await this.#read(earlier, this.earlier)).concat(this.messages);
      this.earlier = earlier;
    });
  }

  /** Frees the oldest messages. Call it only when the user is scrolled to the end. */
  dropOldest() {
    if (this.messages.length <= MAX_MESSAGES) return;
    void this.#enqueue(async () => {
      const surplus = Math.max(Math.ceil((this.messages.length - MAX_MESSAGES) / PAGE), 0) * PAGE;
      this.messages = this.messages.slice(surplus);
      this.earlier += surplus;
    });
  }

  /** @param {string} messageId */
  reload(messageId) {
    return this.#enqueue(async () => {
      const index = this.messages.findIndex(({ message_id }) => message_id === messageId);
      if (index < 0) return;
      const from = this.earlier + index;
      this.messages.splice(index, 1, ...(await this.#read(from, from + 1, this.messages[index - 1])));
    });
  }

  recheckHidden() {
    return this.#enqueue(() => this.#reloadFlags());
  }

  /**
   * Runs several edits of the context, and shows only their final result.
   * @param {(messages: protocol.Message[]) => Promise<void>} edit
   */
  changeTogether(edit) {
    return this.#enqueue(() => edit(this.messages).then(() => this.#reloadFlags()));
  }

  async #reloadFlags() {
    const fresh = await this.#read(this.earlier, this.earlier + this.messages.length, undefined, true);
    fresh.forEach(({ hidden, excluded }, index) => Object.assign(this.messages[index], { hidden, excluded }));
  }

  /**
   * @param {number} from The start of a page, unless `after` is given.
   * @param {number} to
   * @param {protocol.Message} [after]
   */
  async #read(from, to, after, omit_media = false) {
    /** @type {protocol.Message[]} */
    const read = [];
    while (from + read.length < to) {
      const after_message_id = (read.at(-1) ?? after)?.message_id;
      const where = after_message_id ? { after_message_id, limit: 4 * PAGE } : { page: from / PAGE, limit: PAGE };
      const { messages } = await this.#session.messages({ ...where, omit_media }, { signal: this.#signal });
      if (!messages.length) break;
      read.push(...messages);
    }
    return read.slice(0, to - from);
  }

  /** @param {() => Promise<void>} change */
  #enqueue(change) {
    const done = this.#queue.then(change).then(() => store.changed("history"));
    this.#queue = done.catch(() => {});
    return done;
  }
}
