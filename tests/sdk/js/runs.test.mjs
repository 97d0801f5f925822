import assert from "node:assert/strict";
import { test } from "node:test";

import { z } from "zod";

import { open, until } from "./helpers.mjs";

test("aborting cancels the run, whether or not anything reads it", async (context) => {
  const { session } = await open(context);
  const reader = new AbortController();
  const read = session.stream("stall", { signal: reader.signal });
  await assert.rejects(
    async () => {
      for await (const event of read) if (event.text) reader.abort();
    },
    { name: "AbortError" },
  );
  const { status, content } = await session.follow(read.id).result();
  assert.deepEqual({ status, content }, { status: "cancelled", content: "So far" });

  const starter = new AbortController();
  const unread = await session.stream("stall", { signal: starter.signal }).start();
  starter.abort();
  assert.equal((await session.follow(unread.id).result()).status, "cancelled");
});

test("a signal that is aborted already sends nothing", async (context) => {
  const { session } = await open(context);
  await assert.rejects(session.send("say no", { signal: AbortSignal.abort() }), { name: "AbortError" });
  assert.equal((await session.get()).message_count, 0);
});

test("leaving the loop leaves the run, and a second loop goes on from there", async (context) => {
  const { session } = await open(context);
  const run = session.stream("count 5");
  await until(run, "model.delta");
  assert.equal((await run.result()).status, "completed");
  await until(run, "run.completed");
  assert.equal(run.text, "0 1 2 3 4 ");
});

test("a reader that falls far behind still gets each event once, and so does a late follower", async (context) => {
  const { session } = await open(context);
  const run = session.stream("count 2600");
  for await (const event of run) if (event.type === "run.started") await run.result();
  const { content } = await run.result();
  assert.equal(run.text, content);

  await session.send("say more");
  const followed = session.follow(run.id);
  await until(followed, "run.completed");
  assert.equal(followed.text, content);
});

test("a repeated key joins the first run from its first event", async (context) => {
  const { session } = await open(context);
  const first = await session.send("say once", { idempotency_key: "key" });
  const again = session.stream("say once", { idempotency_key: "key" });
  await until(again, "run.completed");
  assert.deepEqual([again.id, again.text], [first.run_id, "once"]);
});

test("a failed run throws from the stream and from the result", async (context) => {
  const { session } = await open(context);
  const run = session.stream("fail");
  await assert.rejects(until(run, "run.completed"), { code: "provider_error", message: /says no/ });
  await assert.rejects(run.result(), { code: "provider_error", run_id: run.id });
  await assert.rejects(session.retry().result(), { code: "provider_error" });
});

test("a failure says whether it is worth a retry", async (context) => {
  const { client } = await open(context);
  await assert.rejects(client.session().send("overload"), { code: "provider_error", retryable: true });
  await assert.rejects(client.session().send("fail"), { code: "provider_error", retryable: false });
});

test("a result outlasts its session once the run's events have been read", async (context) => {
  const { client } = await open(context);
  const output = z.object({ age: z.number() });
  for (const [message, options] of [["call absent"], ["stall"], ['say ```json {"age":4}```', { output }]]) {
    const session = client.session();
    const run = session.stream(message, { ...options, account: "acme", metadata: { user: 2n ** 62n } });
    for await (const event of run) if (event.text === "So far") await run.cancel();
    const stored = await session.follow(run.id).result();
    await session.delete({ permanent: true });

    assert.deepEqual(await run.result(), stored);
    await assert.rejects(session.follow(run.id).result(), { code: "not_found" });
  }
});

test("so does the account that a run took from its session", async (context) => {
  const { session } = await open(context);
  await session.update({ account: "acme" });
  const run = session.stream("say done");
  await until(run, "run.completed");
  await session.delete({ permanent: true });
  assert.equal((await run.result()).account, "acme");
});

test("so does the result of a retry or of a followed run, with the options that it did not give", async (context) => {
  const { session } = await open(context);
  const options = { metadata: { user: 7 }, output_schema: { type: "object" } };
  const first = await session.send('say {"age":4}', options);
  const [answer] = (await session.messages()).messages.slice(-1);
  const [followed, retried] = [session.follow(first.run_id), session.retry({ from_message_id: answer.message_id })];
  for (const run of [followed, retried]) await until(run, "run.completed");
  const stored = await session.runGet({ run_id: retried.id });
  assert.deepEqual([stored.retried, stored.metadata, stored.output], [true, { user: 7 }, { age: 4 }]);
  await session.delete({ permanent: true });

  assert.deepEqual(await followed.result(), first);
  assert.deepEqual(await retried.result(), stored);
});

test("an output schema of Zod gives a parsed value, and its refinements hold", async (context) => {
  const { session } = await open(context);
  const output = z.object({ age: z.number().refine((age) => age % 2 === 0, "odd"), unit: z.string().default("y") });
  assert.deepEqual((await session.send('say {"age":4}', { output })).output, { age: 4, unit: "y" });
  await assert.rejects(session.send('say {"age":5}', { output }), { code: "output_invalid", message: /age: odd/ });
});

test("a session's events are read from a cursor, and then live", async (context) => {
  const { session } = await open(context);
  await session.messageInsert({ role: "user", content: "old" });
  const seen = [];
  for await (const event of session.events({ since_seq: 0 })) {
    if (event.type !== "message.added") continue;
    if (seen.push(event.payload.content) === 2) break;
    await session.messageInsert({ role: "user", content: "new" });
  }
  assert.deepEqual(seen, ["old", "new"]);
  await assert.rejects(session.events({ since_seq: 9999 }).next(), { code: "conflict" });
});

test("videos are sent as bytes or as text", async (context) => {
  const { session } = await open(context);
  await session.providerUpdate({ protocol: "openai", supports_video: true });
  const bytes = Buffer.from("\0\0\0\x18ftypmp42\0\0\0\0mp42isom");
  const data = bytes.toString("base64");
  await session.send("Look", { videos: [bytes, data] });
  const video = { type: "video", source: { type: "base64", media_type: "video/mp4", data } };
  assert.deepEqual((await session.messages()).messages[0].content.slice(1), [video, video]);
  assert.throws(() => session.stream("Look", { videos: bytes }), /videos is a list/);
});
