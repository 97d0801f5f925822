import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { ToolResult } from "agentkernel-client";

import { eventually, open, relay, resultsOf, until } from "./helpers.mjs";

test("a tool without a handler is external, and any client lists and answers its calls", async (context) => {
  const [{ session }, { client }] = await Promise.all([open(context), open(context)]);
  await session.tool({ name: "ask" });
  const run = session.stream('call ask={"id":1790123456789012345} ask={"id":2}');
  await until(run, "tool.call.detached");
  const calls = [];
  for await (const call of client.openCalls({ limit: 1 })) if (call.session_id === session.id) calls.push(call);

  assert.equal(await client.answer(calls[0].call_id, calls[0].input), true);
  assert.equal(await client.answer(calls[0].call_id, "Again"), false);
  await client.answer(calls[1].call_id, new ToolResult("No.", { is_error: true }));
  await run.result();
  const results = (await resultsOf(session)).flatMap(({ content, is_error }) => [content, Boolean(is_error)]);
  assert.deepEqual(results, ['{"id":1790123456789012345}', false, "No.", true]);
});

test("the calls of a tool that is registered by command are left to the application", async (context) => {
  const { client, session } = await open(context);
  await session.call("tool.register", { tool_name: "ask" });
  const run = session.stream("call ask");
  const { payload } = await until(run, "tool.call.request");
  assert.equal(await client.answer(payload.call_id, "Blue"), true);
  assert.match((await run.result()).content, /Blue/);
});

test("a value or an error after detach settles the call, and a misspelt timeout is an error", async (context) => {
  const { session } = await open(context);
  const handlers = {
    value: (_, call) => (call.detach(), "Known after all."),
    error: (_, call) => (call.detach(), Promise.reject("Not sent.")),
    misspelt: (_, call) => call.detach({ timeoutMs: 5 }),
    bare: (_, call) => call.detach(5),
  };
  for (const [name, handler] of Object.entries(handlers)) await session.tool({ name, handler });
  await session.send(`call ${Object.keys(handlers).join(" ")}`);
  const [value, error, ...mistakes] = (await resultsOf(session)).map(({ content }) => content);
  assert.deepEqual([value, error], ["Known after all.", "Not sent."]);
  assert.equal(mistakes.filter((text) => text.includes("{ timeout_ms }")).length, 2);
});

test("an unclaimed call is detached on a new connection while the kernel still has the old one", async (context) => {
  for (const delivery of [{ ack: false }, { idempotent: true }]) {
    const way = await relay(context);
    const [worker, { client, session }] = await Promise.all([open(context, { url: way.url }), open(context)]);
    const steps = new EventTarget();
    const started = once(steps, "started");
    const handler = async (_, call) => {
      way.strand();
      steps.dispatchEvent(new Event("started"));
      return call.detach();
    };
    await worker.client.session(session.id).tool({ name: "ask", handler, ...delivery });
    const run = await session.stream("call ask").start();
    await started;
    const { payload } = await until(run, "tool.call.detached");
    await eventually(() => worker.client.isConnected);
    await client.answer(payload.call_id, "Blue");
    assert.match((await run.result()).content, /Blue/);
    assert.deepEqual(worker.warnings, []);
  }
});

test("a result over max_result_tokens is shortened for the model", async (context) => {
  const { session } = await open(context);
  await session.tool({ name: "log", max_result_tokens: 200, handler: () => "A line of the log. ".repeat(2000) });
  const run = session.stream("call log");
  assert.equal((await until(run, "tool.call.result")).payload.shortened, true);
  await run.result();
});
