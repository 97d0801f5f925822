// What the tenant-wide pages share: loading, and showing a failure to load.

/** @import { Client } from "../../sdk/js/index.js" */
import { h, show } from "../lib/dom.js";
import { inPlainWords } from "../lib/error-wording.js";
import { Panel } from "../lib/panel.js";
import { throttled } from "../lib/throttle.js";
import { store } from "../state/store.js";

/** No event reports a change to a definition, a schedule or a cap, so a page polls while it is visible. */
export class Page extends Panel {
  /** @type {Panel["sources"]} */
  sources = ["route", "connection"];
  client = /** @type {Client} */ (store.client);
  content = h("div.page");
  pollMs = 5000;
  #problem = h("div.load-problem");
  #timer = 0;

  connectedCallback() {
    this.classList.add("tenant-page");
    this.append(this.#problem, this.content);
    super.connectedCallback();
    this.#timer = setInterval(() => document.hidden || this.load(), this.pollMs);
  }

  disconnectedCallback() {
    super.disconnectedCallback();
    clearInterval(this.#timer);
  }

  load = throttled(
    async () => {
      if (!this.client.isConnected) return;
      await this.refresh();
      this.#showProblem("");
    },
    (error) => this.#showProblem(`This page could not be updated. ${inPlainWords(error)}`),
  );

  /** Fetches the page's data and shows it. */
  async refresh() {}

  /** @param {string} text */
  #showProblem(text) {
    show(this.#problem, text, () => (text ? h("p.callout.bad", { role: "alert" }, text) : undefined));
  }
}

/**
 * Returns every page of a listing.
 * @template {{ next_cursor: string | null }} Listing
 * @param {(cursor: string | undefined) => Promise<Listing>} list
 */
export async function allPages(list) {
  const pages = [await list(undefined)];
  for (let cursor; (cursor = pages[pages.length - 1].next_cursor);) pages.push(await list(cursor));
  return pages;
}
