// The whole backend: it serves two tools and the page, and issues tokens. No message passes through it. See README.md.
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";

import { connect } from "agentkernel-client";
import { build } from "esbuild";
import { z } from "zod";

const KERNEL_URL = process.env.AGENTKERNEL_URL ?? "ws://127.0.0.1:9991/ws";
const orders = [
  { id: 1001, customer: "customer-1", item: "kettle", status: "shipped" },
  { id: 1002, customer: "customer-1", item: "teapot", status: "being packed" },
  { id: 1003, customer: "customer-2", item: "bicycle", status: "being packed" },
];
// The metadata comes from the token, so neither the page nor the model can name another customer.
const ordersOf = (call) => orders.filter((order) => order.customer === call.run_metadata.customer);

const kernel = await connect(KERNEL_URL, { waitMs: 30_000 });
await kernel.agentPut({ name: "shop", system_prompt: "You help a shop's customers with their orders. Be brief." });
await kernel.tool({
  name: "my_orders",
  description: "List the customer's orders.",
  idempotent: true,
  handler: (_, call) => ordersOf(call),
});
await kernel.tool({
  name: "cancel_order",
  description: "Cancel an order that has not been shipped.",
  schema: z.object({ id: z.number() }),
  approval: "blocking",
  handler({ id }, call) {
    const order = ordersOf(call).find((each) => each.id === id && each.status === "being packed");
    if (!order) throw new Error("The customer has no such order that can still be cancelled.");
    order.status = "cancelled";
    return order;
  },
});

async function signIn() {
  const customer = "customer-1"; // Replace this with your own authentication.
  const chatId = `shop/${customer}`;
  const { token } = await kernel.tokenIssue({
    session_id: chatId,
    agent: "shop",
    account: customer,
    metadata: { customer },
    can_approve: true,
  });
  return JSON.stringify({ token, chatId, kernelUrl: new URL(KERNEL_URL.replace(/^ws/, "http")).origin });
}

const path = (name) => fileURLToPath(new URL(name, import.meta.url));
const bundle = { entryPoints: [path("page.jsx")], bundle: true, minify: true, format: "esm", jsx: "automatic" };
const script = (await build({ ...bundle, write: false })).outputFiles[0].text;
const routes = {
  "GET /": ["text/html", () => readFile(path("index.html"))],
  "GET /page.js": ["text/javascript", () => script],
  "POST /token": ["application/json", signIn],
};

const server = createServer(async (request, response) => {
  const [type, read] = routes[`${request.method} ${request.url}`] ?? [];
  if (!read) return response.writeHead(404).end();
  try {
    const body = await read();
    response.writeHead(200, { "Content-Type": `${type}; charset=utf-8` }).end(body);
  } catch (error) {
    console.error(error.message);
    response.writeHead(503).end();
  }
});
server.listen(process.env.PORT ?? 3000, "127.0.0.1", () =>
  console.log(`Open http://127.0.0.1:${server.address().port}`),
);
