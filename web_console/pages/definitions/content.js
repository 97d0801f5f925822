// Shows a version's settings, and the changes between two versions.

/** @import { protocol } from "../../../sdk/js/index.js" */
import { stringifyJson } from "../../../sdk/js/index.js";
import { diffView } from "../../lib/diff.js";
import { h } from "../../lib/dom.js";
import { clipped, json } from "../../lib/widgets.js";
import { definitionOf } from "./versions.js";

/** @type {Record<string, string>} */
const LABELS = {
  description: "Description",
  system_prompt: "System prompt",
  provider: "Provider",
  shared_tools: "Shared tools",
  toolsets: "Toolsets",
  limits: "Limits",
  context: "Context",
  handoffs: "Hand-offs",
  hooks: "Hooks",
  retention_days: "Retention in days",
};

/** @param {protocol.Agent} agent */
export function settingsView(agent) {
  const settings = Object.entries(settingsOf(agent));
  if (!settings.length) return h("p.muted", null, "This version sets nothing, so the defaults apply.");
  return rows(
    settings.map(([name, value]) => [
      name,
      typeof value === "object" && !Array.isArray(value) ? json(value) : clipped(asText(value)),
    ]),
  );
}

/**
 * @param {protocol.Agent} from
 * @param {protocol.Agent} to
 */
export function changesView(from, to) {
  const [before, after] = [settingsOf(from), settingsOf(to)];
  const changed = Object.keys({ ...before, ...after }).filter((name) => asText(before[name]) !== asText(after[name]));
  if (!changed.length) return h("p.muted", null, "These versions show the same settings.");
  return rows(changed.map((name) => [name, diffView(asText(before[name]), asText(after[name]))]));
}

/** @param {protocol.Agent} agent */
function settingsOf(agent) {
  const settings = definitionOf(agent);
  if (!settings.description) delete settings.description;
  return settings;
}

/** @param {unknown} value */
function asText(value) {
  if (value === undefined) return "";
  if (Array.isArray(value)) return value.join("\n") || "(none)";
  return typeof value === "string" ? value || "(empty)" : stringifyJson(value, 2);
}

/** @param {[string, Element][]} settings */
function rows(settings) {
  const cells = settings.flatMap(([name, view]) => [h("dt", null, LABELS[name] ?? name), h("dd", null, view)]);
  return h("dl.settings", null, cells);
}
