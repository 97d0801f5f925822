// Turns an edited provider form into a command.

/** @import { protocol } from "../../../sdk/js/index.js" */
/** @import { Values } from "../../lib/forms.js" */
import { stringifyJson } from "../../../sdk/js/index.js";
import { parseJson } from "../../lib/forms.js";

const NUMBERS = ["max_tokens", "temperature", "context_window_tokens"];

/**
 * @param {protocol.Provider} provider
 * @returns {Values}
 */
export function formValues(provider) {
  const texts = Object.entries(provider).map(([name, value]) => {
    return [name, value && typeof value === "object" ? stringifyJson(value) : `${value ?? ""}`];
  });
  return { ...Object.fromEntries(texts), profile: provider.profile ?? "default", api_key: "" };
}

/**
 * Returns only the edited fields, so that the other fields keep following the profile.
 * @param {Values} before
 * @param {Values} now
 * @returns {{ change: protocol.ProviderUpdate, cleared: string[] }}
 */
export function editsOf(before, now) {
  const edited = Object.keys(now).filter((name) => now[name].trim() !== before[name]);
  const filled = edited.filter((name) => now[name].trim());
  return {
    change: Object.fromEntries(filled.map((name) => [name, parsed(name, now[name].trim())])),
    cleared: edited.filter((name) => !filled.includes(name)),
  };
}

/**
 * @param {string} name
 * @param {string} text
 */
function parsed(name, text) {
  if (name === "extra_body") return parseJson("The extra body", text);
  if (name === "provider_tools") return parseJson("The list of provider tools", text);
  if (name.startsWith("supports_")) return text === "true";
  if (name === "thinking") return /^(true|false|\d+)$/.test(text) ? JSON.parse(text) : text;
  return NUMBERS.includes(name) ? Number(text) : text;
}

/**
 * An address with no scheme is taken to have the scheme of the other address.
 * @param {string} before
 * @param {string} after
 */
export function isSameOrigin(before, after) {
  const old = URL.parse(before);
  return old?.origin === URL.parse(after.includes("://") ? after : `${old?.protocol}//${after}`)?.origin;
}
