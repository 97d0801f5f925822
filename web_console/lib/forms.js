// Forms and dialogs. An error is shown in the form, which keeps what was typed.

/** @import { Child } from "./dom.js" */
import { parseJson as parseExactJson } from "../../sdk/js/index.js";
import { messageOf, notify, store } from "../state/store.js";
import { h } from "./dom.js";
import { inPlainWords } from "./error-wording.js";
import { refuseRoundedNumbers } from "./numbers.js";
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
 * A hidden field is also disabled, or an invalid value in it would block the form with no visible cause.
 * @param {HTMLElement} element A `field`.
 * @param {boolean} isShown
 */
export function showField(element, isShown) {
  element.hidden = !isShown;
  element.querySelector("[name]")?.toggleAttribute("disabled", !isShown);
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
      const labels = [...element.querySelectorAll(".field")].map((each) => {
        return [each.querySelector("[name]")?.getAttribute("name"), each.querySelector("label")?.textContent];
      });
      problem.textContent = inPlainWords(error, Object.fromEntries(labels));
    }
    main.ariaBusy = null;
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) main.click();
  }
  const element = h("form.form", { onsubmit, onkeydown }, fields, problem, h("div.row.end", null, others, main));
  if (main.disabled) {
    // Text stays selectable, so that an observer can copy it.
    for (const control of element.querySelectorAll("[name]")) {
      control.toggleAttribute(control.matches("select, [type=checkbox]") ? "disabled" : "readonly", true);
    }
  }
  return element;
}

/**
 * @typedef {object} Dialog
 * @property {string} [text]
 * @property {(values: Values, signal: AbortSignal) => unknown} act The signal is aborted if the user cancels.
 * @property {() => void} [done] Called on success, after the dialog closes.
 */

/**
 * @param {string} title
 * @param {Omit<Form, "act"> & Dialog} options
 */
export function openDialog(title, { text, act, done, ...options }) {
  const cancelling = new AbortController();
  const { signal } = cancelling;
  const cancel = () => (cancelling.abort(), dialog.close());
  /** @param {Values} values */
  async function submit(values) {
    await act(values, signal);
    if (signal.aborted) notify(`It was too late to cancel "${title}", so it took effect.`, true);
    dialog.close();
    done?.();
  }
  const body = form({ ...options, others: button("Cancel", cancel), act: submit });
  const attributes = { "aria-label": title, oncancel: cancel, onclose: () => dialog.remove() };
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", attributes, h("h2", null, title), text && h("p.muted", null, text), body);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * @param {string} label
 * @param {string} text
 */
export function parseJson(label, text) {
  let value;
  try {
    value = parseExactJson(text);
  } catch (cause) {
    throw new Error(`${label} is not JSON: ${messageOf(cause)}`, { cause });
  }
  refuseRoundedNumbers(text);
  return value;
}
