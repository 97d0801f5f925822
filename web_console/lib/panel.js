/** @import { Topic } from "../state/store.js" */
import { store } from "../state/store.js";

/** An element that renders the store. While on the page, it redraws whenever one of its `topics` changes. */
export class Panel extends HTMLElement {
  /** @type {Topic[]} */
  topics = [];
  /** @type {Topic[]} `load` is called when one of these topics changes. */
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

  /** Adds the static children. Called once. */
  build() {}

  /** Fetches the data that only this panel needs. */
  load = () => {};

  draw() {}
}
