// The console's connection, its token, and what it polls of the tenant.

import { KernelError, connect } from "../../sdk/js/index.js";
import { paced, sleep } from "../lib/pace.js";
import { frameLog } from "./frame-log.js";
import { watchSession } from "./route.js";
import { inTab } from "./saved.js";
import { messageOf, notify, reportUnlessOffline, store } from "./store.js";

const POLL_MS = 1500;
const SESSIONS_A_PAGE = 50;
// A click that waited out a long outage would take effect when nobody expects it.
const RETRY_FOR_MS = 15_000;

const named = document.querySelector('meta[name="kernel-url"]')?.getAttribute("content") ?? "";
/** Relative to the page, so that the console also works under a proxy's path. */
export const kernelUrl = new URL(named, location.href).href.replace(/^http/, "ws");
export let token = inTab.get("token");

/** Keeps trying until the kernel answers or asks for a token. */
export async function openConnection() {
  for (;;) {
    try {
      return await signIn(token);
    } catch (error) {
      if (isRefusal(error)) return signOut(token && "The saved token is no longer accepted.");
      store.problem = messageOf(error);
      store.changed("connection");
      await sleep(POLL_MS);
    }
  }
}

/** @param {string} given */
export async function signIn(given) {
  store.client = await connect(kernelUrl, {
    token: given,
    retryForMs: RETRY_FOR_MS,
    onWarning: (message) => notify(message, true),
    onFrame: (direction, text) => frameLog.add(direction, text),
    onStatus(status, error) {
      if (status === "closed" || !store.client) return;
      if (isRefusal(error)) return signOut(token && "The kernel no longer accepts this token.");
      store.status = status;
      store.changed("connection");
      if (status === "connected") void poll();
    },
  });
  inTab.set("token", (token = given));
  [store.status, store.problem] = ["connected", ""];
  watchSession();
  store.changed("connection");
  void poll();
}

export function signOut(problem = "") {
  void store.client?.close({ timeoutMs: 0 });
  inTab.set("token", (token = ""));
  Object.assign(store, { client: undefined, sessions: undefined, sessionQuery: {}, inbox: [], problem });
  store.status = "signed_out";
  watchSession();
  frameLog.close();
  store.changed("connection", "route");
}

/** @param {unknown} error */
export function isRefusal(error) {
  return error instanceof KernelError && error.code === "unauthorized";
}

/** Events come only from sessions that are subscribed to, so the tenant as a whole is polled. */
export const poll = paced(async () => {
  const { client } = store;
  if (!client?.isConnected) return;
  if (store.watch?.isBroken) watchSession();
  const [sessions, running, inbox] = await Promise.all([
    client.sessionList({ ...store.sessionQuery, limit: SESSIONS_A_PAGE }),
    client.runtimeSessions(),
    client.approvalList({ status: "committed" }),
  ]);
  store.sessions = sessions;
  store.running = new Map(running.runs.map((run) => [run.session_id, run]));
  store.inbox = inbox.approvals;
  store.changed("tenant");
  // No event tells of a new provider, prompt or threshold.
  const { watch } = store;
  const listed = sessions.sessions.find(({ session_id }) => session_id === watch?.session.id);
  if (listed && watch?.info && listed.updated_at !== watch.info.session?.updated_at) void watch.refresh();
}, reportUnlessOffline);

setInterval(() => document.hidden || poll(), POLL_MS);
store.listen((changed) => changed.has("activity") && poll());
