/** @import { Client, protocol } from "../../../sdk/js/index.js" */
import { excerpt } from "../../lib/format.js";
import { poll } from "../connection.js";
import { navigate } from "../route.js";
import { reportUnlessOffline, titleOf } from "../store.js";

const MAX_TITLE_LENGTH = 80;

/**
 * Forks a session and opens the fork, under a title that tells it from its source.
 * @param {Client} client
 * @param {protocol.Fork} fork
 * @param {{ tab?: string }} [route]
 */
export async function forkAndOpen(client, fork, route) {
  const { source_session_id, new_session_id } = await client.sessionFork(fork);
  const title = `Fork of ${excerpt(titleOf(source_session_id), MAX_TITLE_LENGTH)}`;
  await client.session(new_session_id).update({ title }).catch(reportUnlessOffline);
  navigate({ sessionId: new_session_id, ...route });
  void poll();
}
