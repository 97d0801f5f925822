// The open session, tab and page live in the URL, so that a link or a reload shows the same thing.

import { report, store } from "./store.js";
import { Watch } from "./session/watch.js";

export function newSessionId(prefix = "chat") {
  return `${prefix}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16).padStart(8, "0")}`;
}

/**
 * A link without `page` leads to a session.
 * @param {Partial<typeof store.route>} change
 */
export function linkTo({ sessionId = store.route.sessionId, tab = store.route.tab, page, item }) {
  return `#${new URLSearchParams({ ...(page && { page }), ...(item && { item }), session: sessionId, tab })}`;
}

/** @param {Partial<typeof store.route>} change */
export function navigate(change) {
  history.pushState(null, "", linkTo(change));
  readLocation();
}

export function followLocation() {
  addEventListener("hashchange", readLocation);
  readLocation();
}

function readLocation() {
  const given = new URLSearchParams(location.hash.slice(1));
  store.route = {
    sessionId: given.get("session") || newSessionId(),
    tab: given.get("tab") || "chat",
    page: given.get("page") ?? "",
    item: given.get("item") ?? "",
  };
  history.replaceState(null, "", linkTo(store.route));
  if (store.watch?.session.id !== store.route.sessionId) watchSession();
  store.changed("route");
}

/** Starts watching the session in the URL, in place of the current session. */
export function watchSession() {
  store.watch?.stop();
  store.watch = undefined;
  if (!store.client) return;
  try {
    store.watch = new Watch(store.client, store.client.session(store.route.sessionId));
  } catch (error) {
    report(error);
    navigate({ sessionId: newSessionId() });
  }
  store.changed("route");
}
