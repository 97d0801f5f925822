// Unsent messages. The text survives a reload. Attachments are too large for the browser's storage, so they do not.

/** @import { protocol } from "../../sdk/js/index.js" */
import { tabStorage } from "./storage.js";
import { store } from "./store.js";

/** @typedef {{ text: string, blocks: protocol.Message["content"] }} Content */

const PREFIX = "draft:";
/** @type {Map<string, Draft>} By session id. */
const drafts = new Map();

class Draft {
  /** @type {Content["blocks"]} */
  blocks = [];
  #key;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#key = PREFIX + sessionId;
    this.text = tabStorage.get(this.#key);
  }

  /** @param {Partial<Content>} change */
  update(change) {
    Object.assign(this, change);
    tabStorage.set(this.#key, this.text);
    store.changed("live");
  }
}

/** @param {string} sessionId */
export function draftOf(sessionId) {
  const draft = drafts.get(sessionId) ?? new Draft(sessionId);
  drafts.set(sessionId, draft);
  return draft;
}

export function discardDrafts() {
  drafts.clear();
  tabStorage.removeAll(PREFIX);
}
