// The sidebar's list of sessions.

/** @import { Client, protocol } from "../../sdk/js/index.js" */
import { throttled } from "../lib/throttle.js";
import { reportUnlessOffline, store } from "./store.js";

const SESSIONS_PER_PAGE = 50;
// A search reads every message of the tenant, so it is repeated only after this many times its own duration.
const SEARCH_PAUSE_FACTOR = 10;

let nextListing = 0;

/** @param {protocol.SessionQuery} change */
export function filterSessions(change) {
  store.sessionQuery = { ...store.sessionQuery, page: 0, ...change };
  void listFiltered();
}

const listFiltered = throttled(async () => store.client && list(store.client), reportUnlessOffline);

/** @param {Client} client */
export async function refreshSessions(client) {
  if (performance.now() >= nextListing) await list(client);
  const stored = store.watch?.info?.session;
  const isOpen = (/** @type {protocol.SessionSummary} */ each) => each.session_id === stored?.session_id;
  let open = store.sessions?.sessions.find(isOpen);
  if (stored && !open) {
    open = (await client.sessionList({ query: stored.session_id, status: stored.status })).sessions.find(isOpen);
  }
  if (store.client === client) store.openSession = open;
}

/** @param {Client} client */
async function list(client) {
  const [query, began] = [store.sessionQuery, performance.now()];
  const sessions = await client.sessionList({ ...query, search_messages: true, limit: SESSIONS_PER_PAGE });
  if (query !== store.sessionQuery) return;
  nextListing = query.query ? began + (performance.now() - began) * SEARCH_PAUSE_FACTOR : 0;
  store.sessions = sessions;
  store.changed("tenant");
}
