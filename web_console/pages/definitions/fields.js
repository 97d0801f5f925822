// The editor's fields. Whatever has no field of its own is edited as JSON, so a save loses nothing.

/** @import { Values } from "../../lib/forms.js" */
/** @import { Definition } from "./versions.js" */
import { h } from "../../lib/dom.js";
import { field } from "../../lib/forms.js";
import { objectField, parseObject } from "../json-field.js";

/**
 * @typedef {object} Setting
 * @property {string} name
 * @property {string} label
 * @property {"provider" | "limits"} [group]
 * @property {(text: string) => unknown} [read] Returns `undefined` to leave the setting out.
 * @property {string} [absent] The text that stands for no setting.
 * @property {object} [options]
 */

const OTHERS = "Other settings";

/** @type {(text: string) => string[]} */
const lines = (text) => text.split("\n").flatMap((line) => line.trim() || []);
/** @type {(text: string) => string | undefined} */
const trimmed = (text) => text.trim() || undefined;
/** @type {(text: string) => number | undefined} */
const numeric = (text) => (text ? Number(text) : undefined);

/** @type {Setting[]} */
const TEXTS = [
  {
    name: "description",
    label: "Description",
    options: { rows: 2, hint: "Agents that may hand off to this one see it." },
  },
  {
    name: "system_prompt",
    label: "System prompt",
    options: { rows: 10, hint: "If empty, the tenant's default prompt applies." },
  },
];
/** @type {Setting[]} */
const VALUES = [
  { name: "profile", group: "provider", label: "Profile", read: trimmed, options: { placeholder: "The default" } },
  { name: "model", group: "provider", label: "Model", read: trimmed, options: { placeholder: "The profile's" } },
  {
    name: "max_steps",
    group: "limits",
    label: "Max steps per run",
    read: numeric,
    options: { type: "number", min: 1, placeholder: "The default" },
  },
  {
    name: "max_cost_usd",
    group: "limits",
    label: "Max dollars per run",
    read: numeric,
    options: { type: "number", min: 0, step: "any", placeholder: "No limit" },
  },
];
/** @type {Setting[]} */
const LISTS = [
  {
    name: "shared_tools",
    label: "Shared tools",
    absent: "*",
    read: (text) => (text.trim() === "*" ? undefined : lines(text)),
    options: { rows: 3, hint: "One name or glob on each line. * offers all, and an empty list offers none." },
  },
  {
    name: "handoffs",
    label: "Hand-offs",
    read: (text) => (text.trim() ? lines(text) : undefined),
    options: { rows: 3, hint: "One agent's name on each line." },
  },
];
const SETTINGS = [...TEXTS, ...VALUES, ...LISTS];

/** @param {Definition} definition */
export function definitionFields(definition) {
  /** @param {Setting} setting */
  const control = (setting) => {
    const value = valueOf(definition, setting) ?? setting.absent;
    const text = Array.isArray(value) ? value.join("\n") : value;
    return field(setting.label, setting.name, { value: text, ...setting.options });
  };
  const hint = 'As JSON: toolsets, context, hooks, retention_days, and the rest of "provider" and "limits".';
  return h(
    "div.form",
    null,
    TEXTS.map(control),
    h("div.columns", null, VALUES.map(control)),
    h("div.columns", null, LISTS.map(control)),
    objectField(OTHERS, "others", othersOf(definition), hint),
  );
}

/**
 * @param {Definition} definition
 * @param {Values} edits
 */
export function withEdits(definition, edits) {
  const result = "others" in edits ? parseObject(OTHERS, edits.others) : othersOf(definition);
  for (const setting of SETTINGS) {
    const { name, group, label, read = (text) => text || undefined } = setting;
    if ("others" in edits && valueOf(result, setting) !== undefined) {
      throw new Error(`Set ${name} in the field "${label}", and remove it from "${OTHERS}".`);
    }
    const value = name in edits ? read(edits[name]) : valueOf(definition, setting);
    if (value === undefined) continue;
    Object.assign(result, group ? { [group]: { ...result[group], [name]: value } } : { [name]: value });
  }
  return result;
}

/**
 * @param {Definition} definition
 * @param {Setting} setting
 */
function valueOf(definition, { group, name }) {
  return (group ? definition[group] : definition)?.[name];
}

/** @param {Definition} definition */
function othersOf(definition) {
  const others = structuredClone(definition);
  for (const { group, name } of SETTINGS) {
    delete (group ? others[group] : others)?.[name];
    if (group && !Object.keys(others[group] ?? {}).length) delete others[group];
  }
  return others;
}
