// The open session's name and status, and its actions: rename, fork, archive and delete.

/** @import { Panel } from "../lib/panel.js" */
/** @import { Watch } from "../state/session/watch.js" */
import { h, show } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { openDialog, field } from "../lib/forms.js";
import { SessionPanel } from "../lib/session-panel.js";
import { badge, button, editButton } from "../lib/widgets.js";
import { poll } from "../state/connection.js";
import { forkAndOpen } from "../state/session/fork.js";
import { navigate, linkTo, newSessionId } from "../state/route.js";
import { statusOf, store, titleOf } from "../state/store.js";

/**
 * @param {Watch} watch
 * @param {string} [through_message_id]
 */
export function openForkDialog({ client, session }, through_message_id) {
  openDialog("Fork session", {
    text: `Copies ${through_message_id ? "history through this message" : "history"}, with seeds, tools and settings.`,
    fields: field("New session id", "id", { value: newSessionId("fork"), required: true }),
    submit: "Fork",
    act: ({ id }) => forkAndOpen(client, { source_session_id: session.id, new_session_id: id, through_message_id }),
  });
}

export class Heading extends SessionPanel {
  /** @type {Panel["topics"]} */
  topics = ["session", "tenant"];
  #name = h("div.grow");
  #meter = h("div");
  #actions = h("div");

  build() {
    this.append(this.#name, this.#meter, this.#actions);
  }

  draw() {
    const { id } = this.session;
    const { info, state, model } = this.watch;
    const stored = info?.session;
    const title = stored?.title || (stored || !info ? titleOf(id) : "New session");
    const status = statusOf(state?.active_run, id) || (stored && stored.status !== "active" ? stored.status : "");
    document.title = `${title} · AgentKernel`;
    show(this.#name, [title, status, model], () => {
      const facts = [title !== id && id, model].filter(Boolean).join(" · ");
      const line = h("div.row", null, h("h1.clip", null, title), status && badge(status));
      return h("div", null, line, h("small.clip.mono", null, facts));
    });
    show(this.#meter, state?.context, () => {
      if (!state) return undefined;
      const { estimated_tokens, window_tokens, usage_percent } = state.context;
      const used = h("span", { style: { width: `${Math.min(usage_percent, 100)}%` } });
      return h(
        "a.meter",
        { href: linkTo({ tab: "context" }), "data-full": usage_percent >= 80 },
        h("small", null, `${number(estimated_tokens)} / ${number(window_tokens)} tokens`),
        h("span.track", null, used),
      );
    });
    show(
      this.#actions,
      [stored?.status, store.isReadOnly],
      () => stored && this.#buttons(stored.status === "archived"),
    );
  }

  /** @param {boolean} isArchived */
  #buttons(isArchived) {
    const { session } = this;
    const archive = () => (isArchived ? session.unarchive() : session.archive());
    return h(
      "div.row.tight",
      null,
      editButton("Rename", "edit", () => this.#rename()),
      editButton("Fork", "fork", () => openForkDialog(this.watch)),
      editButton(isArchived ? "Unarchive" : "Archive", "archive", archive),
      button("Delete", () => this.#delete(), { icon: "trash", iconOnly: true, writes: true, className: "risky" }),
    );
  }

  #rename() {
    const fields = field("Title", "title", { value: this.watch.info?.session?.title });
    openDialog("Rename session", { fields, submit: "Rename", act: ({ title }) => this.session.update({ title }) });
  }

  #delete() {
    openDialog("Delete session", {
      text: `This cancels the runs of ${this.session.id} and erases it, with its child agents. It cannot be undone.`,
      fields: [],
      submit: "Delete permanently",
      danger: true,
      act: async () => {
        await this.session.delete({ permanent: true });
        navigate({ sessionId: newSessionId(), tab: "chat" });
        void poll();
      },
    });
  }
}

customElements.define("ak-heading", Heading);
