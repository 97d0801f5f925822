// Builds and updates DOM nodes. A string is always inserted as text, never parsed as markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/**
 * @template Tag
 * @typedef {Tag extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[Tag] : HTMLElement} ElementOf
 */

/**
 * `h("button.primary", { onclick }, "Save")`. Attributes whose value is false or missing are left out.
 * @template {string} Spec
 * @param {Spec} spec
 * @param {Record<string, any> | null} [attributes]
 * @param {...Child} children
 * @returns {ElementOf<Spec extends `${infer Tag}.${string}` ? Tag : Spec>}
 */
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (value === false || value === undefined || value === null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    // A style attribute would break the Content-Security-Policy.
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodes(children));
  return /** @type {any} */ (element);
}

/** @param {Child[]} children */
function nodes(children) {
  return children
    .flat()
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : String(child)));
}

/**
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...nodes(children));
}

/** @typedef {{ key: string, state?: unknown, build(): Element }} Part */

/** @type {WeakMap<Element, Map<string, { node: Element, state: string }>>} */
const drawn = new WeakMap();
const FOCUSABLE = "button, a, summary, input, textarea";

/**
 * Makes these parts the children of `parent`. A part is rebuilt only if its `state` has changed, so the other parts
 * keep their selection and typed text. Keyboard focus is preserved.
 * @param {Element} parent
 * @param {(Part | false | null | undefined)[]} parts
 */
export function patch(parent, parts) {
  const before = drawn.get(parent) ?? new Map();
  const after = new Map();
  // In a shadow root, the document knows only that the host has focus.
  const focused = /** @type {Document | ShadowRoot} */ (parent.getRootNode()).activeElement;
  let refocus;
  for (const part of parts) {
    if (!part) continue;
    const [old, state] = [before.get(part.key), JSON.stringify(part.state ?? null, comparable)];
    const node = old?.state === state ? old.node : part.build();
    if (old && old.node !== node && old.node.contains(focused)) {
      const [was, now] = [[...old.node.querySelectorAll(FOCUSABLE)], node.querySelectorAll(FOCUSABLE)];
      // If controls came or went, a button's place may now be that of another call's Approve.
      const isSafe = was.length === now.length || focused?.localName !== "button";
      refocus = (isSafe && now[was.indexOf(focused)]) || node;
    }
    after.set(part.key, { node, state });
  }
  for (const [key, { node }] of before) {
    if (after.get(key)?.node === node) continue;
    // Not the next row's button, which a second Enter would press.
    if (node.contains(focused)) refocus ??= parent;
    node.remove();
  }
  let next = parent.firstElementChild;
  for (const { node } of after.values()) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
  drawn.set(parent, after);
  if (refocus) focus(refocus);
}

/** @param {HTMLElement} element If it is not a control, it is focusable only until the focus moves on. */
function focus(element) {
  if (!element.matches(`${FOCUSABLE}, [tabindex]`)) {
    element.tabIndex = -1;
    element.addEventListener("blur", () => element.removeAttribute("tabindex"), { once: true });
  }
  element.focus({ preventScroll: true });
}

/** @type {(key: string, value: unknown) => unknown} */
function comparable(_, value) {
  if (typeof value === "bigint") return `${value}n`;
  return value instanceof Map || value instanceof Set ? [...value] : value;
}

/**
 * `patch` for a parent with one part.
 * @param {Element} parent
 * @param {unknown} state
 * @param {() => Element | false | null | undefined} build
 */
export function show(parent, state, build) {
  patch(parent, [{ key: "", state, build: () => build() || h("span", { hidden: true }) }]);
}
