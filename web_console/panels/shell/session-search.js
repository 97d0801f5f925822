// The sidebar's search box and filters.

import { fill, h } from "../../lib/dom.js";
import { button, checkbox, searchBox } from "../../lib/widgets.js";
import { filterSessions } from "../../state/sessions.js";
import { store } from "../../state/store.js";

export function sessionSearch() {
  const filters = h("div.session-filters");
  async function toggleFilters() {
    const opens = !filters.firstChild;
    toggle.ariaPressed = `${opens}`;
    fill(filters, opens && (await filterFields()));
    // A filter that cannot be seen must not hide sessions.
    if (!opens) filterSessions({ agent: undefined, account: undefined, has_failed_run: undefined });
  }
  const toggle = button("Filters", toggleFilters, { icon: "filter", iconOnly: true, className: "outlined" });
  toggle.ariaPressed = "false";
  const box = searchBox("Search sessions", (query) => filterSessions({ query }));
  const archived = checkbox("Archived", (on) => filterSessions({ status: on ? "archived" : undefined }));
  return [
    h("div.row.session-search", null, box, toggle),
    filters,
    h("div.row.between", null, h("h2.label", null, "Sessions"), archived),
  ];
}

async function filterFields() {
  const agent = searchBox("Agent's name", (name) => filterSessions({ agent: name }));
  agent.setAttribute("list", "agent-names");
  const names = (await store.client?.agentList())?.agents.map(({ name }) => h("option", { value: name }));
  return [
    agent,
    h("datalist", { id: "agent-names" }, names),
    searchBox("Account", (account) => filterSessions({ account })),
    checkbox("With a failed run", (on) => filterSessions({ has_failed_run: on })),
  ];
}
