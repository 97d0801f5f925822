// What the page knows. The hub's process holds the truth, and the page asks it for changes.

/** @import { Entry, Snapshot } from "./api.js" */
import { sleep } from "../lib/throttle.js";
import { setToken } from "../state/credentials.js";
import { dismiss, messageOf, store } from "../state/store.js";
import { call, Refusal } from "./api.js";

const PAGE_SIZE = 100;
const PAUSE_MS = 80;
const RETRY_MS = 1000;

export const hub = {
  /** @type {Snapshot | undefined} */
  snapshot: undefined,
  /** @type {Map<number, Entry>} The entries of the open conversation, oldest first. */
  entries: new Map(),
  conversationId: location.hash.slice(1),
  /** Whether `snapshot` is about the open conversation. */
  isLoaded: false,
  search: "",
  limit: PAGE_SIZE,
  isSignedOut: false,
  /** Why there is no connection. */
  problem: "",
  get isReadOnly() {
    return this.snapshot?.role === "observer";
  },
  get agents() {
    return this.snapshot?.agents ?? [];
  },
};

let redraw = () => {};
let polling = new AbortController();

/** @param {() => void} draw */
export function followHub(draw) {
  redraw = draw;
  addEventListener("hashchange", openFromLocation);
  document.addEventListener("visibilitychange", refresh);
  refresh();
}

function openFromLocation() {
  if (hub.conversationId === location.hash.slice(1)) return;
  Object.assign(hub, { conversationId: location.hash.slice(1), entries: new Map(), isLoaded: false });
  for (const notice of store.notices) dismiss(notice);
  redraw();
  refresh();
}

/** @param {string} id Empty for a new conversation. */
export function openConversation(id) {
  location.hash = id;
  openFromLocation();
}

/** @param {string} search */
export function searchConversations(search) {
  Object.assign(hub, { search, limit: PAGE_SIZE });
  refresh();
}

export function listMoreConversations() {
  hub.limit += PAGE_SIZE;
  refresh();
}

/** @param {string} token */
export async function signIn(token) {
  await call("GET", "state", { bearer: token });
  setToken(token);
  Object.assign(hub, { isSignedOut: false, problem: "" });
  refresh();
}

export function signOut(problem = "") {
  polling.abort();
  setToken("");
  Object.assign(hub, { snapshot: undefined, entries: new Map(), isLoaded: false, search: "" });
  Object.assign(hub, { isSignedOut: true, problem });
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  redraw();
}

/** Asks again now, without waiting for a change. */
export function refresh() {
  polling.abort();
  polling = new AbortController();
  if (!hub.isSignedOut) void poll(polling.signal);
}

/** @param {AbortSignal} signal */
async function poll(signal) {
  for (let wait = false; !signal.aborted; wait = !hub.problem) {
    const since = (hub.isLoaded && hub.snapshot?.revision) || 0;
    const query = { conversation: hub.conversationId, search: hub.search, limit: `${hub.limit}` };
    try {
      /** @type {Snapshot} */
      const snapshot = await call("GET", "state", { query: { ...query, since: `${since}`, wait: `${wait}` }, signal });
      if (signal.aborted) return;
      if (!snapshot.conversation) hub.entries.clear();
      for (const entry of snapshot.conversation?.entries ?? []) hub.entries.set(entry.id, entry);
      Object.assign(hub, { snapshot, isLoaded: true, problem: "" });
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof Refusal && [401, 403].includes(error.status)) {
        return signOut(hub.snapshot ? "The kernel no longer accepts your token. Sign in with another." : "");
      }
      hub.problem = messageOf(error);
    }
    redraw();
    // A browser allows only six connections to a server, for all tabs together.
    if (document.hidden) return;
    await sleep(hub.problem ? RETRY_MS : PAUSE_MS);
  }
}
