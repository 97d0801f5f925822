// Turns an edited provider form into commands.

/** @import { Session, protocol } from "../../sdk/js/index.js" */
/** @import { Values } from "../lib/forms.js" */
import { stringifyJson } from "../../sdk/js/index.js";
import { parseJson } from "../lib/forms.js";

const NUMBERS = ["max_tokens", "temperature", "context_window_tokens"];
const ADDRESS = /** @type {const} */ (["protocol", "base_url", "model"]);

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

/**
 * Saves `change`, and drops the session's own values of the `cleared` fields. `provider.update` drops all values or
 * none, so this resets them and sets the others again. The key cannot be read, so it stays only if `change` has it.
 * @param {Session} session
 * @param {protocol.ProviderUpdate} change
 * @param {string[]} cleared
 */
export async function updateAndClear(session, change, cleared) {
  if (change.profile) return session.providerUpdate({ ...change, reset: true });
  const { provider: settings } = (await session.info()).settings;
  settings.profile.value ??= "default";
  const kept = Object.entries(settings)
    .filter(([name, { source, value }]) => source === "session" && value !== null && name !== "api_key")
    .map(([name, { value }]) => [name, value]);
  /** @type {Record<string, any>} */
  const own = Object.fromEntries(kept.filter(([name]) => !cleared.includes(name)));
  if (!own.profile) return session.providerUpdate({ ...own, ...change, reset: true });

  // A profile's values are reported as the session's own. Set only those that differ, so that the rest follow the
  // profile. The address goes with the reset, so that no model call reaches another server in between.
  const profile = (await session.providerModels()).profiles.find(({ name }) => name === own.profile);
  const address = ADDRESS.filter((name) => own[name] !== profile?.[name]).map((name) => [name, own[name]]);
  const first = { profile: own.profile, ...Object.fromEntries(address), ...change, reset: true };
  const result = await session.providerUpdate(first);
  const now = /** @type {Record<string, any>} */ (result.provider);
  const rest = Object.entries(own).filter(([name, value]) => {
    return !(name in first) && stringifyJson(value) !== stringifyJson(now[name]);
  });
  return rest.length ? session.providerUpdate(Object.fromEntries(rest)) : result;
}
