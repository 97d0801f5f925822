import assert from "node:assert/strict";
import { test } from "node:test";

import { addUsage, parseJson, stringifyJson } from "agentkernel-client";
import { z } from "zod";

import { open, resultsOf, until } from "./helpers.mjs";

const ID = 1790123456789012345n;

test("only integers that a number cannot hold become a bigint, and they are written back the same", () => {
  const text = String.raw`{"a":[9007199254740991,-9007199254740993,0.12345678901234568,1e+21],"b\\":"\",${ID}","__proto__":${ID}}`;
  const value = parseJson(text);
  assert.deepEqual(Object.values(value), [[2 ** 53 - 1, -9007199254740993n, 0.12345678901234568, 1e21], `",${ID}`, ID]);
  assert.equal(stringifyJson(value), text);
  assert.equal(parseJson(` ${ID}`), ID);
  assert.equal(stringifyJson([1e20, Infinity, new Date(0)]), '[1e+20,null,"1970-01-01T00:00:00.000Z"]');
  const long = ['"\n'.repeat(1_000_000), ID];
  assert.deepEqual(parseJson(stringifyJson(long)), long);
});

test("a program's own BigInt.prototype.toJSON does not round what is sent", (context) => {
  BigInt.prototype.toJSON = function () {
    return Number(this);
  };
  context.after(() => delete BigInt.prototype.toJSON);
  assert.equal(stringifyJson({ id: ID }), `{"id":${ID}}`);
});

test("a Zod schema gets a long integer exactly, or the call is refused", async (context) => {
  const { session } = await open(context);
  const ran = [];
  const types = {
    number: z.number(),
    coerced: z.coerce.number(),
    converted: z.any().transform((id) => [new Set([Number(id)])]),
    bigint: z.bigint(),
    either: z.union([z.string(), z.int64()]),
  };
  for (const [name, id] of Object.entries(types)) {
    await session.tool({ name, schema: z.object({ id }), handler: (input) => ran.push([name, input.id]) });
  }
  await session.send(`call number={"id":${ID}} coerced={"id":${ID}} converted={"id":${ID}}`);
  assert.deepEqual(ran, []);
  const refusals = (await resultsOf(session)).filter(({ content }) => /not run.*(bigint|many digits)/.test(content));
  assert.equal(refusals.length, 3);

  for (const call of [`bigint={"id":${ID}}`, 'bigint={"id":5}', 'either={"id":6}', `number={"id":${10n ** 16n}}`]) {
    await session.send(`call ${call}`);
  }
  assert.deepEqual(ran.flat(), ["bigint", ID, "bigint", 5n, "either", 6n, "number", 1e16]);
});

test("a key that Zod would round refuses the call, and a bigint default applies", async (context) => {
  const { session } = await open(context);
  const ran = [];
  const schema = z.object({ names: z.record(z.number(), z.string()), limit: z.bigint().default(5n) });
  await session.tool({ name: "keyed", schema, handler: (input) => ran.push(input) });
  for (const names of [`{"${ID}":"a"}`, '{"9007199254740992":"a","9007199254740993":"b"}', `{"7":"${ID}"}`]) {
    await session.send(`call keyed={"names":${names}}`);
  }
  assert.deepEqual(ran, [{ names: { 7: `${ID}` }, limit: 5n }]);
  assert.equal((await resultsOf(session)).filter(({ content }) => /not run.*many digits/.test(content)).length, 2);
});

test("an approver reads a long integer, changes another field, and is named", async (context) => {
  const { client, session } = await open(context);
  await session.tool({ name: "pay", approval: "blocking", handler: (input) => input });
  const run = session.stream(`call pay={"id":${ID},"amount":900,"ratio":1e20}`);
  const { approval_id, input } = (await until(run, "approval.updated")).payload;
  const decision = { approval_id, approve: true, input: { ...input, amount: 90 }, actor: "user-7" };
  const { decided_by, requested_input } = await client.approvalDecide(decision);
  assert.deepEqual([decided_by, requested_input], ["user-7", { id: ID, amount: 900, ratio: 1e20 }]);
  assert.ok((await run.result()).content.includes(`{"id":${ID},"amount":90,"ratio":1e+20}`));
});

test("structured output keeps a long integer, also after a delete, or fails", async (context) => {
  const { session } = await open(context);
  const message = `say {"id":${ID}}`;
  await assert.rejects(session.send(message, { output: z.object({ id: z.number() }) }), { code: "output_invalid" });
  assert.deepEqual((await session.send(message, { output: z.object({ id: z.bigint() }) })).output, { id: ID });
  const run = session.stream(message, { output: { type: "object" } });
  await until(run, "run.completed");
  await session.delete({ permanent: true });
  assert.deepEqual((await run.result()).output, { id: ID });
});

test("usage adds up with exact money, and with no cost once a price is unknown", () => {
  const counts = (each) => ({
    input_tokens: each,
    output_tokens: each,
    cache_read_tokens: each,
    cache_creation_tokens: each,
    reasoning_tokens: each,
  });
  const call = (cost_usd, estimated = false) => ({ ...counts(1), estimated, cost_usd });
  const sum = (...calls) => calls.reduce(addUsage, undefined);
  assert.deepEqual(sum(call(0.1, true), call(0.2)), { ...counts(2), estimated: true, cost_usd: 0.3 });
  assert.deepEqual(sum(call(0.1), call(null), call(0.2)), { ...counts(3), estimated: false, cost_usd: null });
});
