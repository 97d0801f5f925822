import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, open, relay } from "./helpers.mjs";

test("the feed keeps its place across an outage and a new loop, and ends on an abort or a bad cursor", async (context) => {
  const way = await relay(context);
  const [{ client }, { session }] = await Promise.all([open(context, { url: way.url }), open(context)]);
  await session.send("say before");
  const stop = new AbortController();
  const feed = client.feed({ cursor: "now", signal: stop.signal });
  const next = async (from = feed) => {
    for await (const item of from) if (item.session_id === session.id) return item;
  };
  const waiting = next();
  await eventually(() => feed.cursor !== "now");
  way.shut();
  const runs = [await session.send("say one"), await session.send("say two")];
  way.isOpen = true;

  const [first, second] = [await waiting, await next()];
  assert.deepEqual([first.run_id, second.run_id, feed.cursor], [runs[0].run_id, runs[1].run_id, second.cursor]);
  assert.deepEqual(await next(client.feed({ cursor: first.cursor })), second);
  const aborted = next();
  stop.abort();
  await assert.rejects(aborted, { name: "AbortError" });
  await assert.rejects(next(client.feed({ cursor: "999999999" })), { code: "conflict" });
});
