// Tools that are answered from the console.
//
// They are registered on a connection that closes at once, so they have no executor and any client may send their
// results. This survives a reload, and a backend that later registers the same name shares no pool with this page.

/** @import { Client, Session, protocol } from "../../sdk/js/index.js" */
import { connect } from "../../sdk/js/index.js";
import { kernelUrl, token } from "./credentials.js";
import { store } from "./store.js";

export const CONSOLE_ID = "web-console";
const DEMO_TOOL = "get_time";
const DEMO_TAG = "demo";
const RESULT_TIMEOUT_MS = 3_600_000;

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
    const registration = {
      ...tool,
      client_id: CONSOLE_ID,
      ack: true,
      overridable: true,
      timeout_ms: RESULT_TIMEOUT_MS,
    };
    await temporary.session(session.id).call("tool.register", registration);
  } finally {
    await temporary.close();
  }
}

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
