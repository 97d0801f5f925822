/** @import { Topic } from "../state/store.js" */
import { store } from "../state/store.js";

/** An element that draws the store, again whenever one of its topics changes while it is on the page. */
export class Panel extends HTMLElement {
  /** @type {Topic[]} */
  topics = [];
  /** @type {Topic[]} When one of these changes, `load` is called. */
  sources = [];
  #isBuilt = false;
  #stop = () => {};

  connectedCallback() {
    if (!this.#isBuilt) this.build();
    this.#isBuilt = true;
    this.#stop = store.listen((changed) => {
      if (this.sources.some((topic) => changed.has(topic))) this.load();
      if (this.topics.some((topic) => changed.has(topic))) this.draw();
    });
    this.load();
    this.draw();
  }

  disconnectedCallback() {
    this.#stop();
  }

  /** Adds what stays, once. */
  build() {}

  /** Asks the kernel for what only this panel shows. */
  load = () => {};

  draw() {}
}
