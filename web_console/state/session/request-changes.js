// Compares two request bodies in the order in which providers cache them: model, tools, system prompt, messages.

import { stringifyJson } from "../../../sdk/js/index.js";
import { count } from "../../lib/format.js";

/** @typedef {Record<string, any>} Body A request in the format of any provider API. */
/** @typedef {{ text: string, before?: string, after?: string }} Change */

const CONTENT_FIELDS = ["model", "tools", "system", "instructions", "messages", "input"];

/**
 * `edits` change what the earlier request had already sent, so each ends the cached prefix. `options` are the other
 * fields of the body. `added` counts the messages after the last message that both requests have.
 * @param {Body} earlier
 * @param {Body} later
 */
export function requestChanges(earlier, later) {
  const [before, after] = [partsOf(earlier), partsOf(later)];
  const { edits, added } = messageChanges(before.messages, after.messages);
  const names = [...new Set([...Object.keys(earlier), ...Object.keys(later)])];
  return {
    edits: [
      ...changed("The model changed", earlier.model, later.model),
      ...toolChanges(before.tools, after.tools),
      ...changed("The system prompt or a seed changed", before.system, after.system),
      ...edits,
    ],
    options: names
      .filter((name) => !CONTENT_FIELDS.includes(name))
      .flatMap((name) => changed(`The option ${name} changed`, earlier[name], later[name])),
    added,
  };
}

/** @param {Body} body */
function partsOf(body) {
  /** @type {Body[]} */
  const all = withoutCacheMarkers(body.messages ?? body.input ?? []);
  const hasSystem = ["system", "developer"].includes(all[0]?.role);
  /** @type {Body[]} */
  const tools = withoutCacheMarkers(body.tools ?? []);
  return {
    system: (hasSystem ? all[0].content : withoutCacheMarkers(body.system ?? body.instructions)) ?? "",
    messages: all.slice(hasSystem ? 1 : 0).map(asText),
    tools: new Map(tools.map((tool) => [tool.name ?? tool.function?.name ?? tool.type, tool])),
  };
}

/**
 * The marker moves to the last message of each request, and wraps that message's text in a list. Neither is an edit.
 * @param {any} value
 * @returns {any}
 */
function withoutCacheMarkers(value) {
  if (Array.isArray(value)) {
    const items = value.map(withoutCacheMarkers);
    const isPlainText = items.length === 1 && items[0]?.type === "text" && Object.keys(items[0]).length === 2;
    return isPlainText ? items[0].text : items;
  }
  if (typeof value !== "object" || !value) return value;
  const entries = Object.entries(value).filter(([name]) => name !== "cache_control");
  return Object.fromEntries(entries.map(([name, item]) => [name, withoutCacheMarkers(item)]));
}

/** @param {unknown} value */
function asText(value) {
  return typeof value === "string" ? value : (stringifyJson(value, 2) ?? "");
}

/**
 * @param {string} text
 * @param {unknown} earlier
 * @param {unknown} later
 * @returns {Change[]}
 */
function changed(text, earlier, later) {
  const [before, after] = [asText(earlier), asText(later)];
  return before === after ? [] : [{ text, before, after }];
}

/**
 * @param {Map<string, Body>} before
 * @param {Map<string, Body>} after
 * @returns {Change[]}
 */
function toolChanges(before, after) {
  const changes = [...new Set([...before.keys(), ...after.keys()])].flatMap((name) => {
    if (!before.has(name)) return [{ text: `The tool ${name} was added` }];
    if (!after.has(name)) return [{ text: `The tool ${name} was removed` }];
    return changed(`The tool ${name} changed`, before.get(name), after.get(name));
  });
  if (changes.length) return changes;
  return changed("The order of the tools changed", [...before.keys()], [...after.keys()]);
}

/**
 * Reports the first difference, since no cache reaches past it.
 * @param {string[]} before
 * @param {string[]} after
 * @returns {{ edits: Change[], added: number }}
 */
function messageChanges(before, after) {
  const at = before.findIndex((message, index) => message !== after[index]);
  if (at < 0) return { edits: [], added: after.length - before.length };
  const added = after.length - Math.max(after.lastIndexOf(before[before.length - 1]) + 1, at);
  const removed = at < after.length ? before.indexOf(after[at], at) - at : before.length - at;
  if (removed > 0) {
    return { edits: [{ text: `${count(removed, "message")} left the view, from message ${at + 1}` }], added };
  }
  return { edits: changed(`Message ${at + 1} is different`, before[at], after[at]), added };
}
