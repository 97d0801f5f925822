import assert from "node:assert/strict";
import { test } from "node:test";

import { KernelError, connect } from "agentkernel-client";

import { eventually, open, relay } from "./helpers.mjs";

test("a missing token and a wrong token have different errors, and the token is never quoted", async () => {
  await assert.rejects(connect({ token: "" }), { code: "unauthorized", message: /agentkernel token create/ });
  await assert.rejects(connect({ token: "wrong" }), (error) => {
    return error.code === "unauthorized" && /unknown or revoked/.test(error.message) && !/wrong/.test(error.message);
  });
});

test("the URL may be that of the console, and a malformed one is not quoted", async (context) => {
  const { client } = await open(context, { url: process.env.AGENTKERNEL_URL.replace("ws:", "http:").slice(0, -2) });
  assert.equal(client.url, process.env.AGENTKERNEL_URL);
  await assert.rejects(connect("ftp://user:secret@127.0.0.1"), (error) => {
    return error.code === "invalid_request" && !error.message.includes("secret");
  });
});

test("connecting can wait for a kernel, and a signal ends the wait", async (context) => {
  const way = await relay(context);
  way.shut();
  await assert.rejects(connect(way.url), { code: "unreachable", retryable: true, message: /agentkernel serve/ });
  await assert.rejects(connect(way.url, { waitMs: 60_000, signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
  setTimeout(() => (way.isOpen = true), 50);
  assert.ok((await open(context, { url: way.url, waitMs: 60_000 })).client.isConnected);
});

test("a long outage fails the commands, and the client works again afterwards", async (context) => {
  const way = await relay(context);
  const { client, session } = await open(context, { url: way.url, retryForMs: 0 });
  await session.tool({ name: "back", handler: () => "again" });
  way.shut();
  await assert.rejects(session.get(), { code: "unreachable" });
  way.isOpen = true;
  await eventually(() => client.isConnected);
  assert.match((await session.send("call back")).content, /again/);
});

test("a connection that has gone silent is replaced", async (context) => {
  const way = await relay(context);
  const statuses = [];
  context.mock.timers.enable({ apis: ["setInterval"] });
  const { session } = await open(context, { url: way.url, onStatus: (status) => statuses.push(status) });
  way.freeze();
  const answer = session.get();
  context.mock.timers.tick(60_000);
  assert.equal((await answer).message_count, 0);
  assert.deepEqual(statuses, ["connected", "reconnecting", "connected"]);
});

test("commands are methods, and a refusal is an error with a code", async (context) => {
  const { client, session, warnings } = await open(context);
  await session.update({ title: session.id, colour: "red" });
  assert.equal((await client.sessionList({ query: session.id })).sessions[0].session_id, session.id);
  assert.match(warnings.join(), /colour/);
  await assert.rejects(session.contextExclude({ start_message_id: "none" }), (error) => {
    return error instanceof KernelError && error.code === "not_found";
  });
  const metadata = {};
  metadata.loop = metadata;
  await assert.rejects(session.update({ metadata }), { code: "invalid_request", message: /not JSON/ });
  assert.throws(() => client.session("a\nb"), { code: "invalid_request" });
});

test("a session may be named like a property of every object", async (context) => {
  const { client } = await open(context);
  assert.equal((await client.session("__proto__").send("say yes")).content, "yes");
});

test("closing ends the streams and refuses commands", async (context) => {
  const { client, session } = await open(context);
  const reading = assert.rejects(session.events().next(), { code: "closed" });
  await session.get();
  await client.close();
  await Promise.all([reading, client.closed, assert.rejects(session.get(), { code: "closed" })]);
});

test("a client keeps nothing of sessions that it has released", async (context) => {
  context.mock.timers.enable({ apis: ["setInterval"] });
  const removed = [];
  const onFrame = (_, text) => removed.push(...(JSON.parse(text).payload?.removed_session_ids ?? []));
  const { session } = await open(context, { onFrame });
  const { signal } = new AbortController();
  const use = async () => {
    const handler = () => "ok";
    await session.tool({ name: "brief", handler });
    await session.autoCompact();
    const run = session.stream("call brief", { signal });
    for await (const event of run) assert.ok(event.seq);
    await session.release();
    return [new WeakRef(handler), new WeakRef(run)];
  };
  const held = await use();
  await eventually(() => (context.mock.timers.tick(5000), removed.includes(session.id)));
  await eventually(() => (globalThis.gc(), held.every((each) => !each.deref())));
});
