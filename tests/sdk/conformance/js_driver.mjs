// Holds one client of the JavaScript SDK for the conformance suite. docs/writing-an-sdk.md gives the format.
import { createInterface } from "node:readline";

import { KernelError, connect, parseJson, stringifyJson } from "../../../sdk/js/index.js";

const endings = new Map();
const runs = new Map();
let client;

const say = (saw, fields) => console.log(stringifyJson({ saw, ...fields }));
const owner = ({ session, agent, agent_version }) =>
  session ? client.session(session, { agent, agent_version }) : client;

function handler(input, { call_id, tool_name, run_metadata, signal, detach }) {
  return new Promise((resolve, reject) => {
    endings.set(call_id, (order) => {
      if ("throw" in order) reject(new Error(order.throw));
      else if (order.detach) resolve(detach(order.detach));
      else resolve(order.echo ? input : order.result);
    });
    signal.addEventListener("abort", () => {
      say("call_cancelled", { call_id });
      reject(signal.reason);
    });
    say("call", { call_id, tool: tool_name, input, run_metadata });
  });
}

const orders = {
  async connect({ url, max_concurrent_tools }) {
    const onWarning = (message) => say("warning", { message });
    client = await connect(url, { maxConcurrentTools: max_concurrent_tools, onWarning });
  },
  register: ({ name, idempotent, approval, session, external, max_result_tokens }) =>
    owner({ session }).tool({
      name,
      idempotent,
      approval,
      max_result_tokens,
      ...(external ? { external } : { handler }),
    }),
  async open_calls({ session, state, limit }) {
    const calls = [];
    for await (const call of owner({ session }).openCalls({ state, limit })) calls.push(call);
    return calls;
  },
  finish: (order) => endings.get(order.call_id)(order),
  async stream(order) {
    const { metadata, output_schema, idempotency_key, provider, shared_tools } = order;
    const run = owner(order).stream(order.message, {
      metadata,
      output_schema,
      idempotency_key,
      provider,
      shared_tools,
    });
    runs.set(order.id, run);
    for await (const { type, seq, payload } of run) say("event", { id: order.id, type, seq, payload, text: run.text });
    const { status, content, citations = [], refusal = null, warnings = [], agent, agent_version } = await run.result();
    return { status, content, citations, refusal, warnings, agent, agent_version, text: run.text };
  },
  cancel: (order) => runs.get(order.stream).cancel(),
  command: (order) => owner(order).call(order.command, order.payload),
  auto_compact: (order) => owner(order).autoCompact({ pause_at: order.pause_at }),
  close: () => client?.close(),
};

async function obey(order) {
  try {
    say("answer", { id: order.id, value: (await orders[order.do](order)) ?? null });
  } catch (error) {
    if (!(error instanceof KernelError)) throw error;
    say("answer", { id: order.id, error: { code: error.code, message: error.message } });
  }
}

for await (const line of createInterface({ input: process.stdin })) void obey(parseJson(line));
process.exit();
