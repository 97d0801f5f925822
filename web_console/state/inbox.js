// The tenant's waiting approvals and open questions. They are listed again whenever the feed reports a change.

/** @import { Client } from "../../sdk/js/index.js" */
import { KernelError } from "../../sdk/js/index.js";
import { sleep, throttled } from "../lib/throttle.js";
import { messageOf, reportUnlessOffline, store } from "./store.js";

const RETRY_MS = 1500;
const MAX_QUESTIONS = 100;

// A failed listing aborts this, so that `followInbox` starts over.
let attempt = new AbortController();

export const reloadInbox = throttled(
  async () => {
    const { client } = store;
    if (!client) return;
    const [pending, committed] = await Promise.all([
      client.approvalList({ status: "pending" }),
      client.approvalList({ status: "committed" }),
    ]);
    if (store.client !== client) return;
    // An approval that was committed meanwhile is in both lists.
    const asked = new Set(committed.approvals.map(({ approval_id }) => approval_id));
    store.inbox = [...committed.approvals, ...pending.approvals.filter(({ approval_id }) => !asked.has(approval_id))];
    store.changed("tenant");
  },
  (error) => attempt.abort(error),
);

export const reloadQuestions = throttled(
  async () => {
    const { client } = store;
    const listed = await client?.toolCallList({ state: "detached", limit: MAX_QUESTIONS });
    if (!listed || store.client !== client) return;
    store.questions = listed;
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
      await feed.start().finally(() => (void reloadInbox(), void reloadQuestions()));
      for await (const { type } of feed) {
        if (type === "approval.updated") void reloadInbox();
        if (type === "tool.call.detached") void reloadQuestions();
      }
    } catch (error) {
      const hasExpired = error instanceof KernelError && error.code === "conflict";
      if (store.client === client && !hasExpired && messageOf(error) !== lastProblem) reportUnlessOffline(error);
      lastProblem = messageOf(error);
    }
    await sleep(RETRY_MS);
  }
}
