// The tenant's schedules, with when each fires and how it last went.

/** @import { protocol } from "../../sdk/js/index.js" */
import { h, patch } from "../lib/dom.js";
import { reworded } from "../lib/error-wording.js";
import { dateTime, excerpt } from "../lib/format.js";
import { openDialog } from "../lib/forms.js";
import { button, card, editButton } from "../lib/widgets.js";
import { linkTo } from "../state/route.js";
import { Page } from "./page.js";
import { listSchedules, openScheduleEditor } from "./schedules/editor.js";

export class Schedules extends Page {
  #list = h("div.entries");

  build() {
    const create = () => openScheduleEditor(this.client, undefined, this.load);
    const add = button("New schedule", create, { className: "primary", icon: "plus", writes: true });
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    this.content.append(card("Schedules", add, this.#list), h("small", null, `Next and last times are in ${zone}.`));
  }

  async refresh() {
    const schedules = await listSchedules(this.client);
    const none = "No schedules yet. A schedule sends a message to an agent or a session at set times.";
    patch(this.#list, [
      !schedules.length && { key: "", build: () => h("p.muted", null, none) },
      ...schedules.map((each) => ({ key: each.name, state: each, build: () => this.#entry(each) })),
    ]);
  }

  /** @param {protocol.Schedule} schedule */
  #entry(schedule) {
    const { name, message, last_error } = schedule;
    return h(
      "article.entry.roomy",
      { "aria-label": name },
      h(
        "div.row",
        null,
        h("div.grow", null, h("strong.clip", null, name), h("span.muted.clip", null, excerpt(message))),
        editButton("Edit", "edit", () => openScheduleEditor(this.client, schedule, this.load)),
        editButton("Delete", "trash", () => this.#confirmDelete(name)),
      ),
      facts(schedule),
      last_error && h("p.callout.bad", null, `Failed ${dateTime(last_error.time)}: ${reworded(last_error.error)}`),
    );
  }

  /** @param {string} name */
  #confirmDelete(name) {
    openDialog(`Delete ${name}`, {
      text: "The schedule stops firing. Its sessions are kept.",
      fields: [],
      submit: "Delete",
      danger: true,
      act: () => this.client.scheduleDelete({ name }),
      done: this.load,
    });
  }
}

/** @param {protocol.Schedule} schedule */
function facts({ agent, session_id, at, cron, timezone, next_at, last_fired_at, last_session_id }) {
  /** @type {(sessionId: string, text: string) => HTMLElement} */
  const sessionLink = (sessionId, text) => h("a", { href: linkTo({ sessionId, tab: "chat" }) }, text);
  const zone = timezone ?? (cron && "UTC");
  const shown = {
    When: [at && "Once, at ", h("code", null, cron ?? at), zone && ` ${zone}`],
    To: agent
      ? ["A new session of ", h("a", { href: linkTo({ page: "agents", item: agent }) }, agent)]
      : session_id && ["The session ", sessionLink(session_id, session_id)],
    Next: next_at ? dateTime(next_at) : "Not again",
    Last: [
      last_fired_at ? dateTime(last_fired_at) : "Never",
      last_session_id && h("div", null, sessionLink(last_session_id, "Open session")),
    ],
  };
  const pairs = Object.entries(shown).map(([label, value]) =>
    h("div", null, h("dt", null, label), h("dd", null, value)),
  );
  return h("dl.figures", null, pairs);
}

customElements.define("ak-schedules", Schedules);
