// Loads the package `ws`. Node 20 has no WebSocket, and the built-in one of later versions hides pings and HTTP statuses.

/* global require */
/** @import { SocketClass } from "./socket.js" */

/** @type {Promise<SocketClass> | undefined} */
let loading;

/** @returns {Promise<SocketClass | undefined>} */
export function loadWs() {
  return (loading ??= load());
}

async function load() {
  // `ws` is CommonJS. In an ES module bundle, esbuild replaces `require` with a stub that calls the global `require`,
  // and throws if there is none. So a global one is defined while `ws` loads Node's built-in modules.
  // @ts-expect-error Only a bundle has `require`.
  const needsRequire = typeof require === "function" && !("require" in globalThis);
  if (needsRequire) {
    // @ts-expect-error The SDK is checked without Node's types.
    const { createRequire } = await import("node:module");
    Reflect.set(globalThis, "require", createRequire(Reflect.get(globalThis, "process").execPath));
  }
  try {
    // @ts-expect-error `ws` has no types. The `Socket` typedef covers what is used.
    return (await import("ws")).default;
  } finally {
    if (needsRequire) Reflect.deleteProperty(globalThis, "require");
  }
}
