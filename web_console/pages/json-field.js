// A form field that holds a JSON object.

import { stringifyJson } from "../../sdk/js/index.js";
import { field, parseJson } from "../lib/forms.js";

/**
 * @param {string} label
 * @param {string} name
 * @param {object} object
 * @param {string} hint
 */
export function objectField(label, name, object, hint) {
  const value = Object.keys(object).length ? stringifyJson(object, 2) : "";
  const rows = Math.min(value.split("\n").length + 1, 14);
  return field(label, name, { value, rows, hint, class: "mono", placeholder: "{}" });
}

/**
 * @param {string} label
 * @param {string} text
 * @returns {Record<string, any>}
 */
export function parseObject(label, text) {
  const value = parseJson(`"${label}"`, text.trim() || "{}");
  if (typeof value === "object" && value && !Array.isArray(value)) return value;
  throw new Error(`"${label}" must be a JSON object, in curly brackets.`);
}
