// Holds the pages of the Python tests. Each line of stdin starts an action, and is answered with the page's state.
import { createInterface } from "node:readline";

import { AgUiPage } from "./ag_ui_page.mjs";
import { AiSdkPage } from "./ai_sdk_page.mjs";

const PAGE_CLASSES = { "ai-sdk": AiSdkPage, "ag-ui": AgUiPage };
const pages = new Map();

async function perform({ name, action, options }) {
  if (action === "open") pages.set(name, await PAGE_CLASSES[options.protocol].open(options));
  else if (action !== "look") pages.get(name)[action](options);
  // The client's next request, if it makes one, starts within these microtasks.
  await new Promise(setImmediate);
  return pages.get(name).state();
}

for await (const line of createInterface({ input: process.stdin })) {
  const state = await perform(JSON.parse(line)).catch((error) => ({ crash: error.stack }));
  process.stdout.write(`${JSON.stringify(state)}\n`);
}
process.exit();
