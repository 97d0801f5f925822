// The JavaScript SDK as a contender's client. It answers the same lines as benchmarks/worker.py.
import { createInterface } from "node:readline";

import { connect } from "../../sdk/js/index.js";

const [url, toolResult] = process.argv.slice(2);
const kernel = await connect({ url });
// The same monotonic clock as Python's.
const now = () => Number(process.hrtime.bigint()) / 1e9;

async function open(history, tools) {
  const session = kernel.session();
  for (const message of history) await session.messageInsert(message);
  for (const { name, description, parameters } of tools) {
    await session.tool({ name, description, schema: parameters, handler: () => toolResult });
  }
  return session;
}

async function converse(session, prompts) {
  const turns = [];
  for (const prompt of prompts) {
    const [deltas, times, started] = [[], [], now()];
    for await (const event of session.stream(prompt)) {
      if (event.text) {
        times.push(now());
        deltas.push(event.text);
      }
    }
    turns.push({ prompt, deltas, times, seconds: now() - started });
  }
  return turns;
}

let [sessions, seen] = [[], []];
console.log("ready");
for await (const line of createInterface({ input: process.stdin })) {
  const [order, ...values] = JSON.parse(line);
  if (order === "open") {
    const [count, history, tools] = values;
    sessions = await Promise.all(Array.from({ length: count }, () => open(history, tools)));
  } else if (order === "run") {
    seen = await Promise.all(sessions.map((session, index) => converse(session, values[0][index])));
  }
  console.log(JSON.stringify(order === "report" ? seen.flat() : null));
}
await kernel.close();
