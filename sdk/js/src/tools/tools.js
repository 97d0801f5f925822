// Calls a tool's handler, and converts its return value to a result.

/** @import * as api from "../../index.js" */
import { stringifyJson } from "../json.js";
import { parse } from "./schemas.js";

/** @typedef {Omit<api.protocol.CallResult, "call_id">} ResultPayload */

const MAX_ERROR_LENGTH = 8000;

/** @implements {api.ToolResult} */
export class ToolResult {
  /**
   * @param {unknown} content
   * @param {{ images?: api.Image[], is_error?: boolean }} [options]
   */
  constructor(content, { images = [], is_error = false } = {}) {
    this.content = content;
    this.images = images;
    this.is_error = is_error;
  }
}

/**
 * Returns what the handler returns.
 * @param {api.Tool<any>} tool
 * @param {api.ToolCall} call
 */
export async function runHandler(tool, call) {
  const { value, problems } = await parse(tool.schema, call.input);
  if (problems === undefined) return tool.handler(value, call);
  const { result } = errorResult(`The tool was not run, because its input is invalid: ${problems}`);
  return new ToolResult(result, { is_error: true });
}

/**
 * @param {unknown} returned
 * @returns {ResultPayload}
 */
export function resultOf(returned) {
  const { content, images, is_error } = returned instanceof ToolResult ? returned : new ToolResult(returned);
  const result = typeof content === "string" ? content : stringifyJson(content ?? null);
  return { result, images: encodeMedia(images, "image"), is_error };
}

/**
 * @param {string} text
 * @returns {ResultPayload}
 */
export function errorResult(text) {
  return { result: text.slice(0, MAX_ERROR_LENGTH), is_error: true };
}

/**
 * @param {(api.Image | api.Video)[]} files
 * @param {"image" | "video"} noun
 */
export function encodeMedia(files, noun) {
  if (!Array.isArray(files)) throw new TypeError(`${noun}s is a list; put the one ${noun} in brackets.`);
  return files.map((file) => {
    if (typeof file === "string") return file;
    if (!(file instanceof Uint8Array)) throw new TypeError(`Each ${noun} is a Uint8Array, a data URL or base64.`);
    let binary = "";
    for (let at = 0; at < file.length; at += 8192) binary += String.fromCharCode(...file.subarray(at, at + 8192));
    return btoa(binary);
  });
}
