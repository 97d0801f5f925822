// The tools that this client serves. They are registered again after each reconnect.

/** @import * as api from "../../index.js" */
/** @import { Connection } from "../transport/connection.js" */
import { hasCode } from "../errors.js";
import { jsonSchemaOf } from "./schemas.js";
import { ignore } from "../util.js";

/**
 * @typedef {object} Entry
 * @property {api.Tool<any>} [tool] Absent if the application answers the calls itself.
 * @property {api.protocol.ToolRegister} registration
 * @property {boolean} withdrawn The tool is not registered again, but still serves calls that were already sent.
 * @property {number} [registeredAtSeq] Absent while the first registration, which may create the session, is pending.
 */

export class Registry {
  /** @type {Map<string, Map<string, Entry>>} Keyed by session id (empty for shared tools), then by tool name. */
  #tools = new Map();
  #connection;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  /**
   * @param {string} sessionId
   * @param {string} name
   */
  find(sessionId, name) {
    return this.#tools.get(sessionId)?.get(name);
  }

  /** @param {string} sessionId */
  names(sessionId) {
    return [...(this.#tools.get(sessionId)?.keys() ?? [])];
  }

  /**
   * @param {string} sessionId
   * @param {api.Tool<any> | api.ExternalTool} tool
   */
  async add(sessionId, tool) {
    const { name, handler, schema, external = !("handler" in Object(tool)), ack, ...options } = tool;
    // A function under another name, such as `execute`, is a mistake and must not make the tool external.
    const hasStrayFunction = Object.values(options).some((value) => typeof value === "function");
    if (typeof name !== "string" || (external ? hasStrayFunction : typeof handler !== "function")) {
      throw new TypeError("A tool is one object with a name and a handler: { name, description, schema, handler }.");
    }
    if (external && handler) {
      throw new TypeError("An external tool has no handler; remove one of the two. A handler can use call.detach().");
    }
    const delivery = external ? { external } : { ack: ack ?? !tool.idempotent };
    const registration = { ...options, ...delivery, tool_name: name, schema: schema && jsonSchemaOf(schema) };
    const before = this.find(sessionId, name);
    /** @type {Entry} */
    const entry = { tool: tool.handler && tool, registration, withdrawn: false };
    this.#put(sessionId, entry);
    try {
      const response = await this.#connection.request("tool.register", registration, { sessionId });
      entry.registeredAtSeq = response.current_seq ?? 0;
    } catch (error) {
      if (this.#drop(sessionId, entry) && before) this.#put(sessionId, before);
      throw error;
    }
  }

  /**
   * Notes a tool that the application registers by command, so that its calls are left for the application to answer.
   * @param {string} sessionId
   * @param {api.protocol.ToolRegister} registration
   */
  addWithoutHandler(sessionId, registration) {
    if (this.find(sessionId, registration.tool_name)) return;
    this.#put(sessionId, { registration, withdrawn: true, registeredAtSeq: 0 });
  }

  /**
   * @param {string} sessionId
   * @param {string} name
   */
  async remove(sessionId, name) {
    const entry = this.find(sessionId, name);
    if (entry) entry.withdrawn = true;
    await this.#connection.request("tool.unregister", { tool_name: name }, { sessionId });
    if (entry) this.#drop(sessionId, entry);
  }

  /** Unregisters the shared tools. Session tools stay registered, so that their calls wait for the next process. */
  async withdrawAll() {
    for (const tools of this.#tools.values()) for (const entry of tools.values()) entry.withdrawn = true;
    if (!this.#connection.isConnected) return;
    const withdrawals = this.names("").map((tool_name) => {
      return this.#connection.request("tool.unregister", { tool_name }, { retryPolicy: "never" }).catch(ignore);
    });
    await Promise.all(withdrawals);
  }

  /** @param {string} sessionId */
  forget(sessionId) {
    this.#tools.delete(sessionId);
  }

  /**
   * @param {string} sessionId
   * @param {Entry} entry
   */
  #put(sessionId, entry) {
    this.#tools.set(sessionId, (this.#tools.get(sessionId) ?? new Map()).set(entry.registration.tool_name, entry));
  }

  /**
   * @param {string} sessionId
   * @param {Entry} entry
   */
  #drop(sessionId, entry) {
    const tools = this.#tools.get(sessionId);
    if (tools?.get(entry.registration.tool_name) !== entry) return false;
    tools.delete(entry.registration.tool_name);
    if (!tools.size) this.forget(sessionId);
    return true;
  }

  connected() {
    for (const [sessionId, tools] of this.#tools) for (const entry of tools.values()) this.#restore(sessionId, entry);
  }

  /**
   * @param {string} sessionId
   * @param {Entry} entry
   */
  #restore(sessionId, entry) {
    if (entry.withdrawn || this.find(sessionId, entry.registration.tool_name) !== entry) return;
    const options = { sessionId, unlessDeletedSince: entry.registeredAtSeq ?? 0 };
    this.#connection.request("tool.register", entry.registration, options).catch((error) => {
      if (hasCode(error, "overloaded", "storage_error")) this.#restore(sessionId, entry);
      else if (hasCode(error, "not_found")) {
        if (entry.registeredAtSeq !== undefined) this.#drop(sessionId, entry);
      } else if (!hasCode(error, "closed", "unreachable")) {
        this.#connection.warn(`The tool ${entry.registration.tool_name} could not be registered again.`, error);
      }
    });
  }

  /** @param {api.protocol.EventFrame} event */
  received(event) {
    if (event.event_type !== "session.deleted") return;
    // A tool that was registered after the delete belongs to a new session with the same id.
    for (const entry of this.#tools.get(event.session_id)?.values() ?? []) {
      if ((entry.registeredAtSeq ?? Infinity) < event.event_seq) this.#drop(event.session_id, entry);
    }
  }
}
