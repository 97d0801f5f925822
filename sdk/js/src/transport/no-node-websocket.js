// Replaces node-websocket.js outside Node, so that a bundle needs neither `ws` nor Node's modules. See package.json.

/** @returns {Promise<undefined>} */
export async function loadWs() {
  return undefined;
}
