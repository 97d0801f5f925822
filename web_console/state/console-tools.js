// Tools that are answered from the console.
//
// They are registered on a connection that closes at once, so they have no executor and any client may send their
// results. This survives a reload, and a backend that later registers the same name shares no pool with this page.

/** @import { Client, Session, protocol } from "../../sdk/js/index.js" */
import { connect } from "../../sdk/js/index.js";
import { throttled } from "../lib/throttle.js";
import { kernelUrl, token } from "./credentials.js";
import { notify, reportUnlessOffline, store } from "./store.js";

export const CONSOLE_ID = "web-console";
const DEMO_TOOL = "get_time";
const DEMO_TAG = "demo";
const RESULT_TIMEOUT_MS = 3_600_000;
const CHECK_MS = 1500;

/**
 * @param {Session} session
 * @param {protocol.ToolRegister} tool
 */
export async function registerTool(session, tool) {
  const existing = await Promise.all([session, store.client].map((owner) => owner && toolNamed(owner, tool.tool_name)));
  if (existing.some((each) => each && each.client_id !== CONSOLE_ID)) {
    throw new Error(`Another client serves ${tool.tool_name}, and this would take its calls; choose another name.`);
  }
  const temporary = await connect(kernelUrl, { token });
  try {
    const registration = { ...tool, client_id: CONSOLE_ID, ack: true, timeout_ms: RESULT_TIMEOUT_MS };
    await temporary.session(session.id).call("tool.register", registration);
  } finally {
    await temporary.close();
  }
}

/** A session's tool hides a shared tool of the same name, so the console removes its own when a backend shares one. */
const yieldToSharedTools = throttled(async () => {
  const { watch } = store;
  if (!watch?.info?.tool_count || !watch.client.isConnected || store.isReadOnly) return;
  const own = (await watch.session.toolList()).tools.filter((tool) => tool.client_id === CONSOLE_ID);
  if (!own.length) return;
  const shared = new Set((await watch.client.toolList()).tools.map(({ name }) => name));
  for (const { name } of own.filter(({ name }) => shared.has(name))) {
    await watch.session.unregister(name);
    notify(`A backend now serves ${name}, so the console's tool of that name was removed from this session.`, true);
  }
}, reportUnlessOffline);

// No event reports a new shared tool. This also runs in a hidden tab, where the console does not poll.
setInterval(yieldToSharedTools, CHECK_MS);

/** @param {Session} session */
export async function runDemo(session) {
  if (!(await toolNamed(session, DEMO_TOOL))) {
    const description = "Get the current date and time.";
    await registerTool(session, { tool_name: DEMO_TOOL, description, tags: [DEMO_TAG] });
  }
  await session.call("session.send", { message: "What time is it?", wait: false });
}

/**
 * @param {Session} session
 * @param {protocol.PendingTool[]} pending
 */
export async function answerDemoCalls(session, pending) {
  const calls = pending.filter((call) => call.tool_name === DEMO_TOOL);
  if (!calls.length || store.isReadOnly) return;
  const tool = await toolNamed(session, DEMO_TOOL);
  if (tool?.client_id !== CONSOLE_ID || !tool.tags.includes(DEMO_TAG)) return;
  const result = new Date().toLocaleString("en-GB", { dateStyle: "full", timeStyle: "long" });
  await Promise.all(calls.map(({ call_id }) => session.call("tool.execute.result", { call_id, result })));
}

/**
 * @param {Session | Client} owner
 * @param {string} name
 */
async function toolNamed(owner, name) {
  return (await owner.toolList()).tools.find((tool) => tool.name === name);
}
