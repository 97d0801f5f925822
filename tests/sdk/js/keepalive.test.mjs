import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { WebSocketServer } from "ws";

import { PROTOCOL_VERSION } from "../../../sdk/js/generated/commands.js";
import { open } from "./helpers.mjs";

test("a kernel that answers no command stays connected while it pings, and is dropped when silent", async (t) => {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0, autoPong: false });
  t.after(() => server.close());
  await once(server, "listening");
  const hello = { protocol_version: PROTOCOL_VERSION, limits: { max_frame_bytes: 4096 } };
  server.on("connection", (socket) => socket.send(JSON.stringify({ payload: hello })));
  const accepted = once(server, "connection");
  t.mock.timers.enable({ apis: ["setInterval"] });
  const statuses = [];
  await open(t, { url: `127.0.0.1:${server.address().port}`, onStatus: (status) => statuses.push(status) });
  const [kernel] = await accepted;

  for (let round = 0; round < 5; round++) {
    t.mock.timers.tick(20_000);
    assert.deepEqual(statuses, ["connected"]);
    kernel.ping();
    await once(kernel, "pong");
  }
  t.mock.timers.tick(60_000);
  assert.deepEqual(statuses, ["connected", "reconnecting"]);
});
