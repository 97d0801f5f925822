// Small widgets that all panels use.

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
import { stringifyJson } from "../../sdk/js/index.js";
import { notify, report, store } from "../state/store.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";
import { clipped, copyText, highlighted } from "./views.js";

export { badge, clipped, collapsible } from "./views.js";

/**
 * Shows an error if `action` fails. Ignores clicks while `action` is running.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{ className?: string, icon?: IconName, iconOnly?: boolean, writes?: boolean, disabled?: boolean }} [options]
 */
export function button(label, action, { className, icon: name, iconOnly, writes, disabled } = {}) {
  const element = h(
    "button",
    {
      type: "button",
      class: iconOnly ? `icon ${className ?? ""}` : className,
      "aria-label": iconOnly && label,
      title: iconOnly && label,
      disabled: disabled || (writes && store.isReadOnly),
      async onclick() {
        if (element.ariaBusy) return;
        element.ariaBusy = "true";
        try {
          await action();
        } catch (error) {
          report(error);
        }
        element.ariaBusy = null;
      },
    },
    name && icon(name),
    !iconOnly && label,
  );
  return element;
}

/**
 * @param {string} label
 * @param {IconName} name
 * @param {() => unknown} action
 */
export function editButton(label, name, action) {
  return button(label, action, { icon: name, iconOnly: true, writes: true });
}

/**
 * @param {() => string} text
 * @param {string} [label] Without a label, the button shows only an icon.
 */
export function copyButton(text, label) {
  const copy = async () => {
    await copyText(text());
    notify("Copied.");
  };
  return button(label ?? "Copy", copy, { icon: "copy", iconOnly: !label });
}

export function brand() {
  return h("div.brand", null, h("img", { src: "web_console/icon.svg", alt: "" }), "AgentKernel");
}

/**
 * @param {string} title
 * @param {string} text
 * @param {...Child} more
 */
export function empty(title, text, ...more) {
  return h("div.empty", null, h("h2", null, title), h("p", null, text), ...more);
}

/**
 * @param {Child} title
 * @param {Child} actions
 * @param {...Child} body
 */
export function card(title, actions, ...body) {
  return h("section.card", null, h("header", null, h("h2", null, title), h("div.row", null, actions)), ...body);
}

/** @param {unknown} value */
export function json(value) {
  return highlighted(stringifyJson(value, 2));
}

/**
 * Indents JSON, unless parsing would round a large number.
 * @param {string} text
 */
export function jsonOrText(text) {
  try {
    if (/^[[{]/.test(text) && !/\d{16}/.test(text)) return json(JSON.parse(text));
  } catch {
    // Not JSON, so show the text unchanged.
  }
  return h("div.code", null, clipped(text));
}

/**
 * @param {string} label
 * @param {(query: string) => void} changed
 */
export function searchBox(label, changed) {
  const oninput = () => changed(input.value.trim());
  /** @type {HTMLInputElement} */
  const input = h("input", { type: "search", "aria-label": label, placeholder: label, oninput });
  return input;
}

/**
 * @param {string} label
 * @param {(checked: boolean) => void} changed
 * @param {boolean} [checked]
 */
export function checkbox(label, changed, checked) {
  /** @type {HTMLInputElement} */
  const input = h("input", { type: "checkbox", checked, onchange: () => changed(input.checked) });
  return h("label.check", null, input, label);
}

/**
 * Page buttons for a list whose first page is the newest.
 * @param {{ page: number, pages: number }} listing
 * @param {(page: number) => void} turn
 */
export function pager({ page, pages }, turn) {
  if (pages < 2) return undefined;
  return h(
    "div.pager",
    null,
    button("Newer", () => turn(page - 1), { icon: "left", iconOnly: true, disabled: page === 0 }),
    `${number(page + 1)} of ${number(pages)}`,
    button("Older", () => turn(page + 1), { icon: "right", iconOnly: true, disabled: page + 1 >= pages }),
  );
}
