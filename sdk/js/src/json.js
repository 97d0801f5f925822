// JSON that keeps 64-bit integers exact. Node 20 has neither `JSON.rawJSON` nor the source text in a reviver, so such
// an integer passes through the built-in functions as a string with a random prefix.

import { randomId } from "./util.js";

const MAY_HAVE_LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;
// Matching a whole string would overflow the stack on a long one, so this matches only escapes, quotes and numbers.
const TOKEN = /\\.|"|-?\d[\d.eE+-]*/g;
const LONG_INTEGER = /^-?\d{16,}$/;

/**
 * @param {string} text
 * @returns {any}
 */
export function parseJson(text) {
  return withExactIntegers(JSON.parse(text), text);
}

/**
 * Parses the text again if `JSON.parse` may have rounded an integer.
 * @param {any} parsed The result of `JSON.parse(text)`.
 * @param {string} text
 */
export function withExactIntegers(parsed, text) {
  if (!MAY_HAVE_LONG_INTEGER.test(text)) return parsed;
  const prefix = randomId();
  let inString = false;
  const marked = text.replace(TOKEN, (token) => {
    if (token === '"') inString = !inString;
    const isUnsafe = !inString && LONG_INTEGER.test(token) && !Number.isSafeInteger(Number(token));
    return isUnsafe ? `"${prefix}${token}"` : token;
  });
  if (marked.length === text.length) return parsed;
  return JSON.parse(marked, (_, value) => {
    return typeof value === "string" && value.startsWith(prefix) ? BigInt(value.slice(prefix.length)) : value;
  });
}

/**
 * @param {unknown} value
 * @param {number} [indent]
 * @returns {string}
 */
export function stringifyJson(value, indent) {
  let prefix = "";
  /** @type {(this: any, key: string, converted: unknown) => unknown} */
  const replace = function (key, converted) {
    // Many programs define `BigInt.prototype.toJSON`, which has already run and may have rounded the value.
    const item = typeof this[key] === "bigint" ? this[key] : converted;
    if (typeof item === "bigint") return `${(prefix ||= randomId())}${item}`;
    // JavaScript writes the double 1e20 as an integer, which is too long for the kernel.
    if (typeof item === "number" && (item >= 2 ** 64 || item <= -(2 ** 63)) && Number.isFinite(item)) {
      return `${(prefix ||= randomId())}${item.toExponential()}`;
    }
    // Plain `JSON.stringify` turns these into `{}`.
    if (item instanceof Map) return Object.fromEntries(item);
    return item instanceof Set ? [...item] : item;
  };
  const text = JSON.stringify(value, replace, indent);
  return prefix ? text.replace(new RegExp(`"${prefix}([^"]+)"`, "g"), "$1") : text;
}
