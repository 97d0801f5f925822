// Keeps what the user has typed in a form when the form is rebuilt for someone else's change.

import { notify } from "../state/store.js";
import { h, show } from "./dom.js";

export class KeptEdits {
  element = h("div");
  /** @type {Map<string, string | boolean>} The value that each control was built with, by name. */
  #stored = new Map();
  #discards = 0;
  #discardsAtLastShow = 0;

  /** The next `show` rebuilds the form without the edits, even if nothing else changed. */
  discard() {
    this.#discards++;
  }

  /**
   * @param {unknown} state
   * @param {() => Element} build
   */
  show(state, build) {
    const [controls, before, focused] = [controlsOf(this.element), this.#stored, document.activeElement];
    const keeps = this.#discards === this.#discardsAtLastShow;
    const isSaving = Boolean(this.element.querySelector("[aria-busy]"));
    this.#discardsAtLastShow = this.#discards;
    show(this.element, [state, this.#discards], build);
    const rebuilt = controlsOf(this.element);
    if (rebuilt[0] === controls[0]) return;
    this.#stored = new Map(rebuilt.map((control) => [control.name, valueOf(control)]));
    for (const control of keeps ? rebuilt : []) {
      const old = controls.find(({ name }) => name === control.name);
      if (!old) continue;
      const [typed, stored] = [valueOf(old), before.get(old.name)];
      if (typed !== stored) {
        if (!isSaving && ![typed, stored].includes(valueOf(control))) {
          const label = control.labels?.[0].textContent;
          notify(
            `"${label}" was changed while you edited it. Your text is kept, and saving replaces that change.`,
            true,
          );
        }
        Object.assign(control, typeof typed === "boolean" ? { checked: typed } : { value: typed });
      }
      if (old !== focused) continue;
      control.focus({ preventScroll: true });
      if (typeof old.selectionStart === "number") control.setSelectionRange(old.selectionStart, old.selectionEnd);
    }
  }
}

/** @param {Element} parent */
function controlsOf(parent) {
  return /** @type {HTMLInputElement[]} */ ([...parent.querySelectorAll("[name]")]);
}

/** @param {HTMLInputElement} control */
function valueOf(control) {
  return control.type === "checkbox" ? control.checked : control.value;
}
