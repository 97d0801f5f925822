/** @import * as api from "../index.js" */
import { stringifyJson } from "./json.js";

/** @implements {api.KernelError} */
export class KernelError extends Error {
  /**
   * @param {api.KernelError["code"]} code
   * @param {string} message
   * @param {Partial<api.protocol.Failure>} [payload]
   */
  constructor(code, message, payload = {}) {
    super(message);
    this.name = "KernelError";
    this.code = code;
    this.retryable = payload.retryable ?? code === "unreachable";
    this.run_id = payload.run_id ?? undefined;
    this.payload = payload;
  }
}

/** @param {Record<string, any>} failure */
export function errorFromPayload(failure) {
  return new KernelError(failure.code ?? "internal", failure.error ?? "", failure);
}

/**
 * @param {unknown} error
 * @param {...api.KernelError["code"]} codes
 */
export function hasCode(error, ...codes) {
  return error instanceof KernelError && codes.includes(error.code);
}

/**
 * Returns text for any thrown value, even a value that cannot be converted to a string.
 * @param {unknown} error
 */
export function describe(error) {
  try {
    return error instanceof Error || typeof error !== "object" ? String(error) : stringifyJson(error);
  } catch {
    return "An error that has no text.";
  }
}
