// The tree of agents that the open session belongs to.

/** @import { protocol } from "../../sdk/js/index.js" */
/** @import { Panel } from "../lib/panel.js" */
import { h, show } from "../lib/dom.js";
import { count, dateTime, excerpt, tokens } from "../lib/format.js";
import { throttled } from "../lib/throttle.js";
import { SessionPanel } from "../lib/session-panel.js";
import { badge, button, card, empty } from "../lib/widgets.js";
import { linkTo } from "../state/route.js";
import { reportUnlessOffline, statusOf, store, titleOf } from "../state/store.js";

/**
 * @typedef {object} Agent
 * @property {string} id
 * @property {protocol.SessionInfo["session"]} stored
 * @property {string} title
 * @property {string} status
 * @property {protocol.Usage} usage
 * @property {Agent[]} children
 */

export class Agents extends SessionPanel {
  /** @type {Panel["sources"]} */
  sources = ["tenant", "session"];
  #page = h("div.page");
  /** @type {Map<string, { cursor?: string, lastStatus: string }>} How each agent's last run ended. */
  #lastStatuses = new Map();

  build() {
    this.append(this.#page);
  }

  load = throttled(async () => {
    const { client, info: own } = this.watch;
    if (!own) return;
    let info = own;
    while (info.parent_session_id) info = await client.session(info.parent_session_id).info();
    const root = await this.#read(info.session_id);
    show(this.#page, [root, own.toolsets], () => {
      if (!root.children.length) return this.#none(own.toolsets);
      return card("Agent tree", h("small", null, count(sizeOf(root), "agent")), h("ul.tree", null, this.#node(root)));
    });
  }, reportUnlessOffline);

  /**
   * @param {string} id
   * @returns {Promise<Agent>}
   */
  async #read(id) {
    const { client } = this.watch;
    const [info, listed, archived, lastStatus] = await Promise.all([
      client.session(id).info(),
      client.sessionList({ parent_session_id: id, limit: 100 }),
      client.sessionList({ parent_session_id: id, limit: 100, status: "archived" }),
      this.#lastStatus(id),
    ]);
    const sessions = [...listed.sessions, ...archived.sessions];
    sessions.sort((one, other) => (one.created_at + one.session_id).localeCompare(other.created_at + other.session_id));
    const children = await Promise.all(sessions.map((child) => this.#read(child.session_id)));
    const status = statusOf(store.running.get(id), id) || lastStatus;
    return { id, stored: info.session, title: info.session?.title || titleOf(id), status, usage: info.usage, children };
  }

  /** @param {string} id */
  async #lastStatus(id) {
    const known = this.#lastStatuses.get(id) ?? { lastStatus: "idle" };
    this.#lastStatuses.set(id, known);
    for (let hasMore = true; hasMore;) {
      const page = await this.watch.client.session(id).runList({ cursor: known.cursor, limit: 1000 });
      [known.cursor, known.lastStatus, hasMore] = [
        page.next_cursor,
        page.runs.at(-1)?.status ?? known.lastStatus,
        page.has_more,
      ];
    }
    return known.lastStatus;
  }

  /**
   * @param {Agent} agent
   * @returns {HTMLElement}
   */
  #node({ id, stored, title, status, usage, children }) {
    const facts = [stored && `${dateTime(stored.created_at)} · `, h("small.mono", null, id)];
    const link = h(
      "a.agent",
      { href: linkTo({ sessionId: id, tab: "chat" }), "aria-current": id === this.session.id && "page" },
      h("div.grow", null, h("strong.clip", null, excerpt(title)), h("small.clip", null, facts)),
      h("small", null, tokens(usage)),
      stored?.status === "archived" && badge("archived"),
      badge(status),
    );
    return h(
      "li",
      null,
      link,
      children.length > 0 &&
        h(
          "ul",
          null,
          children.map((child) => this.#node(child)),
        ),
    );
  }

  /** @param {string[]} toolsets */
  #none(toolsets) {
    if (toolsets.includes("agents")) {
      return empty("No child agents yet", "The agents toolset is on. Ask the model to split a task among agents.");
    }
    const all = /** @type {protocol.Update["toolsets"]} */ ([...toolsets, "agents"]);
    return empty(
      "No child agents",
      "With the agents toolset, the model can hand tasks to child agents that run side by side. They appear here as a tree.",
      button("Turn on the agents toolset", () => this.session.update({ toolsets: all }), { writes: true }),
    );
  }
}

/**
 * @param {Agent} agent
 * @returns {number}
 */
function sizeOf({ children }) {
  return children.reduce((sum, child) => sum + sizeOf(child), 1);
}

customElements.define("ak-agents", Agents);
