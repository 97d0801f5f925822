import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, open, until } from "./helpers.mjs";

async function fill(session, turns, filler = "word") {
  await session.providerUpdate({ context_window_tokens: 1000 });
  for (let turn = 0; turn < turns; turn++) {
    await session.messageInsert({
      role: turn % 2 ? "assistant" : "user",
      content: `fact${turn} ${`${filler} `.repeat(150)}`,
    });
  }
}

async function settingsOf(session) {
  const { on_pause, pause_at, keep, instructions } = (await session.contextPreview()).settings;
  return [on_pause, pause_at, keep, instructions];
}

test("compaction goes on after the client that asked has closed, and the send's account pays", async (context) => {
  const [{ client, session, warnings }, other] = [await open(context), await open(context)];
  await fill(session, 6);
  await other.client.session(session.id).autoCompact();
  await other.client.close();
  assert.equal((await session.send("say done", { account: session.id })).content, "done");

  assert.match((await session.contextPreview()).seeds[0].content, /^fact0 fact1/);
  const { records } = await client.usageList({ account: session.id });
  assert.deepEqual(new Set(records.map(({ purpose }) => purpose)), new Set(["summary", "step"]));
  assert.deepEqual(warnings, []);
});

test("a second autoCompact replaces the first, and release or the signal ends it", async (context) => {
  const [{ session }, other] = [await open(context), await open(context)];
  await assert.rejects(session.autoCompact({ pause_at: 50, keep: 50 }), RangeError);
  await session.autoCompact({ pause_at: 90, keep: 80, instructions: "Be brief." });
  assert.deepEqual(await settingsOf(session), ["summarize", 90, 80, "Be brief."]);
  await session.autoCompact({ pause_at: 50 });
  await other.client.session(session.id).release();
  assert.deepEqual(await settingsOf(session), ["summarize", 50, 16, ""]);
  await session.release();
  assert.deepEqual(await settingsOf(session), ["wait", 0, 16, ""]);

  const controller = new AbortController();
  await session.autoCompact({ signal: controller.signal });
  controller.abort();
  await eventually(async () => (await settingsOf(session))[0] === "wait");
});

test("compact summarises once, also far below the window, and says if nothing is older", async (context) => {
  const { session } = await open(context);
  await session.messageInsert({ role: "user", content: "Hello" });
  assert.equal(await session.compact(), false);
  await fill(session, 4);
  await session.providerUpdate({ context_window_tokens: 10_000 });
  assert.equal(await session.compact(), true);
  const { seeds, messages } = await session.contextPreview();
  assert.match(seeds[0].content, /^fact0 fact1/);
  assert.match(messages.at(-1).text, /^fact3/);
});

test("a run that paused before compaction was turned on is compacted by a custom summariser", async (context) => {
  const { session } = await open(context);
  await fill(session, 6);
  await session.contextConfigure({ pause_at: 50 });
  const run = session.stream("say done");
  await until(run, "run.paused");
  const summarise = async () => (await session.contextSeedAdd({ content: "Changed meanwhile." })) && "Short.";
  await session.autoCompact({ summarise });
  await run.result();
  const { seeds } = await session.contextPreview();
  assert.equal(seeds.find((seed) => seed.kind === "compaction_summary").content, "Short.");
});

test("a summary that fails hides nothing, and the run goes on", async (context) => {
  const { session, warnings } = await open(context);
  await fill(session, 6, "unsummarisable");
  await session.autoCompact();
  assert.equal((await session.send("say done")).content, "done");
  assert.equal((await session.contextPreview()).active_context.mode, "full");
  assert.match(warnings.join(), /No summary today/);
});

test("a refusal is not taken for a summary", async (context) => {
  const { session } = await open(context);
  await fill(session, 6, "objectionable");
  await assert.rejects(session.compact(), { code: "output_invalid", message: /refused.*I cannot help with that/ });
  assert.equal((await session.contextPreview()).active_context.mode, "full");
});
