// The tenant's agent definitions: the list, one agent, or an open editor.

/** @import { protocol } from "../../sdk/js/index.js" */
/** @import { Panel } from "../lib/panel.js" */
import { h, show } from "../lib/dom.js";
import { dateTime, excerpt } from "../lib/format.js";
import { badge, button, card, empty } from "../lib/widgets.js";
import { linkTo } from "../state/route.js";
import { store } from "../state/store.js";
import { agentView } from "./definitions/agent.js";
import { editorOf, openEditor } from "./definitions/editor.js";
import { findAgent, listAgents } from "./definitions/versions.js";
import { Page } from "./page.js";

export class Definitions extends Page {
  /** @type {Panel["topics"]} */
  topics = ["route"];
  /** @type {{ item: string, state: unknown, build(): Element } | undefined} */
  #loaded;

  async refresh() {
    const { client } = this;
    const { item } = store.route;
    if (item) {
      const agent = await findAgent(client, item);
      this.#loaded = { item, state: agent?.version, build: () => (agent ? agentView(client, agent) : missing(item)) };
    } else {
      const agents = await listAgents(client);
      this.#loaded = { item, state: agents, build: () => listView(agents, () => openEditor(client)) };
    }
    this.draw();
  }

  draw() {
    const { item } = store.route;
    const editor = editorOf(this.client, item);
    const loaded = this.#loaded?.item === item ? this.#loaded : undefined;
    if (editor) show(this.content, ["editor", editor.id], () => editor);
    else show(this.content, loaded, () => loaded?.build() ?? h("p.muted", null, "Loading…"));
  }
}

/**
 * @param {protocol.AgentSummary[]} agents
 * @param {() => void} create
 */
function listView(agents, create) {
  const none = "No agents yet. An agent is a named, versioned set of settings: a prompt, a model, tools and limits.";
  return card(
    "Agents",
    button("New agent", create, { className: "primary", icon: "plus", writes: true }),
    h("div.entries", null, agents.length ? agents.map(entry) : h("p.muted", null, none)),
  );
}

/** @param {protocol.AgentSummary} agent */
function entry({ name, version, description, created_at }) {
  return h(
    "a.entry.definition",
    { href: linkTo({ page: "agents", item: name }) },
    h("div.row", null, h("strong.clip", null, name), badge(`version ${version}`)),
    h("small", null, dateTime(created_at)),
    description && h("span.muted.clip", null, excerpt(description)),
  );
}

/** @param {string} name */
function missing(name) {
  const back = h("a", { href: linkTo({ page: "agents" }) }, "All agents");
  return empty("No such agent", `There is no agent named "${excerpt(name, 128)}". It may have been deleted.`, back);
}

customElements.define("ak-definitions", Definitions);
