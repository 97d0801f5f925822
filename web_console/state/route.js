// The open session and tab live in the URL, so that a link or a reload shows the same thing.

import { report, store } from "./store.js";
import { Watch } from "./watch.js";

export function newSessionId(prefix = "chat") {
  return `${prefix}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(16).padStart(8, "0")}`;
}

/** @param {{ sessionId?: string, tab?: string }} change */
export function linkTo(change) {
  const { sessionId, tab } = { ...store.route, ...change };
  return `#${new URLSearchParams({ session: sessionId, tab })}`;
}

/** @param {{ sessionId?: string, tab?: string }} change */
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
  store.route = { sessionId: given.get("session") || newSessionId(), tab: given.get("tab") || "chat" };
  history.replaceState(null, "", linkTo({}));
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
