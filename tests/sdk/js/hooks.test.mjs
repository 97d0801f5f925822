import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { Blocked } from "agentkernel-client";

import { eventually, open, relay, resultsOf } from "./helpers.mjs";

test("a hook allows, replaces and blocks, fails closed, and shows in no stream", async (context) => {
  const { client, warnings } = await open(context);
  const verdicts = {
    "say nothing": () => undefined,
    "say same": (text) => text,
    "say secret": (_, { point, session_id }) => `say ${point} ${session_id}`,
    "say half": () => "say 🙂".slice(0, -1),
    blocked: () => Promise.reject(new Blocked("Not here")),
    thrown: (text) => Promise.reject(new Error(text)),
    false: () => false,
    null: () => null,
    huge: () => "x".repeat(client.hello.limits.max_frame_bytes),
  };
  await client.hook("screen", (text, request) => verdicts[text](text, request), { timeout_ms: 60_000 });
  await client.agentPut({ name: "screened", hooks: { input: "screen" }, retention_days: 30 });
  const session = client.session("screened", { agent: "screened" });
  assert.equal((await session.send("say nothing")).content, "nothing");
  assert.equal((await session.send("say same")).content, "same");
  const run = session.stream("say secret");
  for await (const event of run) assert.doesNotMatch(JSON.stringify(event), /secret/);
  assert.equal(run.text, "input screened");
  assert.equal((await session.send("say half")).content, "\ufffd");

  const blocked = (reason) => ({ code: "blocked", message: `The input was blocked by the hook 'screen': ${reason}.` });
  await assert.rejects(session.send("blocked"), blocked("Not here"));
  for (const text of ["thrown", "false", "null", "huge"]) {
    await assert.rejects(session.send(text), blocked("The hook failed; see the log of its process"));
  }
  assert.equal(warnings.length, 4);
  await assert.rejects(client.hook("screen", Boolean, { timeoutMs: 5 }), { code: "invalid_request" });
  assert.equal((await session.send("say same")).content, "same");
});

test("a hook runs beside busy tools, is asked again after a reconnect, and can be unregistered", async (context) => {
  const way = await relay(context);
  const worker = (await open(context, { url: way.url, maxConcurrentTools: 1 })).client;
  const { client, session } = await open(context);
  let [isBusy, asked] = [false, 0];
  const busy = worker.session();
  await busy.tool({ name: "hold", handler: (_, { signal }) => ((isBusy = true), once(signal, "abort")) });
  await busy.stream("call hold").start();
  await eventually(() => isBusy);
  const handler = async (_, { signal }) => {
    if (asked++) return "say worker";
    way.shut();
    way.isOpen = true;
    await once(signal, "abort");
    throw signal.reason;
  };
  await worker.hook("pooled", handler, { timeout_ms: 60_000 });
  await session.update({ hooks: { input: "pooled" } });
  assert.equal((await session.send("Hello")).content, "worker");

  await worker.unregisterHook("pooled");
  await client.hook("pooled", () => "say other");
  assert.equal((await session.send("Hello")).content, "other");
  await busy.cancel();
});

test("a result that no hook screens is sent again, until it is accepted or its run is cancelled", async (context) => {
  const { client, session, warnings } = await open(context);
  let ran = 0;
  await session.tool({ name: "look", handler: () => `secret ${++ran}` });
  await session.update({ hooks: { tool_result: "slow" } });
  const stall = () => client.hook("slow", () => new Promise(() => {}), { timeout_ms: 20 });
  await stall();
  const run = await session.stream("call look").start();
  await eventually(() => warnings.length);
  await client.hook("slow", (text) => text.replace("secret", "masked"));
  await run.result();
  assert.deepEqual([(await resultsOf(session))[0].content, ran], ["masked 1", 1]);

  await stall();
  await session.stream("call look").start();
  await eventually(() => warnings.length === 2);
  await session.cancel();
  // Closing warns of a result that is still being sent.
  await client.close();
  assert.equal(warnings.length, 2);
});
