// The page layout: the sidebar, the banner, and either a tenant-wide page or the open session's panels.

/** @import { Watch } from "../../state/session/watch.js" */
import { fill, h, show } from "../../lib/dom.js";
import { Panel } from "../../lib/panel.js";
import { kernelUrl } from "../../state/credentials.js";
import { navigate } from "../../state/route.js";
import { store } from "../../state/store.js";
import { Agents } from "../agents.js";
import { Approvals } from "../approvals.js";
import { Chat } from "../chat/chat.js";
import { Context } from "../context/context.js";
import { layoutWithDrawer } from "./drawer.js";
import { Heading } from "../heading.js";
import { Events, Frames } from "../logs.js";
import { PAGES } from "./pages.js";
import { Settings } from "../settings/settings.js";
import { Sidebar } from "./sidebar.js";
import { signInPage } from "./sign-in.js";
import { Timeline } from "../timeline.js";
import { Tools } from "../tools.js";

const PANELS = { Chat, Timeline, Context, Tools, Approvals, Agents, Events, Frames, Settings };
const TABS = new Map(Object.entries(PANELS).map(([label, Kind]) => [label.toLowerCase(), { label, Kind }]));

export class Shell extends Panel {
  /** @type {Panel["topics"]} */
  topics = ["connection", "route", "tenant", "session"];
  #banner = h("div", { role: "status" });
  #heading = h("div");
  #tabs = h("div.tabs", { role: "tablist", "aria-label": "Panels", onkeydown: this.#onKeyDown.bind(this) });
  #body = h("div.body", { role: "tabpanel" });
  #session = h("div.view", null, this.#heading, this.#tabs, this.#body);
  #main = h("div.view");
  /** @type {Map<string, Panel>} Kept while the session is open, so that each tab keeps its state. */
  #panels = new Map();
  /** @type {Watch | undefined} */
  #watch;
  #redactions = 0;

  build() {
    for (const [tab, { label }] of TABS) {
      const attributes = { role: "tab", id: `tab-${tab}`, onclick: () => navigate({ tab }) };
      this.#tabs.append(h("button", attributes, label, h("span.count")));
    }
  }

  draw() {
    const isSignedOut = store.status === "signed_out";
    show(this, isSignedOut, () => {
      if (isSignedOut) return signInPage();
      return layoutWithDrawer(new Sidebar(), h("main", null, this.#banner, this.#main));
    });
    show(this.#banner, [store.status, store.problem], () => {
      const lost = `Connection lost. Reconnecting to ${kernelUrl}…`;
      const text = store.status === "reconnecting" ? lost : store.status === "connecting" && store.problem;
      return text ? h("p.banner", null, text) : undefined;
    });

    const page = Object.hasOwn(PAGES, store.route.page) ? PAGES[store.route.page] : undefined;
    show(this.#main, [page?.label, Boolean(store.client)], () => {
      if (!page) return this.#session;
      document.title = `${page.label} · AgentKernel`;
      const body = h("section.body", { "aria-label": page.label }, store.client && new page.Kind());
      return h("div.view", null, h("header.page-heading", null, h("h1", null, page.label)), body);
    });
    this.#drawSession();
  }

  #drawSession() {
    const { watch } = store;
    if (watch !== this.#watch) {
      this.#watch = watch;
      this.#panels.clear();
      fill(this.#heading, watch && new Heading(watch));
      fill(this.#body);
    }
    if (watch && watch.redactions !== this.#redactions) {
      this.#redactions = watch.redactions;
      // Panels keep copies of what they show. The chat redraws itself, so that its place and unsent text stay.
      for (const tab of this.#panels.keys()) if (tab !== "chat") this.#panels.delete(tab);
    }
    const open = TABS.has(store.route.tab) ? store.route.tab : "chat";
    this.#drawTabs(open);
    const Kind = TABS.get(open)?.Kind;
    if (!watch || !Kind) return;
    const panel = this.#panels.get(open) ?? new Kind(watch);
    this.#panels.set(open, panel);
    if (panel.parentNode !== this.#body) fill(this.#body, panel);
  }

  /** @param {string} open */
  #drawTabs(open) {
    /** @type {Record<string, number | undefined>} */
    const counts = { "tab-approvals": store.inbox.length, "tab-tools": store.watch?.state?.pending_tools.length };
    for (const tab of this.#tabs.querySelectorAll("button")) {
      tab.ariaSelected = `${tab.id === `tab-${open}`}`;
      tab.tabIndex = tab.id === `tab-${open}` ? 0 : -1;
      if (tab.lastElementChild) tab.lastElementChild.textContent = `${counts[tab.id] || ""}`;
    }
    this.#body.setAttribute("aria-labelledby", `tab-${open}`);
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    const tabs = [...this.#tabs.querySelectorAll("button")];
    const at = tabs.findIndex((tab) => tab === event.target);
    const target = { ArrowRight: (at + 1) % tabs.length, ArrowLeft: at - 1, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    tabs.at(target)?.focus();
    tabs.at(target)?.click();
  }
}

customElements.define("ak-shell", Shell);
