/** @import { Agent, Summary } from "./api.js" */
import { h, patch, show } from "../lib/dom.js";
import { ago } from "../lib/format.js";
import { brand, button, searchBox } from "../lib/widgets.js";
import { token } from "../state/credentials.js";
import { switchTheme } from "../state/theme.js";
import { addAgent, createAgent, showCard } from "./agent-dialogs.js";
import { stateBadge } from "./entry.js";
import { hub, listMoreConversations, openConversation, searchConversations, signOut } from "./state.js";

export class Sidebar {
  #agents = h("section.hub-agents", { "aria-label": "Agents" });
  #conversations = h("nav.sessions", { "aria-label": "Conversations" });
  #footer = h("footer");
  element = h(
    "ak-sidebar",
    null,
    h(
      "header",
      null,
      brand(),
      button("New conversation", () => openConversation(""), { icon: "plus", iconOnly: true, className: "outlined" }),
    ),
    h("h2.label", null, "Agents"),
    this.#agents,
    !hub.isReadOnly && h("div.row.hub-add", null, button("Add by URL", addAgent), button("Create", createAgent)),
    h("h2.label", null, "Conversations"),
    searchBox("Search conversations", searchConversations),
    this.#conversations,
    this.#footer,
  );

  draw() {
    if (!hub.snapshot) return;
    const { agents, problems, conversations, has_more, tenant, role } = hub.snapshot;
    patch(this.#agents, [
      ...agents.map((agent) => ({ key: agent.id, state: agent, build: () => agentRow(agent) })),
      ...problems.map((text) => ({
        key: text,
        build: () => h("details.problem", null, h("summary.clip", null, text)),
      })),
      !agents.length && { key: "", build: () => h("p.muted", null, "No agents yet.") },
    ]);
    const none = hub.search ? "No conversation matches." : "No conversations yet.";
    patch(this.#conversations, [
      ...conversations.map((each) => {
        const isOpen = each.id === hub.conversationId;
        return {
          key: each.id,
          state: [each, isOpen, ago(each.updated_at)],
          build: () => conversationLink(each, isOpen),
        };
      }),
      has_more && { key: "more", build: () => button("Show more", listMoreConversations, { className: "small" }) },
      !conversations.length && { key: "", state: none, build: () => h("p.muted", null, none) },
    ]);
    show(this.#footer, [Boolean(hub.problem), tenant, role], () => {
      const status = hub.problem ? "Reconnecting" : "Connected";
      const state = h("span.connection", { "data-status": status.toLowerCase() }, status);
      return h(
        "div.row",
        null,
        h("div.grow", null, state, h("small", null, `${tenant} · ${role}`)),
        button("Switch between light and dark", switchTheme, { icon: "theme", iconOnly: true }),
        token && button("Sign out", () => signOut(), { icon: "leave", iconOnly: true }),
      );
    });
  }
}

/** @param {Agent} agent */
function agentRow(agent) {
  const status = agent.problem ? "unavailable" : agent.is_checked ? "ready" : "checking";
  const note = agent.problem || (agent.is_checked ? agent.description : "Reading its card…");
  return h(
    "button.hub-agent",
    { type: "button", "data-status": status, title: note, onclick: () => showCard(agent) },
    h("span.row", null, h("b.clip", null, `@${agent.name}`), h("small.clip.grow.right", null, agent.source)),
    h("small", { class: agent.problem ? "clip problem" : "clip" }, note),
  );
}

/**
 * @param {Summary} summary
 * @param {boolean} isOpen
 */
function conversationLink({ id, title, updated_at, state }, isOpen) {
  return h(
    "a.session",
    { href: `#${id}`, "aria-current": isOpen && "page" },
    h("span.clip", null, title),
    h("span.row.between", null, h("small.clip", null, ago(updated_at)), state && stateBadge(state)),
  );
}
