// Calls a tool's handler, and converts its return value to a result.

/** @import * as api from "../index.js" */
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
 * @param {api.Tool<any>} tool
 * @param {api.ToolCall} call
 * @returns {Promise<ResultPayload>}
 */
export async function runHandler(tool, call) {
  const { value, problems } = await parse(tool.schema, call.input);
  if (problems !== undefined) return errorResult(`The tool was not run, because its input is invalid: ${problems}`);
  const returned = await tool.handler(value, call);
  const { content, images, is_error } = returned instanceof ToolResult ? returned : new ToolResult(returned);
  return { result: asText(content), images: encodeMedia(images, "image"), is_error };
}

/**
 * @param {string} text
 * @returns {ResultPayload}
 */
export function errorResult(text) {
  return { result: text.slice(0, MAX_ERROR_LENGTH), is_error: true };
}

/**
 * Plain `JSON.stringify` throws on a `bigint`, and turns a `Map` or a `Set` into `{}`.
 * @param {unknown} content
 */
function asText(content) {
  if (typeof content === "string") return content;
  return JSON.stringify(content ?? null, (_, value) => {
    if (typeof value === "bigint") return String(value);
    if (value instanceof Map) return Object.fromEntries(value);
    return value instanceof Set ? [...value] : value;
  });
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
