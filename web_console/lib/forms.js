// Forms and dialogs. An error is shown in the form, which keeps what was typed.

/** @import { Child } from "./dom.js" */
import { parseJson as parseExactJson } from "../../sdk/js/index.js";
import { messageOf, store } from "../state/store.js";
import { h } from "./dom.js";
import { button } from "./widgets.js";

/** @typedef {Record<string, string>} Values */

let lastId = 0;

/**
 * @param {string} label
 * @param {string} name
 * @param {{ value?: unknown, hint?: string, rows?: number, choices?: Values, [attribute: string]: unknown }} [options]
 */
export function field(label, name, { value, hint, rows, choices, ...attributes } = {}) {
  const id = `field-${++lastId}`;
  const shared = { id, name, autocomplete: "off", spellcheck: "false", "aria-describedby": hint && `${id}-hint` };
  const options = Object.entries(choices ?? {}).map(([choice, text]) => h("option", { value: choice }, text));
  const control = h(choices ? "select" : rows ? "textarea" : "input", { ...shared, rows, ...attributes }, options);
  if (value !== undefined && value !== null) control.value = String(value);
  const note = hint && h("small", { id: `${id}-hint` }, hint);
  return h("div.field", null, h("label", { for: id }, label), control, note);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {boolean} [checked]
 */
export function checkboxField(label, name, checked) {
  return h("label.check", null, h("input", { type: "checkbox", name, checked }), label);
}

/**
 * @typedef {object} Form
 * @property {Child} fields
 * @property {string} submit
 * @property {(values: Values) => unknown} act
 * @property {Child} [others] Buttons beside the submit button.
 * @property {boolean} [danger]
 * @property {boolean} [writes]
 */

/** @param {Form} options */
export function form({ fields, submit, act, others, danger, writes = true }) {
  const problem = h("p.problem", { role: "alert" });
  const main = h("button", { class: danger ? "danger" : "primary", disabled: writes && store.isReadOnly }, submit);
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (main.ariaBusy) return;
    [main.ariaBusy, problem.textContent] = ["true", ""];
    try {
      await act(/** @type {Values} */ (Object.fromEntries(new FormData(element))));
    } catch (error) {
      problem.textContent = messageOf(error);
    }
    main.ariaBusy = null;
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) main.click();
  }
  const element = h("form.form", { onsubmit, onkeydown }, fields, problem, h("div.row.end", null, others, main));
  return element;
}

/**
 * @param {string} title
 * @param {Form & { text?: string, done?: () => void }} options `done` is called on success, after the dialog closes.
 */
export function openDialog(title, { text, act, done, ...options }) {
  const close = () => dialog.close();
  const body = form({
    ...options,
    others: button("Cancel", close),
    act: async (values) => (await act(values), close(), done?.()),
  });
  const attributes = { "aria-label": title, onclose: () => dialog.remove() };
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", attributes, h("h2", null, title), text && h("p.muted", null, text), body);
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} label
 * @param {string} text
 */
export function parseJson(label, text) {
  try {
    return parseExactJson(text);
  } catch (cause) {
    throw new Error(`${label} is not JSON: ${messageOf(cause)}`, { cause });
  }
}
