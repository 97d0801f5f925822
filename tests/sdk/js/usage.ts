// Never run: `tsc` checks that the published types infer what users rely on, and refuse what is wrong.
import { Blocked, KernelError, connect, type protocol } from "agentkernel-client";
import { z } from "zod";

const kernel = await connect({ token: "token" });
const session = kernel.session();

const { version } = await kernel.agentPut({ name: "support", hooks: { input: "mask" }, retention_days: 30 });
const ticket = kernel.session("ticket", { agent: "support", agent_version: version });
(await ticket.send("Hello", { provider: { model: "small" }, shared_tools: [] })).agent satisfies
  string | null | undefined;

await session.tool({ name: "a", schema: z.object({ city: z.string() }), handler: ({ city }) => city.toUpperCase() });
await session.tool({ name: "b", schema: { type: "object" }, handler: (input, call) => [input.any, call.run_metadata] });
// @ts-expect-error The schema has no such field.
await session.tool({ name: "c", schema: z.object({ city: z.string() }), handler: ({ town }) => town });
await session.tool({ name: "d", schema: z.object({ id: z.bigint() }), handler: ({ id }) => id + 1n });
await session.tool({ name: "e", max_result_tokens: 500, handler: (_, call) => call.detach({ timeout_ms: 1000 }) });
await session.tool({ name: "f", external: true, schema: z.object({ question: z.string() }) });
// @ts-expect-error An external tool has no handler.
await session.tool({ name: "g", external: true, handler: () => "" });
for await (const call of session.openCalls({ state: "detached" })) await kernel.answer(call.call_id, call.input);

await kernel.hook("mask", async (text, { point }) => (point === "input" ? text.trim() : undefined), { timeout_ms: 50 });
await kernel.hook("deny", () => Promise.reject(new Blocked("No.")));
// @ts-expect-error A hook returns a string or nothing.
await kernel.hook("check", () => false);
for await (const item of kernel.feed({ cursor: "now" })) item.session_id satisfies string | null;

const { output } = await session.send("Age?", { output: z.object({ age: z.number() }), if_busy: "queue" });
output?.age satisfies number | undefined;
// @ts-expect-error The age is a number.
output?.age.length;

for await (const event of session.stream("Hello")) {
  if (event.type === "model.step") event.payload.usage satisfies protocol.Usage;
  // @ts-expect-error Only some events have it.
  event.payload.usage;
}

const watched = await session.send("Look", { videos: [new Uint8Array(), "base64"] });
watched.citations?.[0].url satisfies string | null | undefined;

(await session.call("context.preview", { request: true })).tokens.seeds satisfies number;
// @ts-expect-error The message id is required.
await session.contextExclude({});
// @ts-expect-error No such code.
new KernelError("closed", "").code === "gone";
