import { h, patch } from "../../lib/dom.js";
import { Panel } from "../../lib/panel.js";
import { button } from "../../lib/widgets.js";
import { dismiss, store } from "../../state/store.js";

export class Notices extends Panel {
  /** @type {Panel["topics"]} */
  topics = ["notices"];

  draw() {
    const parts = store.notices.map((notice) => ({
      key: `${notice.id}`,
      build() {
        const close = notice.isError && button("Dismiss", () => dismiss(notice), { icon: "close", iconOnly: true });
        return h("div.toast", { role: notice.isError ? "alert" : "status" }, h("span", null, notice.text), close);
      },
    }));
    patch(this, parts);
  }
}

customElements.define("ak-notices", Notices);
