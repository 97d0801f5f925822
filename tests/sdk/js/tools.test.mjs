import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { ToolResult } from "agentkernel-client";
import { z } from "zod";

import { eventually, open, resultsOf, until } from "./helpers.mjs";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

test("a Zod schema is offered as JSON Schema, and parses the handler's input", async (context) => {
  const { session } = await open(context);
  const city = z.string().refine((name) => name !== "Atlantis", "sunk");
  const schema = z.object({ city: city.describe("Where"), days: z.number().default(3) });
  await session.tool({ name: "weather", schema, handler: (input) => input });
  assert.deepEqual((await session.toolGet({ tool_name: "weather" })).tool.input_schema, {
    type: "object",
    properties: { city: { type: "string", description: "Where" }, days: { type: "number", default: 3 } },
    required: ["city"],
  });
  await session.send('call weather={"city":"Oslo"} weather={"city":"Atlantis"}');
  const [good, bad] = await resultsOf(session);
  assert.equal(good.content, '{"city":"Oslo","days":3}');
  assert.match(bad.content, /not run.*city: sunk/);
});

test("common mistakes in a tool are reported at once", async (context) => {
  const { session } = await open(context);
  const handler = () => "";
  await assert.rejects(session.tool("name", handler), /one object with a name and a handler/);
  await assert.rejects(session.tool({ name: "a", execute: handler }), /a name and a handler/);
  await assert.rejects(session.tool({ name: "a", handler: undefined }), /a name and a handler/);
  await assert.rejects(session.tool({ name: "a", external: true, handler }), /has no handler/);
  await assert.rejects(session.tool({ name: "a", schema: z.object({ day: z.date() }), handler }), /Date cannot be/);
  await assert.rejects(session.tool({ name: "a", schema: { city: z.string() }, handler }), /z\.object/);
  await assert.rejects(session.tool({ name: "a", schema: { type: "nonsense" }, handler }), { code: "invalid_request" });
  assert.equal((await session.toolList()).count, 0);
});

test("whatever a handler returns or throws reaches the model", async (context) => {
  const { session, warnings } = await open(context);
  const handlers = {
    nothing() {},
    row: () => ({ id: 2n ** 63n, tags: new Set(["a"]), by: new Map([["k", 1]]) }),
    picture: () => new ToolResult("See.", { images: [Uint8Array.from(atob(PIXEL), (each) => each.charCodeAt(0))] }),
    object: () => Promise.reject({ status: 404 }),
    loop: (input) => Object.assign(input, { input }),
  };
  for (const [name, handler] of Object.entries(handlers)) await session.tool({ name, handler });
  await session.send(`call ${Object.keys(handlers).join(" ")}`);
  const [nothing, row, picture, object, loop] = await resultsOf(session);
  assert.equal(nothing.content, "null");
  assert.equal(row.content, '{"id":9223372036854775808,"tags":["a"],"by":{"k":1}}');
  assert.equal(picture.images[0].source.data, PIXEL);
  assert.deepEqual([object.is_error, object.content, loop.is_error], [true, '{"status":404}', true]);
  assert.deepEqual(warnings.sort(), ["The tool loop threw.", "The tool object threw."]);
});

test("a flood of progress sends the first value and the newest", async (context) => {
  const { session } = await open(context);
  const done = new EventTarget();
  const handler = (_, call) => {
    for (let step = 1; step <= 1000; step++) call.progress(step);
    return once(done, "go");
  };
  await session.tool({ name: "work", handler });
  const seen = [];
  for await (const event of session.stream("call work")) {
    if (event.type === "tool.call.progress" && seen.push(event.payload.progress) === 2) {
      done.dispatchEvent(new Event("go"));
    }
  }
  assert.deepEqual(seen, [1, 1000]);
});

test("closing that times out tells the model, and aborts the handler", async (context) => {
  const [worker, { session }] = await Promise.all([open(context), open(context)]);
  let signal;
  await worker.client.session(session.id).tool({
    name: "hang",
    handler: (_, call) => once((signal = call.signal), "abort"),
  });
  const answer = session.send("call hang");
  await eventually(() => signal);
  await worker.client.close({ timeoutMs: 1 });
  assert.ok(signal.aborted);
  assert.match((await answer).content, /may or may not have had its effect/);
});

test("a client that only sends never becomes a fallback executor", async (context) => {
  const [worker, { session }] = await Promise.all([open(context), open(context)]);
  await worker.client.session(session.id).tool({ name: "plain", ack: false, handler: () => "first" });
  await worker.client.close();
  const run = session.stream("call plain");
  const { payload } = await until(run, "model.step");
  assert.equal(payload.stop_reason, "tool_use");
  await session.tool({ name: "plain", ack: false, handler: () => "second" });
  assert.match((await run.result()).content, /second/);
});

test("a gated call runs only once it is approved", async (context) => {
  const { client, session } = await open(context);
  let runs = 0;
  await session.tool({ name: "pay", approval: "blocking", handler: () => `paid ${++runs}` });
  const run = session.stream("call pay");
  const { approval_id } = (await until(run, "approval.updated")).payload;
  assert.equal((await session.approvalList({ status: "committed" })).approvals.length, 1);
  assert.equal(runs, 0);
  await client.approvalDecide({ approval_id, approve: true });
  assert.match((await run.result()).content, /paid 1/);
});
