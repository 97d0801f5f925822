// The console's connection: signing in and out, and polling the tenant's sessions.

import { KernelError, connect } from "../../sdk/js/index.js";
import { sleep, throttled } from "../lib/throttle.js";
import { kernelUrl, setToken, token } from "./credentials.js";
import { discardDrafts } from "./drafts.js";
import { frameLog } from "./frame-log.js";
import { followInbox, reloadQuestions } from "./inbox.js";
import { watchSession } from "./route.js";
import { refreshSessions } from "./sessions.js";
import { messageOf, notify, reportUnlessOffline, store } from "./store.js";

const POLL_MS = 1500;
// Keep this short, or a click during an outage could take effect long after the user expects.
const RETRY_FOR_MS = 15_000;

/** Keeps trying until the kernel answers or asks for a token. */
export async function openConnection() {
  for (;;) {
    try {
      return await signIn(token);
    } catch (error) {
      if (isUnauthorized(error)) return signOut(token && "The saved token is no longer accepted.");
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
      if (isUnauthorized(error)) return signOut(token && "The kernel no longer accepts this token.");
      store.status = status;
      store.changed("connection");
      if (status === "connected") void poll();
    },
  });
  setToken(given);
  [store.status, store.problem] = ["connected", ""];
  watchSession();
  store.changed("connection");
  void poll();
  void followInbox(store.client);
}

export function signOut(problem = "") {
  void store.client?.close({ timeoutMs: 0 });
  setToken("");
  discardDrafts();
  Object.assign(store, { client: undefined, sessions: undefined, openSession: undefined, sessionQuery: {}, problem });
  [store.inbox, store.questions] = [[], { calls: [], has_more: false }];
  store.status = "signed_out";
  watchSession();
  frameLog.close();
  store.changed("connection", "route");
}

/** @param {unknown} error */
export function isUnauthorized(error) {
  return error instanceof KernelError && error.code === "unauthorized";
}

/** Polls the tenant's sessions, because the feed has no item for a new session, a new message or the start of a run. */
export const poll = throttled(async () => {
  const { client } = store;
  if (!client?.isConnected) return;
  if (store.watch?.isBroken) watchSession();
  // The feed has no item for a call that is answered.
  if (store.questions.calls.length) void reloadQuestions();
  const [running] = await Promise.all([client.runtimeSessions(), refreshSessions(client)]);
  store.running = new Map(running.runs.map((run) => [run.session_id, run]));
  store.changed("tenant");
  // No event reports a new provider, prompt or threshold.
  const { watch, openSession } = store;
  if (openSession && watch?.info && openSession.updated_at !== watch.info.session?.updated_at) void watch.refresh();
}, reportUnlessOffline);

setInterval(() => document.hidden || poll(), POLL_MS);
store.listen((changed) => changed.has("activity") && poll());
