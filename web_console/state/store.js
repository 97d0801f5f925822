// The console's state. Code that changes it reports a topic, and panels redraw at most once per animation frame.

/** @import { Client, protocol } from "../../sdk/js/index.js" */
/** @import { Watch } from "./session/watch.js" */
import { KernelError } from "../../sdk/js/index.js";
import { inPlainWords } from "../lib/error-wording.js";

/**
 * `session`: the open session's state changed. `activity`: it had an event other than a delta. `tenant`: the sessions
 * or the approvals were listed.
 * @typedef {"connection" | "route" | "tenant" | "session" | "activity" | "history" | "live" | "events" | "frames"
 *   | "notices"} Topic
 * @typedef {{ id: number, text: string, isError: boolean }} Notice
 */

const NOTICE_MS = 2500;
const MAX_NOTICES = 3;

class Store {
  /** @type {"connecting" | "connected" | "reconnecting" | "signed_out"} */
  status = "connecting";
  /** Why there is no connection. */
  problem = "";
  /** @type {Client | undefined} */
  client;
  /** If `page` is set, that page is shown in place of the session. `item` is what the page has open. */
  route = { sessionId: "", tab: "chat", page: "", item: "" };
  /** @type {Watch | undefined} The open session. */
  watch;
  /** @type {protocol.SessionQuery} */
  sessionQuery = {};
  /** @type {protocol.SessionPage | undefined} */
  sessions;
  /** @type {protocol.SessionSummary | undefined} The open session's entry, even if a filter leaves it out. */
  openSession;
  /** @type {Map<string, protocol.ActiveRun>} By session id. */
  running = new Map();
  /** @type {protocol.Approval[]} The tenant's approvals that wait for a decision. */
  inbox = [];
  /** @type {Pick<protocol.CallList, "calls" | "has_more">} The tenant's oldest detached calls. */
  questions = { calls: [], has_more: false };
  /** @type {Notice[]} */
  notices = [];
  /** @type {Set<(changed: Set<Topic>) => void>} */
  #listeners = new Set();
  /** @type {Set<Topic>} */
  #changed = new Set();

  get isReadOnly() {
    return this.client?.hello.role === "observer";
  }

  /** @param {(changed: Set<Topic>) => void} listener */
  listen(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** @param {...Topic} topics */
  changed(...topics) {
    if (!this.#changed.size) {
      requestAnimationFrame(() => {
        const changed = this.#changed;
        this.#changed = new Set();
        for (const listener of this.#listeners) listener(changed);
      });
    }
    for (const topic of topics) this.#changed.add(topic);
  }
}

export const store = new Store();
let lastNotice = 0;

/**
 * An error stays until it is dismissed.
 * @param {string} text
 */
export function notify(text, isError = false) {
  const notice = { id: ++lastNotice, text, isError };
  store.notices = [...store.notices.filter((each) => each.text !== text), notice].slice(-MAX_NOTICES);
  store.changed("notices");
  if (!isError) setTimeout(() => dismiss(notice), NOTICE_MS);
}

/** @param {Notice} notice */
export function dismiss(notice) {
  store.notices = store.notices.filter((each) => each !== notice);
  store.changed("notices");
}

/** @param {unknown} error */
export function messageOf(error) {
  return inPlainWords(error);
}

/** @param {unknown} error */
export function report(error) {
  notify(messageOf(error), true);
}

/**
 * Reports a failure of background work. A lost connection is skipped, because the banner already shows it.
 * @param {unknown} error
 */
export function reportUnlessOffline(error) {
  const isOffline = error instanceof KernelError && ["unreachable", "closed"].includes(error.code);
  if (!isOffline && !(error instanceof DOMException && error.name === "AbortError")) report(error);
}

/**
 * Returns the id of a session that has no title or is not listed.
 * @param {string} sessionId
 */
export function titleOf(sessionId) {
  const listed = [store.openSession, ...(store.sessions?.sessions ?? [])].find(
    (each) => each?.session_id === sessionId,
  );
  return listed?.title || listed?.default_title || sessionId;
}

/**
 * @param {protocol.ActiveRun | null | undefined} run
 * @param {string} sessionId
 */
export function statusOf(run, sessionId) {
  if (store.inbox.some((approval) => approval.session_id === sessionId)) return "needs approval";
  if (!run) return "";
  if (run.status === "cancelling") return "cancelling";
  return run.phase === "model" ? "running" : run.phase;
}
