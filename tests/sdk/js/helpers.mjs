import { connect as dialTcp, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { connect } from "agentkernel-client";

/** A client and a new session, which end with the test. */
export async function open(context, options = {}) {
  const warnings = [];
  const client = await connect({ onWarning: (message) => warnings.push(message), ...options });
  context.after(() => client.close({ timeoutMs: 0 }));
  return { client, session: client.session(), warnings };
}

export async function until(events, type) {
  for await (const event of events) if (event.type === type) return event;
  throw new Error(`The events ended with no ${type}.`);
}

/** For a state that no event announces. */
export async function eventually(check) {
  for (const deadline = Date.now() + 30_000; Date.now() < deadline; await sleep(10)) if (await check()) return;
  throw new Error(`Never true: ${check}`);
}

export async function resultsOf(session) {
  const { messages } = await session.messages();
  return messages.flatMap(({ content }) => content.filter((block) => block.type === "tool_result"));
}

/** A way to the kernel that can be shut and opened. */
export async function relay(context) {
  const kernel = new URL(process.env.AGENTKERNEL_URL);
  const sockets = new Set();
  const nearSockets = new Set();
  const way = {
    isOpen: true,
    shut() {
      way.isOpen = false;
      for (const socket of sockets) socket.destroy();
    },
    freeze: () => sockets.forEach((socket) => socket.unpipe()),
    /** Drops the client's side, and does not tell the kernel. */
    strand() {
      way.freeze();
      for (const socket of nearSockets) socket.destroy();
    },
  };
  const server = createServer((near) => {
    if (!way.isOpen) return near.destroy();
    const far = dialTcp(kernel.port, kernel.hostname);
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    nearSockets.add(near);
    near.pipe(far).pipe(near);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  context.after(() => (way.shut(), server.close()));
  return Object.assign(way, { url: `127.0.0.1:${server.address().port}` });
}
