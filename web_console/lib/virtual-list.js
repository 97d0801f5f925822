// A list that renders only the visible rows. While scrolled to the end, it stays at the end as rows are added.

/** @import { Child } from "./dom.js" */
import { h, patch } from "./dom.js";

const ROW_PX = 26;
const SPARE_ROWS = 5;

/** @template {{ seq: number }} Item */
export class VirtualList {
  /** @type {Item[]} */
  #items = [];
  /** @type {Item | undefined} */
  #selected;
  /** @type {Item | undefined} The first visible row, which keeps its position when rows are added before it. */
  #anchor;
  #followsEnd = true;
  #rows = h("div.rows");
  #space = h("div", null, this.#rows);
  #cells;
  #onSelect;

  /**
   * @param {string} label
   * @param {(item: Item) => Child} cells
   * @param {(item: Item) => void} onSelect
   */
  constructor(label, cells, onSelect) {
    this.#cells = cells;
    this.#onSelect = onSelect;
    this.element = h("div.virtual", { role: "listbox", tabindex: 0, "aria-label": label }, this.#space);
    this.element.addEventListener("scroll", () => this.#onScroll());
    this.element.addEventListener("keydown", (event) => this.#onKeyDown(event));
    new ResizeObserver(() => this.#draw()).observe(this.element);
  }

  /** @param {Item[]} items In ascending order of `seq`. */
  show(items) {
    const { element } = this;
    this.#items = items;
    this.#space.style.height = `${items.length * ROW_PX}px`;
    if (this.#followsEnd) element.scrollTop = element.scrollHeight;
    else if (this.#anchor && items[Math.floor(element.scrollTop / ROW_PX)] !== this.#anchor) {
      const { seq } = this.#anchor;
      element.scrollTop = items.findIndex((item) => item.seq >= seq) * ROW_PX;
    }
    this.#draw();
  }

  #onScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    this.#followsEnd = scrollHeight - scrollTop - clientHeight < ROW_PX;
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    const [at, last] = [this.#selected ? this.#items.indexOf(this.#selected) : -1, this.#items.length - 1];
    const target = { ArrowDown: at < 0 ? last : at + 1, ArrowUp: at < 0 ? last : at - 1, Home: 0, End: last }[
      event.key
    ];
    if (target === undefined || !this.#items[target]) return;
    event.preventDefault();
    const { element } = this;
    const lowest = (target + 1) * ROW_PX - element.clientHeight;
    element.scrollTop = Math.min(Math.max(element.scrollTop, lowest), target * ROW_PX);
    this.#select(this.#items[target]);
  }

  /** @param {Item} item */
  #select(item) {
    this.#selected = item;
    this.element.setAttribute("aria-activedescendant", `row-${item.seq}`);
    this.#draw();
    this.#onSelect(item);
  }

  #draw() {
    const top = Math.floor(this.element.scrollTop / ROW_PX);
    const first = Math.max(top - SPARE_ROWS, 0);
    const shown = this.#items.slice(first, top + Math.ceil(this.element.clientHeight / ROW_PX) + SPARE_ROWS);
    if (this.element.isConnected) this.#anchor = this.#items[top];
    this.#rows.style.transform = `translateY(${first * ROW_PX}px)`;
    const parts = shown.map((item) => {
      const selected = `${item === this.#selected}`;
      const onclick = () => this.#select(item);
      const attributes = { id: `row-${item.seq}`, role: "option", "aria-selected": selected, onclick };
      return { key: `${item.seq}`, state: selected, build: () => h("div", attributes, this.#cells(item)) };
    });
    patch(this.#rows, parts);
  }
}
