// Tells which fields of a form were edited. A control cannot hold every value exactly: a textarea changes line ends,
// and "" looks the same as null. So a field that was not edited must be saved from the original.

/** @import { Values } from "../lib/forms.js" */

/**
 * @param {HTMLElement} fields
 * @returns {() => Values} Returns the enabled fields whose text has changed since this call.
 */
export function trackEdits(fields) {
  const controls = [.../** @type {NodeListOf<HTMLInputElement>} */ (fields.querySelectorAll("[name]"))];
  const initial = controls.map(({ value }) => value);
  return () => {
    const edited = controls.filter(({ value, disabled }, index) => !disabled && value !== initial[index]);
    return Object.fromEntries(edited.map(({ name, value }) => [name, value]));
  };
}

/**
 * @param {HTMLElement} fields
 * @param {Values} edits
 */
export function applyEdits(fields, edits) {
  for (const control of /** @type {NodeListOf<HTMLInputElement>} */ (fields.querySelectorAll("[name]"))) {
    if (Object.hasOwn(edits, control.name)) control.value = edits[control.name];
  }
}
