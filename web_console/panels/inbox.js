// Everything in the tenant that waits for a person: approvals, and detached calls that need an answer.

/** @import { protocol } from "../../sdk/js/index.js" */
import { h, patch, show } from "../lib/dom.js";
import { checkboxField, field, form } from "../lib/forms.js";
import { Panel } from "../lib/panel.js";
import { card, json } from "../lib/widgets.js";
import { reloadQuestions } from "../state/inbox.js";
import { notify, store, titleOf } from "../state/store.js";
import { callHeading, Waiting } from "./approvals.js";

export class Inbox extends Panel {
  /** @type {Panel["topics"]} */
  topics = ["tenant"];
  #questions = h("div.entries");

  build() {
    const questions = card("Open questions", h("small", null, "All sessions"), this.#questions);
    this.append(h("div.page", null, new Waiting(), questions));
  }

  draw() {
    const { calls, has_more } = store.questions;
    const none = "No questions are open. A detached call, such as one to an external tool, waits here for an answer.";
    patch(this.#questions, [
      !calls.length && { key: "", build: () => h("p.muted", null, none) },
      ...calls.map((call) => ({ key: call.call_id, state: call.input, build: () => question(call) })),
      has_more && { key: "rest", build: () => h("p.muted", null, "More appear as these are answered.") },
    ]);
    // Only the heading is rebuilt for a new title, so that an answer that is being typed is kept.
    for (const [index, call] of calls.entries()) {
      show(this.#questions.children[index].children[0], titleOf(call.session_id), () => callHeading(call));
    }
  }
}

/** @param {protocol.OpenCall} call */
function question(call) {
  const hint = call.external
    ? undefined
    : "The executor that detached this call may still answer. The first answer wins.";
  const answer = form({
    fields: field("Answer", "result", { rows: 2, required: true, hint }),
    others: checkboxField("As an error", "is_error"),
    submit: "Send answer",
    async act({ result, is_error }) {
      const sent = await store.client?.toolExecuteResult({
        call_id: call.call_id,
        result,
        is_error: Boolean(is_error),
      });
      if (sent && !sent.accepted) notify("The call already has a result, so this answer was not used.", true);
      void reloadQuestions();
    },
  });
  return h("div.entry.roomy", null, h("div"), json(call.input), answer);
}

customElements.define("ak-inbox", Inbox);
