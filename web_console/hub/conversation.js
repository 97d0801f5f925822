// The open conversation: its heading, its entries and the message box.

import { fill, h, show } from "../lib/dom.js";
import { openDialog } from "../lib/forms.js";
import { button, empty } from "../lib/widgets.js";
import { call } from "./api.js";
import { Composer } from "./composer.js";
import { EntryView } from "./entry.js";
import { hub, openConversation } from "./state.js";

const NEAR_END_PX = 60;

export class Conversation {
  #banner = h("div", { role: "status" });
  #heading = h("header.page-heading");
  #hint = h("div");
  #log = h("div.column", { role: "log", "aria-label": "Conversation" });
  #scroller = h("div.scroller", { tabindex: 0, onscroll: () => this.#noteScroll() }, this.#hint, this.#log);
  #composer = new Composer();
  /** @type {Map<number, EntryView>} */
  #views = new Map();
  #shownId = "";
  #followsEnd = true;
  #lastTop = 0;
  element = h(
    "main",
    null,
    this.#banner,
    this.#heading,
    h("div.body", null, h("ak-chat", null, this.#scroller, !hub.isReadOnly && this.#composer.element)),
  );

  constructor() {
    // A preview grows after it is drawn.
    const observer = new ResizeObserver(() => {
      if (this.#followsEnd) this.#scroller.scrollTop = this.#scroller.scrollHeight;
    });
    for (const each of [this.#log, this.#scroller]) observer.observe(each);
  }

  #noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    if (scrollHeight - scrollTop - clientHeight < NEAR_END_PX) this.#followsEnd = true;
    else if (scrollTop < this.#lastTop) this.#followsEnd = false;
    this.#lastTop = scrollTop;
  }

  draw() {
    const id = hub.conversationId;
    const open = hub.isLoaded ? hub.snapshot?.conversation : undefined;
    const title = open?.title ?? (id ? "" : "New conversation");
    document.title = `${title ? `${title} · ` : ""}AgentKernel hub`;
    show(this.#banner, hub.problem, () => (hub.problem ? h("p.banner", null, hub.problem) : undefined));
    show(this.#heading, [id, title], () => {
      const remove = button("Delete conversation", () => confirmDelete(id), { icon: "trash", iconOnly: true });
      return h("div.row.grow", null, h("h1.clip.grow", null, title), open && !hub.isReadOnly && remove);
    });
    show(this.#hint, [id, open === null, hub.agents.length > 0], () => {
      if (id) return open === null && empty("No such conversation", "It may have been deleted.");
      if (!hub.agents.length) return empty("No agents yet", "Add an agent by its URL, or create one.");
      return empty("Give your agents a task", "Type @ to choose an agent. Name several, and they work in parallel.");
    });
    this.#drawEntries();
    this.#composer.draw();
  }

  #drawEntries() {
    if (this.#shownId !== hub.conversationId || !hub.entries.size) {
      [this.#shownId, this.#followsEnd] = [hub.conversationId, true];
      this.#views.clear();
      fill(this.#log);
    }
    for (const entry of hub.entries.values()) {
      let view = this.#views.get(entry.id);
      if (!view) {
        view = new EntryView(entry, (forwarded) => this.#composer.forward(forwarded));
        this.#views.set(entry.id, view);
        this.#log.append(view.element);
        if (entry.answers === null) this.#followsEnd = true;
      }
      view.draw(entry);
    }
  }
}

/** @param {string} id */
function confirmDelete(id) {
  openDialog("Delete this conversation?", {
    text: "The hub deletes its own copy. The agents keep theirs, and unfinished tasks are not cancelled.",
    fields: [],
    submit: "Delete",
    danger: true,
    act: () => call("DELETE", `conversations/${encodeURIComponent(id)}`),
    done: () => openConversation(""),
  });
}
