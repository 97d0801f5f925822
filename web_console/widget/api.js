// The requests of one chat to the kernel, with a token that is renewed when the kernel refuses it.

/** @import { Chunk, Message } from "./reply.js" */

/** @typedef {() => Promise<string | null | undefined> | string | null | undefined} GetToken */

// The widget claims a call just before it runs a handler, so a question or a form needs no claim.
const OWN_CLAIMS = "claims=page";

/** The same request may succeed later: the kernel is unreachable, restarting or busy. */
export class TemporaryError extends Error {}

export class Api {
  /** @type {Promise<string | null | undefined> | undefined} */
  #token;
  #url;
  #session;
  #getToken;

  /**
   * @param {string} url
   * @param {string} session
   * @param {GetToken} getToken
   */
  constructor(url, session, getToken) {
    this.#url = url.replace(/\/$/, "");
    this.#session = session;
    this.#getToken = getToken;
  }

  /**
   * Sends a user's message, or a reply that holds the page's answers. The response is a stream.
   * @param {Message} message
   * @param {object[]} tools
   */
  post(message, tools) {
    const messageId = message.role === "assistant" ? message.id : undefined;
    const body = { id: this.#session, trigger: "submit-message", messageId, messages: [message], tools };
    return this.#fetch(`ui/ai-sdk?${OWN_CLAIMS}`, body);
  }

  /** Returns the stream of the unfinished reply, if there is one. */
  async resume() {
    const response = await this.#fetch(`ui/ai-sdk/${encodeURIComponent(this.#session)}/stream?${OWN_CLAIMS}`);
    return response.status === 204 ? undefined : response;
  }

  /** @returns {Promise<Message[]>} */
  async messages() {
    const response = await this.#fetch(`ui/ai-sdk/${encodeURIComponent(this.#session)}/messages`);
    return (await response.json().catch(unreachable)).messages;
  }

  /**
   * @param {string} name
   * @param {object} payload
   */
  async command(name, payload) {
    const response = await this.#fetch(`commands/${name}`, { session_id: this.#session, payload });
    return (await response.json().catch(unreachable)).payload;
  }

  /**
   * @param {string} path
   * @param {object} [body]
   */
  async #fetch(path, body) {
    let response = await this.#fetchOnce(path, body);
    if (response.status === 401) response = await this.#fetchOnce(path, body);
    if (response.ok) return response;
    const reason = await reasonOf(response);
    throw response.status === 429 || response.status >= 500 ? new TemporaryError(reason) : new Error(reason);
  }

  /**
   * @param {string} path
   * @param {object} [body]
   */
  async #fetchOnce(path, body) {
    const used = (this.#token ??= this.#newToken());
    const token = await used.catch((cause) => {
      this.#token = undefined;
      console.error("<agentkernel-chat> got no token:", cause);
      throw new Error("The chat could not sign you in.", { cause });
    });
    const request = new Request(`${this.#url}/v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: {
        ...(token && { Authorization: `Bearer ${token}` }),
        ...(body && { "Content-Type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      cache: "no-store",
    });
    const response = await fetch(request).catch(unreachable);
    // Another request may have renewed the token meanwhile.
    if (response.status === 401 && this.#token === used) this.#token = undefined;
    return response;
  }

  async #newToken() {
    const token = await this.#getToken();
    if (token && typeof token !== "string") throw new TypeError("getToken must return the token as a string.");
    return token;
  }
}

/**
 * @param {unknown} cause
 * @returns {never}
 */
function unreachable(cause) {
  throw new TemporaryError("The agent cannot be reached. Check your connection, and try again.", { cause });
}

/** @param {Response} response */
async function reasonOf(response) {
  const type = response.headers.get("Content-Type") ?? "";
  const text = await response.text().catch(unreachable);
  if (response.status === 401) return "The chat could not sign you in.";
  if (response.status === 413) return "The message is too large. Remove a file, or shorten the text.";
  // Any other type is a proxy's error page.
  const reason = type.includes("json") ? JSON.parse(text).payload?.error : type.includes("text/plain") && text.trim();
  return reason || `The request failed with status ${response.status}.`;
}

/**
 * Yields a stream's chunks. It ends quietly if the connection breaks, and closes the stream when `signal` aborts.
 * @param {Response} response
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* chunksOf(response, signal) {
  if (!response.body) return;
  const reader = response.body.pipeThrough(new TextDecoderStream(), { signal }).getReader();
  let rest = "";
  for (;;) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) return;
    const lines = (rest + value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) {
      signal.throwIfAborted();
      if (line.startsWith("data: {")) yield JSON.parse(line.slice("data: ".length));
    }
  }
}

/** @param {Response | undefined} response */
export function discard(response) {
  // It fails if the stream has already broken or is being read, and then there is nothing to do.
  response?.body?.cancel().catch(() => {});
}
