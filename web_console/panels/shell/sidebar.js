// Links to the tenant-wide pages, and the tenant's sessions with what each is doing.

/** @import { protocol } from "../../../sdk/js/index.js" */
import { h, patch, show } from "../../lib/dom.js";
import { ago, count, excerpt } from "../../lib/format.js";
import { icon } from "../../lib/icons.js";
import { Panel } from "../../lib/panel.js";
import { badge, brand, button, pager } from "../../lib/widgets.js";
import { signOut } from "../../state/connection.js";
import { token } from "../../state/credentials.js";
import { navigate, linkTo, newSessionId } from "../../state/route.js";
import { filterSessions } from "../../state/sessions.js";
import { statusOf, store, titleOf } from "../../state/store.js";
import { switchTheme } from "../../state/theme.js";
import { PAGES } from "./pages.js";
import { sessionSearch } from "./session-search.js";

const DAY = new Intl.DateTimeFormat("en-GB", { weekday: "short", day: "numeric", month: "short", year: "numeric" });

export class Sidebar extends Panel {
  /** @type {Panel["topics"]} */
  topics = ["tenant", "route", "connection"];
  #pages = h("nav.pages", { "aria-label": "Pages" });
  #list = h("nav.sessions", { "aria-label": "Sessions" });
  #pager = h("div");
  #footer = h("footer");

  build() {
    const create = () => navigate({ sessionId: newSessionId(), tab: "chat" });
    this.append(
      h(
        "header",
        null,
        brand(),
        button("New session", create, { icon: "plus", iconOnly: true, className: "outlined" }),
      ),
      this.#pages,
      ...sessionSearch(),
      this.#list,
      this.#pager,
      this.#footer,
    );
  }

  draw() {
    const { sessions, sessionQuery, client, status } = store;
    const none = Object.values(sessionQuery).some(Boolean) ? "No session matches." : "No sessions yet.";
    patch(this.#pages, Object.keys(PAGES).map(pageLink));
    patch(this.#list, [
      ...byDay(sessions?.sessions ?? []),
      sessions?.sessions.length === 0 && { key: "", state: none, build: () => h("p.muted", null, none) },
    ]);
    show(
      this.#pager,
      [sessions?.page, sessions?.pages],
      () => sessions && pager(sessions, (page) => filterSessions({ page })),
    );
    show(this.#footer, status, () => {
      const hello = client?.hello;
      const state = h("span.connection", { "data-status": status }, status[0].toUpperCase() + status.slice(1));
      const who = hello && h("small", null, `${hello.tenant} · ${hello.role} · v${hello.server_version}`);
      return h(
        "div.row",
        null,
        h("div.grow", null, state, who),
        button("Switch between light and dark", switchTheme, { icon: "theme", iconOnly: true }),
        token && button("Sign out", () => signOut(), { icon: "leave", iconOnly: true }),
      );
    });
  }
}

/** @param {string} page */
function pageLink(page) {
  const { label, icon: name } = PAGES[page];
  const attributes = { href: linkTo({ page }), "aria-current": page === store.route.page && "page" };
  const waiting = page === "inbox" && store.inbox.length + store.questions.calls.length;
  const build = () =>
    h("a.session.row", attributes, icon(name), h("span.grow", null, label), h("span.count", null, waiting || ""));
  return { key: page, state: [attributes, waiting], build };
}

/** @param {protocol.SessionSummary[]} sessions Newest first. */
function byDay(sessions) {
  const days = sessions.map(({ updated_at }) => DAY.format(new Date(updated_at)));
  return sessions.flatMap((session, at) => {
    const label = days[at] === DAY.format() ? "Today" : days[at];
    const heading = { key: `day ${days[at]}`, state: label, build: () => h("small", null, label) };
    return [days[at] !== days[at - 1] && heading, entry(session)];
  });
}

/** @param {protocol.SessionSummary} session */
function entry({ session_id, summary, updated_at, message_count, parent_session_id, forked_from }) {
  const status = statusOf(store.running.get(session_id), session_id);
  const href = linkTo({ sessionId: session_id });
  const current = session_id === store.route.sessionId && !store.route.page && "page";
  const kind = parent_session_id ? "Agent · " : forked_from ? "Fork · " : "";
  const lines = [
    excerpt(titleOf(session_id)),
    ago(updated_at),
    kind + (summary.replace(/\*\*|`/g, "") || count(message_count, "message")),
  ];
  const build = () =>
    h(
      "a.session",
      { href, "aria-current": current, title: session_id },
      h("div.row", null, h("strong.grow.clip", null, lines[0]), h("small", null, lines[1])),
      h("div.row", null, h("small.grow.clip", null, lines[2]), status && badge(status)),
    );
  return { key: `session ${session_id}`, state: [lines, status, href, current], build };
}

customElements.define("ak-sidebar", Sidebar);
