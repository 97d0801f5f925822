// Opens one WebSocket to a kernel, and explains why an attempt failed.

/** @import { Hello } from "../../generated/protocol.js" */
import { PROTOCOL_VERSION } from "../../generated/commands.js";
import { KernelError, describe } from "../errors.js";
import { ignore } from "../util.js";

/** @typedef {{ url: string, token: string }} Address */
/** @typedef {WebSocket & { terminate?(): void, ping?(): void, on?(event: string, listener: Function): void }} Socket */
/** @typedef {new (url: string, options: object) => Socket} SocketClass */

const DEFAULT_URL = "ws://127.0.0.1:9991/ws";
const OPEN_TIMEOUT_MS = 10_000;
const NEEDS_TOKEN = "It needs a token; give one from `agentkernel token create`.";

/** @type {{ env?: Record<string, string | undefined>, versions?: { node?: string } } | undefined} */
const process = Reflect.get(globalThis, "process");

/**
 * @param {string | undefined} url
 * @param {string | undefined} token
 * @returns {Address}
 */
export function addressOf(url, token) {
  token = (token ?? process?.env?.AGENTKERNEL_TOKEN ?? "").trim();
  if (!/^[ -~]*$/.test(token)) {
    throw new KernelError("invalid_request", "The token may contain only printable ASCII; copy it again.");
  }
  const given = (url || process?.env?.AGENTKERNEL_URL || DEFAULT_URL).trim().replace(/^http(?=s?:\/\/)/i, "ws");
  const whole = given.includes("://") ? given : `ws://${given}`;
  const parts = URL.canParse(whole) ? new URL(whole) : undefined;
  if (!parts || !/^wss?:$/.test(parts.protocol) || parts.username || parts.password) {
    // The message leaves out the URL, which may contain a password.
    throw new KernelError("invalid_request", `The kernel's URL is malformed; give one such as ${DEFAULT_URL}.`);
  }
  return { url: `${parts.origin}${parts.pathname === "/" ? "/ws" : parts.pathname}${parts.search}`, token };
}

/**
 * Closes a socket without the closing handshake, if the platform allows that.
 * @param {Socket} socket
 */
export function abortSocket(socket) {
  socket.onmessage = socket.onclose = null;
  socket.onerror = ignore;
  if (socket.terminate) socket.terminate();
  else socket.close();
}

/**
 * @param {Address} address
 * @param {AbortSignal} [signal]
 */
export async function openSocket(address, signal) {
  const { url, token } = address;
  const Ws = await importWs();
  if (Ws) {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    // Events have no size limit. If the client rejected a large event, the kernel would only send it again.
    return waitForHello(() => new Ws(url, { headers, perMessageDeflate: false, maxPayload: 0 }), address, signal);
  }
  if (!/^[\w!#$%&'*+.^`|~-]*$/.test(token)) {
    const message = "A browser cannot send this token's characters; use one from `agentkernel token create`.";
    throw new KernelError("unauthorized", message);
  }
  const open = () => new WebSocket(url, token ? ["agentkernel", `bearer.${token}`] : []);
  try {
    return await waitForHello(open, address, signal);
  } catch (error) {
    if (!(await answersHttp(url))) throw error;
  }
  // A browser hides why a handshake failed. The kernel is up, so it either refused the socket or has just started.
  return waitForHello(open, address, signal).catch(() => {
    signal?.throwIfAborted();
    const hint = token ? "The token may be wrong or revoked, or have expired." : NEEDS_TOKEN;
    const message = `${url} refused the connection. ${hint} A page on another host also needs --allow-origin.`;
    throw new KernelError("unauthorized", message, { retryable: true });
  });
}

/**
 * Returns `undefined` if the platform's own WebSocket is to be used.
 * @returns {Promise<SocketClass | undefined>}
 */
async function importWs() {
  // With `nodejs_compat`, workerd reports a Node version too, but cannot run `ws`.
  if (!process?.versions?.node || "WebSocketPair" in globalThis) return undefined;
  let problem = "this bundle was built for another platform; build it for Node, as with `esbuild --platform=node`";
  try {
    const Ws = await (await import("#websocket")).loadWs();
    if (Ws) return Ws;
  } catch (error) {
    // npm symlinks a local package without its dependencies, and the `prepare` script that installs them did not run.
    const hint = "install this SDK again with `npm install --install-links`";
    problem = `the package ws did not load (${describe(error)}); ${hint}`;
  }
  if (typeof WebSocket === "function") return undefined;
  throw new KernelError("internal", `This Node has no WebSocket, and ${problem}.`);
}

/** @param {string} url */
async function answersHttp(url) {
  try {
    const health = new URL("health", url.replace("ws", "http"));
    const response = await fetch(health, {
      mode: "no-cors",
      signal: AbortSignal.timeout(OPEN_TIMEOUT_MS),
    });
    return response.ok || response.type === "opaque";
  } catch {
    return false;
  }
}

/**
 * @param {() => Socket} open
 * @param {Address} address
 * @param {AbortSignal} [signal]
 * @returns {Promise<{ socket: Socket, hello: Hello }>}
 */
function waitForHello(open, address, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const socket = open();
    const stopWaiting = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", aborted);
    };
    const fail = (/** @type {unknown} */ error) => {
      stopWaiting();
      abortSocket(socket);
      reject(error);
    };
    const aborted = () => fail(signal?.reason);
    const timer = setTimeout(() => fail(unreachable(address.url, "timed out")), OPEN_TIMEOUT_MS);
    signal?.addEventListener("abort", aborted);
    socket.on?.("unexpected-response", (/** @type {unknown} */ _, /** @type {{ statusCode: number }} */ response) => {
      fail(handshakeError(address, response.statusCode));
    });
    socket.onerror = (event) => {
      const cause = Reflect.get(event, "error");
      fail(unreachable(address.url, cause?.message || cause?.code || "the connection failed"));
    };
    socket.onclose = () => fail(unreachable(address.url, "the connection was closed"));
    socket.onmessage = ({ data }) => {
      const hello = parseHello(data);
      if (hello?.protocol_version !== PROTOCOL_VERSION) {
        const message = `${address.url} does not speak protocol ${PROTOCOL_VERSION}; check the URL and the versions.`;
        return fail(new KernelError("unreachable", message));
      }
      stopWaiting();
      socket.onmessage = socket.onclose = null;
      socket.onerror = ignore;
      resolve({ socket, hello });
    };
  });
}

/**
 * @param {string} text
 * @returns {Hello | undefined}
 */
function parseHello(text) {
  try {
    return JSON.parse(text).payload;
  } catch {
    return undefined;
  }
}

/**
 * @param {string} url
 * @param {string} cause
 */
function unreachable(url, cause) {
  const hint = /certificate/i.test(cause)
    ? "name its certificate in NODE_EXTRA_CA_CERTS"
    : "start one with `agentkernel serve`, or set AGENTKERNEL_URL to where it runs";
  return new KernelError("unreachable", `No kernel answers at ${url} (${cause.trim()}); ${hint}.`);
}

/**
 * @param {Address} address
 * @param {number} status
 */
function handshakeError({ url, token }, status) {
  const opening = `${url} refused the connection with HTTP ${status}.`;
  if (status === 401) {
    return new KernelError(
      "unauthorized",
      `${opening} ${token ? "The token is unknown or revoked, or has expired." : NEEDS_TOKEN}`,
    );
  }
  if (status === 403) return new KernelError("forbidden", `${opening} With no tokens, only loopback is served.`);
  return new KernelError("unreachable", `${opening} ${status < 500 ? "Check the URL." : "Try again later."}`);
}
