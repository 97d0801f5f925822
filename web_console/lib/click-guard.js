// Keeps a click from landing on a control that has only just moved under the pointer. Without this, the second half of
// a double-click on Approve would approve the next row.

// The usual limit for a double-click, and longer than a person takes to react.
const HOLD_MS = 500;
// Paging is harmless, and its buttons are rebuilt for each page.
const CONTROLS = "button:not(.pager *), a[href]";

/** @type {{ x: number, y: number } | undefined} After a tap, the place of that tap. */
let pointer;
/** @type {Element | null | undefined} The control that was last seen under the pointer. */
let aimedAt;

/** Guards every button and link of the page. */
export function guardClicks() {
  for (const type of /** @type {const} */ (["pointermove", "pointerdown"])) addEventListener(type, aim, true);
  addEventListener("scroll", () => (aimedAt = controlUnderPointer()), true);
  addEventListener("click", ignoreIfHeld, true);
  new MutationObserver(holdNewcomer).observe(document.body, { subtree: true, childList: true, attributes: true });
}

/**
 * Guards every control that `redraw` moves. Nothing says where a finger is about to land, so use this for a list whose
 * rows other people can remove.
 * @param {Element} list
 * @param {() => void} redraw
 */
export function holdIfMoved(list, redraw) {
  const tops = () =>
    new Map([...list.querySelectorAll(CONTROLS)].map((each) => [each, each.getBoundingClientRect().top]));
  const before = tops();
  redraw();
  for (const [control, top] of tops()) if (before.size && top !== before.get(control)) hold(control);
}

/**
 * Makes a control ignore the pointer while it fades in.
 * @param {Element} control
 */
function hold(control) {
  control.ariaDisabled = "true";
  control.animate({ opacity: [0.4, 1] }, HOLD_MS).onfinish = () => {
    if (!control.getAnimations().length) control.ariaDisabled = null;
  };
}

/** @param {PointerEvent} event */
function aim({ clientX, clientY, target }) {
  pointer = { x: clientX, y: clientY };
  aimedAt = target instanceof Element ? target.closest(CONTROLS) : undefined;
}

function controlUnderPointer() {
  return pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest(CONTROLS);
}

function holdNewcomer() {
  const control = controlUnderPointer();
  const isSameLink = control?.hasAttribute("href") && control.getAttribute("href") === aimedAt?.getAttribute("href");
  if (control && control !== aimedAt && !isSameLink) hold(control);
  aimedAt = control;
}

/** @param {MouseEvent} event */
function ignoreIfHeld(event) {
  const isFromKeyboard = event.detail === 0;
  if (isFromKeyboard || !(event.target instanceof Element) || !event.target.closest(CONTROLS)?.ariaDisabled) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
