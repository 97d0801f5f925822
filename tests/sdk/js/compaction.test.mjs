import assert from "node:assert/strict";
import { test } from "node:test";

import { open, until } from "./helpers.mjs";

async function fill(session, turns, filler = "word") {
  await session.providerUpdate({ context_window_tokens: 1000 });
  for (let turn = 0; turn < turns; turn++) {
    await session.messageInsert({
      role: turn % 2 ? "assistant" : "user",
      content: `fact${turn} ${`${filler} `.repeat(150)}`,
    });
  }
}

test("a history of several windows is summarised in pieces, and nothing is left behind", async (context) => {
  const { client, session, warnings } = await open(context);
  await fill(session, 20);
  await session.autoCompact();
  assert.equal((await session.send("say done")).content, "done");

  const view = await session.contextPreview();
  const known = [...view.seeds.map((seed) => seed.content), ...view.messages.map((message) => message.text)].join(" ");
  assert.equal(new Set(known.match(/fact\d+/g)).size, 20);
  assert.ok(view.stats.usage_percent < 75);
  assert.equal((await client.sessionList({ metadata: { compaction_of: session.id } })).total, 0);
  assert.deepEqual(warnings, []);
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

test("tool output that alone nearly fills the window is summarised too", async (context) => {
  const { session } = await open(context);
  await fill(session, 0);
  // The kernel would shorten a result that does not fit the window at all.
  await session.tool({ name: "dump", handler: () => `fact7 ${"log ".repeat(800)}` });
  await session.autoCompact();
  await session.send("call dump");
  const view = await session.contextPreview();
  assert.equal(view.seeds[0].content, "fact7");
  assert.ok(view.stats.usage_percent < 75);
});

test("a summary that fails hides nothing, and the run goes on", async (context) => {
  const { client, session, warnings } = await open(context);
  await fill(session, 6, "unsummarisable");
  await session.autoCompact();
  assert.equal((await session.send("say done")).content, "done");
  assert.equal((await session.contextPreview()).active_context.mode, "full");
  assert.match(warnings.join(), /could not be compacted/);
  assert.equal((await client.sessionList({ metadata: { compaction_of: session.id } })).total, 0);
});

test("a refusal is not taken for a summary", async (context) => {
  const { session } = await open(context);
  await fill(session, 6, "objectionable");
  await assert.rejects(session.compact(), { code: "output_invalid", message: /refused.*I cannot help with that/ });
  assert.equal((await session.contextPreview()).active_context.mode, "full");
});
