// The inbox as a page of its own.

import { h } from "../lib/dom.js";
import { Panel } from "../lib/panel.js";
import { Waiting } from "./approvals.js";

export class Inbox extends Panel {
  build() {
    this.append(h("div.page", null, new Waiting()));
  }
}

customElements.define("ak-inbox", Inbox);
