// The tenant's waiting approvals. They are listed again whenever the feed says that one has changed.

/** @import { Client } from "../../sdk/js/index.js" */
import { KernelError } from "../../sdk/js/index.js";
import { sleep, throttled } from "../lib/throttle.js";
import { messageOf, reportUnlessOffline, store } from "./store.js";

const RETRY_MS = 1500;

// A failed listing aborts this, so that `followInbox` starts over.
let attempt = new AbortController();

export const reloadInbox = throttled(
  async () => {
    const { client } = store;
    const listed = await client?.approvalList({ status: "committed" });
    if (!listed || store.client !== client) return;
    store.inbox = listed.approvals;
    store.changed("tenant");
  },
  (error) => attempt.abort(error),
);

/**
 * Runs until the client signs out.
 * @param {Client} client
 */
export async function followInbox(client) {
  let lastProblem = "";
  while (store.client === client) {
    attempt = new AbortController();
    const feed = client.feed({ cursor: "now", signal: attempt.signal });
    try {
      // Take the cursor first, or a change just after the listing would be missed. List even if the feed is refused.
      await feed.start().finally(() => void reloadInbox());
      for await (const { type } of feed) if (type === "approval.updated") void reloadInbox();
    } catch (error) {
      const hasExpired = error instanceof KernelError && error.code === "conflict";
      if (store.client === client && !hasExpired && messageOf(error) !== lastProblem) reportUnlessOffline(error);
      lastProblem = messageOf(error);
    }
    await sleep(RETRY_MS);
  }
}
