// On a narrow screen, the sidebar is a drawer that a button opens over the page.

import { h } from "../../lib/dom.js";
import { button } from "../../lib/widgets.js";

/**
 * @param {HTMLElement} sidebar
 * @param {HTMLElement} main
 */
export function layoutWithDrawer(sidebar, main) {
  /** @param {boolean} isOpen */
  function setOpen(isOpen) {
    if (isOpen === main.inert) return;
    main.inert = isOpen;
    menu.ariaExpanded = `${isOpen}`;
    (isOpen ? sidebar.querySelector("a") : menu)?.focus();
  }
  const close = () => setOpen(false);
  const menu = button("Menu", () => setOpen(true), { icon: "menu", iconOnly: true, className: "menu" });
  menu.ariaExpanded = "false";
  main.prepend(menu);
  sidebar.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("a, header button")) close();
  });
  sidebar.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  // The button is hidden on a wide screen, as after a phone is turned.
  new ResizeObserver(() => menu.offsetWidth || close()).observe(menu);
  return h("div.layout", null, sidebar, main, h("div.scrim", { onclick: close }));
}
